//! One shard: how it ended, which of its cases failed, and its log.

use askama::Template;
use axum::Extension;
use axum::extract::{Path, State};
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::wire::{ProcessLog, RunSummary, ShardLog, ShardSummary};

use super::page::{Page, render};
use super::session::Viewer;
use super::show::{Badged, Number, Quantity, Text};
use crate::http::state::Shared;
use crate::policy::model::Refused;
use crate::views::{ShardOutcome, Tally};

const MAX_PROCESSES: usize = 200;

#[derive(Template)]
#[template(path = "shard.html")]
struct ShardPage {
    viewer: Viewer,
    run: RunSummary,
    shard: ShardSummary,
    /// The first release recorded none.
    outcome: Option<ShardOutcome>,
    failures: Tally,
    log: Option<ShardLog>,
}

impl ShardPage {
    /// A shard that went wrong did so at its end.
    fn processes(log: &ShardLog) -> &[ProcessLog] {
        &log.processes[log.processes.len().saturating_sub(MAX_PROCESSES)..]
    }
}

pub async fn page(
    State(services): Shared,
    Extension(viewer): Extension<Viewer>,
    Path((id, number)): Path<(RunId, usize)>,
) -> Page {
    let run = services.store.summary(&id).await?;
    let shard = services.results.shards(&id).await?.into_iter().nth(number);
    let shard = shard.ok_or_else(|| Refused::Unknown(format!("run {id} has no shard {number}")))?;
    let log = match shard.log {
        Some(log) => Some(services.blobs.get_packed(log).await?),
        None => None,
    };
    let (mut overview, _) = services.results.overview(&id).await?;
    let outcome = overview.timeline.outcomes.get(number).copied();
    let failures = overview.failures.by_shard.remove(&shard.number).unwrap_or_default();
    render(ShardPage { viewer, run, shard, outcome, failures, log })
}
