//! Starting, following and cancelling bisections.

use axum::Json;
use axum::extract::{Path, State};
use gfxfarm_jobs::id::{BisectionId, RunId};
use gfxfarm_jobs::wire::{Bisection, NewBisection};

use crate::error::Result;
use crate::http::state::Shared;

/// Lists the bisections of a run's cases.
#[utoipa::path(
    get, path = "/v1/runs/{run}/bisections", operation_id = "list_bisections",
    params(("run" = RunId, Path)), responses((status = OK, body = Vec<Bisection>)),
)]
pub async fn of_run(
    State(services): Shared,
    Path(run): Path<RunId>,
) -> Result<Json<Vec<Bisection>>> {
    services.store.run(&run).await?;
    services.store.bisections_of(&run).await.map(Json)
}

/// Bisects one of a run's cases.
///
/// Asking again gives the same bisection, unless that has ended with no answer.
#[utoipa::path(
    post, path = "/v1/runs/{run}/bisections", operation_id = "start_bisection",
    params(("run" = RunId, Path)), request_body = NewBisection,
    responses((status = OK, body = Bisection)),
)]
pub async fn start(
    State(services): Shared,
    Path(run): Path<RunId>,
    Json(new): Json<NewBisection>,
) -> Result<Json<Bisection>> {
    services.bisections.start(&run, new).await.map(Json)
}

/// Gives a bisection's steps so far, or its answer.
#[utoipa::path(
    get, path = "/v1/bisections/{id}", operation_id = "bisection_status",
    params(("id" = BisectionId, Path)), responses((status = OK, body = Bisection)),
)]
pub async fn status(
    State(services): Shared,
    Path(id): Path<BisectionId>,
) -> Result<Json<Bisection>> {
    Ok(Json(services.store.bisection(&id).await?.record.report()))
}

/// Ends a bisection.
#[utoipa::path(
    post, path = "/v1/bisections/{id}/cancel", operation_id = "cancel_bisection",
    params(("id" = BisectionId, Path)), responses((status = OK, body = Bisection)),
)]
pub async fn cancel(
    State(services): Shared,
    Path(id): Path<BisectionId>,
) -> Result<Json<Bisection>> {
    services.bisections.cancel(&id).await.map(Json)
}
