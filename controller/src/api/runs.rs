//! Submitting, following and reading runs.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, IntoResponse, Response};
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::{CaseReport, Report};
use gfxfarm_jobs::wire::{CaseQuery, RunStatus, RunSummary, ShardSummary, Submission};
use serde::Deserialize;
use tokio::time::{Instant, timeout_at};
use tokio_util::io::{ReaderStream, SyncIoBridge};

use super::Shared;
use crate::App;
use crate::error::Result;
use crate::policy::{Farm, News, Run};

const LONGEST_WAIT: Duration = Duration::from_secs(60);
const STREAM_BYTES: usize = 128 << 10;

#[derive(Default, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct StatusQuery {
    /// How much of the run's news the caller has had.
    after: usize,
    /// Seconds to wait for the run to end.
    wait: f64,
}

/// Opens a run.
#[utoipa::path(
    post, path = "/v1/runs", request_body = Submission,
    responses((status = OK, body = RunSummary)),
)]
pub async fn submit(
    State(app): Shared,
    Json(submission): Json<Submission>,
) -> Result<Json<RunSummary>> {
    app.submit(submission).await.map(Json)
}

/// Opens a run for what failed or did not run in this one.
#[utoipa::path(
    post, path = "/v1/runs/{run}/retry", params(("run" = RunId, Path)),
    responses((status = OK, body = RunSummary)),
)]
pub async fn retry(State(app): Shared, Path(id): Path<RunId>) -> Result<Json<RunSummary>> {
    app.retry(id).await.map(Json)
}

/// Ends a run.
#[utoipa::path(
    post, path = "/v1/runs/{run}/cancel", params(("run" = RunId, Path)),
    responses((status = OK, body = RunSummary)),
)]
pub async fn cancel(State(app): Shared, Path(id): Path<RunId>) -> Result<Json<RunSummary>> {
    let cancelled = id.clone();
    app.desk.call(move |farm, now| farm.cancel(&cancelled, now)).await?;
    Ok(Json(app.store.run(&id).await?.0))
}

/// Lists recent runs, newest first.
#[utoipa::path(
    get, path = "/v1/runs", operation_id = "list_runs",
    responses((status = OK, body = Vec<RunSummary>)),
)]
pub async fn list(State(app): Shared) -> Result<Json<Vec<RunSummary>>> {
    let stored = app.store.recent_runs().await?;
    let current = |farm: &mut Farm, _| {
        stored
            .into_iter()
            .map(|summary| farm.open_run(&summary.run).map_or(summary, Run::summary))
            .collect()
    };
    app.desk.call(current).await.map(Json)
}

/// Gives a run's progress, and can wait for its end.
#[utoipa::path(
    get, path = "/v1/runs/{run}", params(("run" = RunId, Path), StatusQuery),
    responses((status = OK, body = RunStatus)),
)]
pub async fn status(
    State(app): Shared,
    Path(id): Path<RunId>,
    Query(StatusQuery { after, wait }): Query<StatusQuery>,
) -> Result<Json<RunStatus>> {
    let deadline =
        Instant::now() + Duration::try_from_secs_f64(wait).unwrap_or_default().min(LONGEST_WAIT);
    let mut endings = app.desk.endings();
    while let Some(status) = open_status(&app, id.clone(), after).await? {
        if Instant::now() >= deadline {
            return Ok(Json(status));
        }
        let _ = timeout_at(deadline, endings.changed()).await;
    }
    let all_news = app.archive(&id).await?.map(|archive| archive.news.clone()).unwrap_or_default();
    let (news_end, news) = (all_news.len(), all_news.into_iter().skip(after).collect());
    Ok(Json(RunStatus { summary: app.store.run(&id).await?.0, work: Vec::new(), news, news_end }))
}

async fn open_status(app: &App, id: RunId, after: usize) -> Result<Option<RunStatus>> {
    let look = app.desk.call(move |farm, now| {
        let run = farm.open_run(&id)?;
        let status = RunStatus {
            summary: run.summary(),
            work: farm.work(run, now),
            news: Vec::new(),
            news_end: run.news().len(),
        };
        Some((status, run.news().get(after..).unwrap_or_default().to_vec()))
    });
    let Some((status, news)) = look.await? else { return Ok(None) };
    let listings = app.listings(news.iter().filter_map(News::listing).collect()).await?;
    Ok(Some(RunStatus { news: news.iter().map(|news| news.render(&listings)).collect(), ..status }))
}

/// Gives a run's report, so far or in the end.
#[utoipa::path(
    get, path = "/v1/runs/{run}/report", params(("run" = RunId, Path)),
    responses((status = OK, body = Report)),
)]
pub async fn report(State(app): Shared, Path(id): Path<RunId>) -> Result<Json<Report>> {
    app.report(&id).await.map(Json)
}

/// Gives a run's report as one page.
#[utoipa::path(
    get, path = "/v1/runs/{run}/report.html", params(("run" = RunId, Path)),
    responses((status = OK, body = String, content_type = "text/html")),
)]
pub async fn html(State(app): Shared, Path(id): Path<RunId>) -> Result<Html<String>> {
    crate::web::standalone(&app, &id).await
}

/// Lists a run's shards.
#[utoipa::path(
    get, path = "/v1/runs/{run}/shards", params(("run" = RunId, Path)),
    responses((status = OK, body = Vec<ShardSummary>)),
)]
pub async fn shards(State(app): Shared, Path(id): Path<RunId>) -> Result<Json<Vec<ShardSummary>>> {
    app.shards(&id).await.map(Json)
}

/// Streams a run's cases.
///
/// One JSON object a line, made as fast as the caller reads them.
#[utoipa::path(
    get, path = "/v1/runs/{run}/cases", params(("run" = RunId, Path), CaseQuery),
    responses((status = OK, body = CaseReport, content_type = "application/x-ndjson")),
)]
pub async fn cases(
    State(app): Shared,
    Path(id): Path<RunId>,
    Query(CaseQuery { name }): Query<CaseQuery>,
) -> Result<Response> {
    let run = app.replay(&id).await?;
    let listings = app.listings(run.listings().collect()).await?;
    let (writer, reader) = tokio::io::duplex(STREAM_BYTES);
    let mut writer = BufWriter::with_capacity(STREAM_BYTES, SyncIoBridge::new(writer));
    tokio::task::spawn_blocking(move || -> io::Result<()> {
        for case in run.cases(&listings, |case, _| name.as_ref().is_none_or(|name| name == case)) {
            serde_json::to_writer(&mut writer, &case)?;
            writer.write_all(b"\n")?;
        }
        writer.flush()
    });
    let body = Body::from_stream(ReaderStream::with_capacity(reader, STREAM_BYTES));
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], body).into_response())
}
