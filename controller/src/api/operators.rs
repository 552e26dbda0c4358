//! The fleet and the controller's own health.

use axum::Json;
use axum::extract::{Path, State};
use gfxfarm_jobs::id::{AgentName, DeviceName};
use gfxfarm_jobs::wire::DeviceSummary;

use super::Shared;
use crate::error::Result;
use crate::policy::DeviceAction;

/// Goes through the database, so that a load balancer drops a controller that has lost it.
pub async fn health(State(app): Shared) -> Result<&'static str> {
    app.desk.call(|_, _| "ok\n").await
}

pub async fn devices(State(app): Shared) -> Result<Json<Vec<DeviceSummary>>> {
    app.desk.call(|farm, _| Json(farm.devices())).await
}

pub async fn act_on_device(
    State(app): Shared,
    Path((agent, id, action)): Path<(AgentName, String, DeviceAction)>,
) -> Result<Json<DeviceSummary>> {
    let name = DeviceName { agent, id };
    Ok(Json(app.desk.call(move |farm, now| farm.act_on(&name, action, now)).await??))
}
