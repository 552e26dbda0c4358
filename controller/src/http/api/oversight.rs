//! Who did what, and where the devices' time went.

use axum::Json;
use axum::extract::{Query, State};
use gfxfarm_jobs::wire::{AuditEntry, Since, Usage};

use crate::error::Result;
use crate::http::state::Shared;

/// Lists the latest 10,000 changes that people and tokens made, oldest first.
#[utoipa::path(get, path = "/v1/audit", params(Since), responses((status = OK, body = Vec<AuditEntry>)))]
pub async fn audit(
    State(services): Shared,
    Query(since): Query<Since>,
) -> Result<Json<Vec<AuditEntry>>> {
    services.audit_entries(&since).await.map(Json)
}

/// Gives the busy, queued and lost time of the runs that have ended.
#[utoipa::path(get, path = "/v1/usage", params(Since), responses((status = OK, body = Usage)))]
pub async fn usage(State(services): Shared, Query(since): Query<Since>) -> Result<Json<Usage>> {
    services.usage(&since).await.map(Json)
}
