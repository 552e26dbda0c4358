//! Submitting, following and reading runs.

use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::response::{Html, IntoResponse, Response};
use axum::{Extension, Json};
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::{CaseReport, Report};
use gfxfarm_jobs::wire::{CaseQuery, RunQuery, RunStatus, RunSummary, ShardSummary, Submission};
use serde::Deserialize;

use crate::error::Result;
use crate::http::audit::Subject;
use crate::http::state::Shared;
use crate::http::stream::{streamed, unpacked_json};
use crate::http::web;
use crate::services::write_line;
use crate::store::Token;

const LONGEST_WAIT: Duration = Duration::from_secs(60);
const JSON_LINES: &str = "application/x-ndjson";

#[derive(Default, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct StatusQuery {
    /// How much of the run's news the caller has had.
    after: usize,
    /// Seconds to wait for the run to end.
    wait: f64,
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SearchQuery {
    /// Part of the name, in any letter case. Ignored beside `name`.
    contains: Option<String>,
}

/// Opens a run.
#[utoipa::path(
    post, path = "/v1/runs", request_body = Submission,
    responses((status = OK, body = RunSummary)),
)]
pub async fn submit(
    State(services): Shared,
    Extension(token): Extension<Token>,
    Json(submission): Json<Submission>,
) -> Result<impl IntoResponse> {
    let run = services.runs.submit(submission, token.submitter()).await?;
    Ok((Subject::of(&run.run), Json(run)))
}

/// Opens a run for what failed or did not run in this one.
#[utoipa::path(
    post, path = "/v1/runs/{run}/retry", params(("run" = RunId, Path)),
    responses((status = OK, body = RunSummary)),
)]
pub async fn retry(State(services): Shared, Path(id): Path<RunId>) -> Result<impl IntoResponse> {
    let run = services.runs.retry(id).await?;
    Ok((Subject::of(format_args!("as {}", run.run)), Json(run)))
}

/// Ends a run.
#[utoipa::path(
    post, path = "/v1/runs/{run}/cancel", params(("run" = RunId, Path)),
    responses((status = OK, body = RunSummary)),
)]
pub async fn cancel(
    State(services): Shared,
    Extension(token): Extension<Token>,
    Path(id): Path<RunId>,
) -> Result<Json<RunSummary>> {
    services.runs.check_access(&id, &token.submitter()).await?;
    services.runs.cancel(&id).await.map(Json)
}

/// Lists runs, newest first.
///
/// The first page has every open run and 200 ended ones, and each later page 200 more.
#[utoipa::path(
    get, path = "/v1/runs", operation_id = "list_runs", params(RunQuery),
    responses((status = OK, body = Vec<RunSummary>)),
)]
pub async fn list(
    State(services): Shared,
    Query(query): Query<RunQuery>,
) -> Result<Json<Vec<RunSummary>>> {
    services.runs.list(&query).await.map(Json)
}

/// Gives a run's progress, and can wait for its end.
#[utoipa::path(
    get, path = "/v1/runs/{run}", params(("run" = RunId, Path), StatusQuery),
    responses((status = OK, body = RunStatus)),
)]
pub async fn status(
    State(services): Shared,
    Path(id): Path<RunId>,
    Query(StatusQuery { after, wait }): Query<StatusQuery>,
) -> Result<Json<RunStatus>> {
    let wait = Duration::try_from_secs_f64(wait).unwrap_or_default().min(LONGEST_WAIT);
    services.runs.status(&id, after, wait).await.map(Json)
}

/// Gives a run's report, so far or in the end.
#[utoipa::path(
    get, path = "/v1/runs/{run}/report", params(("run" = RunId, Path)),
    responses((status = OK, body = Report)),
)]
pub async fn report(State(services): Shared, Path(id): Path<RunId>) -> Result<Response> {
    services.results.packed_report(&id).await.map(unpacked_json)
}

/// Gives a run's report as one page.
#[utoipa::path(
    get, path = "/v1/runs/{run}/report.html", params(("run" = RunId, Path)),
    responses((status = OK, body = String, content_type = "text/html")),
)]
pub async fn html(State(services): Shared, Path(id): Path<RunId>) -> Result<Html<String>> {
    web::standalone(&services, &id).await
}

/// Lists a run's shards.
#[utoipa::path(
    get, path = "/v1/runs/{run}/shards", params(("run" = RunId, Path)),
    responses((status = OK, body = Vec<ShardSummary>)),
)]
pub async fn shards(
    State(services): Shared,
    Path(id): Path<RunId>,
) -> Result<Json<Vec<ShardSummary>>> {
    services.results.shards(&id).await.map(Json)
}

/// Streams a run's cases.
///
/// One JSON object a line, made as fast as the caller reads them.
#[utoipa::path(
    get, path = "/v1/runs/{run}/cases", params(("run" = RunId, Path), CaseQuery, SearchQuery),
    responses((status = OK, body = CaseReport, content_type = "application/x-ndjson")),
)]
pub async fn cases(
    State(services): Shared,
    Path(id): Path<RunId>,
    Query(CaseQuery { name }): Query<CaseQuery>,
    Query(SearchQuery { contains }): Query<SearchQuery>,
) -> Result<Response> {
    let Some(name) = name else {
        let cases = services.cases.all(&id).await?;
        return Ok(streamed(JSON_LINES, move |to| cases.write(&contains.unwrap_or_default(), to)));
    };
    let cases = services.cases.named(&id, &name).await?;
    Ok(streamed(JSON_LINES, move |to| cases.iter().try_for_each(|case| write_line(case, to))))
}
