//! The list of all runs: those in lines, or the side runs.

use askama::Template;
use axum::Extension;
use axum::extract::{Query, State};
use gfxfarm_jobs::report::Verdict;
use serde::Deserialize;

use super::page::{Page, address, render};
use super::session::Viewer;
use super::show::{Badged, Metered, Number, Text};
use crate::http::state::Shared;
use crate::store::{GateState, RunEntry, RunKind};

const RUNS_IN_LIST: u32 = 50;

#[derive(Deserialize)]
pub struct ListQuery {
    job: Option<String>,
    /// With any value.
    side: Option<String>,
    /// Milliseconds since 1970.
    before: Option<i64>,
}

#[derive(Template)]
#[template(path = "runs.html")]
struct ListPage {
    viewer: Viewer,
    job: Option<String>,
    kind: RunKind,
    runs: Vec<RunEntry>,
    older: Option<u64>,
}

impl ListPage {
    fn address(&self, kind: RunKind, before: &str) -> String {
        let (job, side) = (self.job.as_deref(), if kind == RunKind::Side { "1" } else { "" });
        address("/runs", &[("job", job.unwrap_or_default()), ("side", side), ("before", before)])
    }
}

pub async fn page(
    State(services): Shared,
    Extension(viewer): Extension<Viewer>,
    Query(ListQuery { job, side, before }): Query<ListQuery>,
) -> Page {
    let kind = if side.is_some() { RunKind::Side } else { RunKind::InLine };
    let mut stored =
        services.store.headlines(job.as_deref(), kind, before, RUNS_IN_LIST + 1).await?;
    let older = stored.get(RUNS_IN_LIST as usize).map(|run| run.summary.submitted_at + 1);
    stored.truncate(RUNS_IN_LIST as usize);
    render(ListPage { viewer, job, kind, runs: services.results.refresh(stored).await?, older })
}
