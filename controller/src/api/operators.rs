//! The fleet and the controller's own health.

use axum::Json;
use axum::extract::{Path, State};
use gfxfarm_jobs::id::{AgentName, DeviceName};
use gfxfarm_jobs::wire::DeviceSummary;

use super::Shared;
use crate::error::Result;
use crate::policy::DeviceAction;

/// Tells whether this controller can reach its database.
///
/// Goes through the database, so that a load balancer drops a controller that has lost it.
#[utoipa::path(get, path = "/healthz", responses((status = OK, body = String)))]
pub async fn health(State(app): Shared) -> Result<&'static str> {
    app.desk.call(|_, _| "ok\n").await
}

/// Lists every device.
#[utoipa::path(get, path = "/v1/devices", responses((status = OK, body = Vec<DeviceSummary>)))]
pub async fn devices(State(app): Shared) -> Result<Json<Vec<DeviceSummary>>> {
    app.desk.call(|farm, _| Json(farm.devices())).await
}

/// Drains, resumes or forgets a device.
#[utoipa::path(
    post, path = "/v1/devices/{agent}/{id}/{action}",
    params(
        ("agent" = AgentName, Path), ("id" = String, Path), ("action" = inline(DeviceAction), Path),
    ),
    responses((status = OK, body = DeviceSummary)),
)]
pub async fn act_on_device(
    State(app): Shared,
    Path((agent, id, action)): Path<(AgentName, String, DeviceAction)>,
) -> Result<Json<DeviceSummary>> {
    let name = DeviceName { agent, id };
    Ok(Json(app.desk.call(move |farm, now| farm.act_on(&name, action, now)).await??))
}
