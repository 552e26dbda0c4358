//! Channels, schedules, histories, the gate and retention.

use axum::extract::{Path, Query, State};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use gfxfarm_jobs::id::{ChannelName, RunId, ScheduleName};
use gfxfarm_jobs::wire::{
    BuildQuery, CaseHistory, ChannelBuild, CompareQuery, Comparison, GateReport, GateRequest,
    HistoryQuery, NewPublication, NewSchedule, Prune, Pruned, Publication, Role, RunSummary,
    ScheduleSummary, SubmittedBuild, SupportRow, Trend,
};

use crate::error::Result;
use crate::http::audit::Subject;
use crate::http::state::Shared;
use crate::policy::model::Refused;
use crate::services::{Keep, Services};
use crate::store::Token;
use crate::system::now;

/// Lists each channel's newest build.
#[utoipa::path(get, path = "/v1/channels", responses((status = OK, body = Vec<Publication>)))]
pub async fn channels(State(services): Shared) -> Result<Json<Vec<Publication>>> {
    services.store.channels().await.map(Json)
}

/// Lists a channel's builds, oldest first.
#[utoipa::path(
    get, path = "/v1/channels/{channel}", params(("channel" = ChannelName, Path)),
    responses((status = OK, body = Vec<ChannelBuild>)),
)]
pub async fn channel(
    State(services): Shared,
    Path(channel): Path<ChannelName>,
) -> Result<Json<Vec<ChannelBuild>>> {
    services.channels.builds(&channel).await.map(Json)
}

/// Finds a build that the farm has, as a submission names it.
#[utoipa::path(
    get, path = "/v1/builds", params(BuildQuery), responses((status = OK, body = SubmittedBuild)),
)]
pub async fn find_build(
    State(services): Shared,
    Query(BuildQuery { name }): Query<BuildQuery>,
) -> Result<Json<SubmittedBuild>> {
    services.channels.find(&name).await.map(Json)
}

/// Publishes a build to a channel.
#[utoipa::path(
    post, path = "/v1/channels/{channel}", params(("channel" = ChannelName, Path)),
    request_body = NewPublication, responses((status = OK, body = Publication)),
)]
pub async fn publish(
    State(services): Shared,
    Path(channel): Path<ChannelName>,
    Json(new): Json<NewPublication>,
) -> Result<impl IntoResponse> {
    let published = services.schedules.publish(channel, new).await?;
    Ok((
        Subject::of(published.version.clone().unwrap_or_else(|| published.build.to_string())),
        Json(published),
    ))
}

/// Lists the schedules.
#[utoipa::path(get, path = "/v1/schedules", responses((status = OK, body = Vec<ScheduleSummary>)))]
pub async fn schedules(State(services): Shared) -> Result<Json<Vec<ScheduleSummary>>> {
    services.schedules.list().await.map(Json)
}

/// Adds or replaces a schedule.
#[utoipa::path(
    post, path = "/v1/schedules", request_body = NewSchedule,
    responses((status = OK, body = ScheduleSummary)),
)]
pub async fn add_schedule(
    State(services): Shared,
    Extension(token): Extension<Token>,
    Json(new): Json<NewSchedule>,
) -> Result<impl IntoResponse> {
    if new.schedule.notify.is_some() && token.role != Role::Admin {
        let why = "--notify takes an admin token, since the controller will post to that address";
        return Err(Refused::Forbidden(why.into()).into());
    }
    let added = services.schedules.add(new).await?;
    Ok((Subject::of(&added.name), Json(added)))
}

/// Removes a schedule.
#[utoipa::path(
    post, path = "/v1/schedules/{name}/remove", params(("name" = ScheduleName, Path)),
    responses((status = OK)),
)]
pub async fn remove_schedule(
    State(services): Shared,
    Path(name): Path<ScheduleName>,
) -> Result<Json<()>> {
    services.schedules.remove(&name).await.map(Json)
}

/// Runs a schedule's job at once.
#[utoipa::path(
    post, path = "/v1/schedules/{name}/run-now", params(("name" = ScheduleName, Path)),
    responses((status = OK, body = RunSummary)),
)]
pub async fn run_now(
    State(services): Shared,
    Path(name): Path<ScheduleName>,
) -> Result<Json<RunSummary>> {
    services.schedules.run_now(&name).await.map(Json)
}

