//! The fleet and the controller's own health.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::response::IntoResponse;
use gfxfarm_jobs::id::{AgentName, DeviceName};
use gfxfarm_jobs::wire::{Damage, DeviceSummary};

use crate::error::Result;
use crate::http::audit::Subject;
use crate::http::state::Shared;
use crate::policy::fleet::DeviceAction;
use crate::services::check_name;

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Why {
    /// For a drain. It is shown until the device is resumed.
    reason: Option<String>,
}

/// Tells whether this controller can reach its database.
///
/// Goes through the database, so that a load balancer drops a controller that has lost it.
#[utoipa::path(get, path = "/healthz", responses((status = OK, body = String)))]
pub async fn health(State(services): Shared) -> Result<&'static str> {
    services.writer.call(|_, _| "ok\n").await
}

/// Lists every device.
#[utoipa::path(get, path = "/v1/devices", responses((status = OK, body = Vec<DeviceSummary>)))]
pub async fn devices(State(services): Shared) -> Result<Json<Vec<DeviceSummary>>> {
    services.devices().await.map(Json)
}

/// Lists the runs and hosts that are set aside, since their stored data cannot be used.
#[utoipa::path(get, path = "/v1/damaged", responses((status = OK, body = Vec<Damage>)))]
pub async fn damaged(State(services): Shared) -> Result<Json<Vec<Damage>>> {
    services.store.damaged().await.map(Json)
}

/// Drains, resumes or forgets a device.
#[utoipa::path(
    post, path = "/v1/devices/{agent}/{id}/{action}",
    params(
        ("agent" = AgentName, Path), ("id" = String, Path), ("action" = inline(DeviceAction), Path),
        Why,
    ),
    responses((status = OK, body = DeviceSummary)),
)]
pub async fn act_on_device(
    State(services): Shared,
    Path((agent, id, action)): Path<(AgentName, String, DeviceAction)>,
    Query(Why { reason }): Query<Why>,
) -> Result<impl IntoResponse> {
    check_name("a reason", reason.as_ref())?;
    let name = DeviceName { agent, id };
    let subject = reason.as_ref().map(|reason| Subject::of(format_args!("({reason})")));
    Ok((
        subject,
        Json(
            services
                .writer
                .call(move |farm, now| farm.act_on(&name, action, reason, now))
                .await??,
        ),
    ))
}
