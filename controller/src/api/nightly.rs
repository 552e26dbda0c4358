//! Channels, schedules, histories, the gate and retention.

use axum::Json;
use axum::extract::{Path, Query, State};
use gfxfarm_jobs::id::{ChannelName, RunId, ScheduleName};
use gfxfarm_jobs::wire::{
    CaseHistory, CompareQuery, Comparison, GateReport, GateRequest, HistoryQuery, NewPublication,
    NewSchedule, Prune, Pruned, Publication, RunSummary, ScheduleSummary, SupportRow, Trend,
};

use super::Shared;
use crate::error::Result;
use crate::now;

pub async fn channels(State(app): Shared) -> Result<Json<Vec<Publication>>> {
    app.store.channels().await.map(Json)
}

pub async fn publish(
    State(app): Shared,
    Path(channel): Path<ChannelName>,
    Json(new): Json<NewPublication>,
) -> Result<Json<Publication>> {
    app.publish(channel, new).await.map(Json)
}

pub async fn schedules(State(app): Shared) -> Result<Json<Vec<ScheduleSummary>>> {
    app.schedules().await.map(Json)
}

pub async fn add_schedule(
    State(app): Shared,
    Json(new): Json<NewSchedule>,
) -> Result<Json<ScheduleSummary>> {
    app.add_schedule(new).await.map(Json)
}

pub async fn remove_schedule(
    State(app): Shared,
    Path(name): Path<ScheduleName>,
) -> Result<Json<()>> {
    app.remove_schedule(&name).await.map(Json)
}

pub async fn run_now(
    State(app): Shared,
    Path(name): Path<ScheduleName>,
) -> Result<Json<RunSummary>> {
    app.run_now(&name).await.map(Json)
}

pub async fn history(
    State(app): Shared,
    Query(query): Query<HistoryQuery>,
) -> Result<Json<Vec<CaseHistory>>> {
    app.case_histories(&query).await.map(Json)
}

pub async fn trends(
    State(app): Shared,
    Query(query): Query<HistoryQuery>,
) -> Result<Json<Vec<Trend>>> {
    app.trends(&query).await.map(Json)
}

pub async fn gate(
    State(app): Shared,
    Path(run): Path<RunId>,
    Json(request): Json<GateRequest>,
) -> Result<Json<GateReport>> {
    app.gate(&run, request, false).await.map(Json)
}

pub async fn rehearse_gate(
    State(app): Shared,
    Path(run): Path<RunId>,
    Json(request): Json<GateRequest>,
) -> Result<Json<GateReport>> {
    app.gate(&run, request, true).await.map(Json)
}

pub async fn support(State(app): Shared, Path(run): Path<RunId>) -> Result<Json<Vec<SupportRow>>> {
    app.support_matrix(&run).await.map(Json)
}

pub async fn compare(
    State(app): Shared,
    Query(query): Query<CompareQuery>,
) -> Result<Json<Comparison>> {
    app.compare(query).await.map(Json)
}

pub async fn pin(State(app): Shared, Path(run): Path<RunId>) -> Result<Json<()>> {
    app.store.pin(&run, true).await.map(Json)
}

pub async fn unpin(State(app): Shared, Path(run): Path<RunId>) -> Result<Json<()>> {
    app.store.pin(&run, false).await.map(Json)
}

pub async fn prune(State(app): Shared, Json(request): Json<Prune>) -> Result<Json<Pruned>> {
    app.prune(request, now()).await.map(Json)
}