/// Gives a case's results over recent runs.
#[utoipa::path(
    get, path = "/v1/history", params(HistoryQuery),
    responses((status = OK, body = Vec<CaseHistory>)),
)]
pub async fn history(
    State(services): Shared,
    Query(query): Query<HistoryQuery>,
) -> Result<Json<Vec<CaseHistory>>> {
    services.histories.of_case(&query).await.map(Json)
}

/// Gives convolutions' times over recent runs.
#[utoipa::path(
    get, path = "/v1/trends", params(HistoryQuery), responses((status = OK, body = Vec<Trend>)),
)]
pub async fn trends(
    State(services): Shared,
    Query(query): Query<HistoryQuery>,
) -> Result<Json<Vec<Trend>>> {
    services.histories.trends(&query).await.map(Json)
}

/// Gates a run and records the decision.
#[utoipa::path(
    post, path = "/v1/runs/{run}/gate", params(("run" = RunId, Path)),
    request_body = GateRequest, responses((status = OK, body = GateReport)),
)]
pub async fn gate(
    State(services): Shared,
    Extension(token): Extension<Token>,
    Path(run): Path<RunId>,
    Json(request): Json<GateRequest>,
) -> Result<Json<GateReport>> {
    services.runs.check_access(&run, &token.submitter()).await?;
    decide(&services, &run, request, Keep::AtOnce).await
}

/// Gates a run and records nothing.
#[utoipa::path(
    post, path = "/v1/runs/{run}/gate/rehearse", params(("run" = RunId, Path)),
    request_body = GateRequest, responses((status = OK, body = GateReport)),
)]
pub async fn rehearse_gate(
    State(services): Shared,
    Path(run): Path<RunId>,
    Json(request): Json<GateRequest>,
) -> Result<Json<GateReport>> {
    decide(&services, &run, request, Keep::Nothing).await
}

async fn decide(
    services: &Services,
    run: &RunId,
    request: GateRequest,
    keep: Keep,
) -> Result<Json<GateReport>> {
    let is_current = request.reads_newer_changes;
    let report = services.gates.decide(run, request, keep).await?;
    Ok(Json(if is_current { report } else { report.for_first_release() }))
}

/// Gives the gate's latest decision on a run, or null.
#[utoipa::path(
    get, path = "/v1/runs/{run}/decision", params(("run" = RunId, Path)),
    responses((status = OK, body = Option<GateReport>)),
)]
pub async fn decision(
    State(services): Shared,
    Path(run): Path<RunId>,
) -> Result<Json<Option<GateReport>>> {
    services.gates.kept_decision(&run).await.map(Json)
}

/// Gives a run's support matrix.
#[utoipa::path(
    get, path = "/v1/runs/{run}/support", params(("run" = RunId, Path)),
    responses((status = OK, body = Vec<SupportRow>)),
)]
pub async fn support(
    State(services): Shared,
    Path(run): Path<RunId>,
) -> Result<Json<Vec<SupportRow>>> {
    services.gates.support_matrix(&run).await.map(Json)
}

/// Compares the speed of two runs or variants.
#[utoipa::path(
    get, path = "/v1/compare", params(CompareQuery), responses((status = OK, body = Comparison)),
)]
pub async fn compare(
    State(services): Shared,
    Query(query): Query<CompareQuery>,
) -> Result<Json<Comparison>> {
    services.gates.compare(query).await.map(Json)
}

/// Keeps a run from being pruned.
#[utoipa::path(
    post, path = "/v1/runs/{run}/pin", params(("run" = RunId, Path)), responses((status = OK)),
)]
pub async fn pin(State(services): Shared, Path(run): Path<RunId>) -> Result<Json<()>> {
    services.store.pin(&run, true).await.map(Json)
}

/// Lets a run be pruned again.
#[utoipa::path(
    post, path = "/v1/runs/{run}/unpin", params(("run" = RunId, Path)), responses((status = OK)),
)]
pub async fn unpin(State(services): Shared, Path(run): Path<RunId>) -> Result<Json<()>> {
    services.store.pin(&run, false).await.map(Json)
}

/// Deletes old runs and the blobs that only they need.
#[utoipa::path(
    post, path = "/v1/prune", request_body = Prune, responses((status = OK, body = Pruned)),
)]
pub async fn prune(
    State(services): Shared,
    Json(request): Json<Prune>,
) -> Result<impl IntoResponse> {
    let kind = if request.dry_run { ", as a dry run" } else { "" };
    let pruned = services.retention.prune(request, now()).await?;
    Ok((Subject::of(gfxfarm_jobs::text::count(pruned.runs.len(), "run") + kind), Json(pruned)))
}
