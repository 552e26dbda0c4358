//! One case's attempts with their evidence, and one shard's log.

use askama::Template;
use axum::Extension;
use axum::extract::{Path, Query, State};
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::job::JobSource;
use gfxfarm_jobs::report::causes::{describe_finding, telling_attempt};
use gfxfarm_jobs::report::repro::Repro;
use gfxfarm_jobs::report::{AttemptReport, CaseReport, RunState};
use gfxfarm_jobs::result::Measurement;
use gfxfarm_jobs::wire::{Evidence, ProcessLog, RunSummary, ShardLog, ShardSummary};
use serde::Deserialize;

use super::session::Viewer;
use super::show::{Badged, Quantity, Text};
use super::{Page, render};
use crate::App;
use crate::api::Shared;
use crate::error::{Error, Result};
use crate::policy::{MAX_FINDINGS, Refused};

const ATTEMPTS_WITH_EVIDENCE: usize = 8;
const MAX_PROCESSES: usize = 200;

/// A case and all that was kept of it. A part that cannot be read says why, and spares the rest.
pub struct Story {
    pub case: CaseReport,
    /// For each attempt.
    pub evidence: Vec<Option<Result<Evidence>>>,
    pub script: Option<Result<String>>,
}

impl Story {
    pub async fn of(app: &App, run: &RunId, case: CaseReport, shards: &[ShardSummary]) -> Story {
        let mut evidence = Vec::new();
        for attempt in &case.attempts {
            let has_room = evidence.iter().flatten().count() < ATTEMPTS_WITH_EVIDENCE;
            evidence.push(evidence_of(app, attempt, has_room).await.transpose());
        }
        let script = script(app, run, &case, shards).await.transpose();
        Story { case, evidence, script }
    }

    pub fn findings(&self) -> Vec<String> {
        let findings = self.case.findings.iter().take(MAX_FINDINGS);
        let more = (findings.len() == MAX_FINDINGS)
            .then(|| format!("These are the first {MAX_FINDINGS}; the JSON report has all."));
        findings.map(describe_finding).chain(more).collect()
    }

    /// What the sensors read and what was installed, a line each.
    pub fn machine(evidence: &Evidence) -> String {
        let versions = evidence.versions.iter().map(|(what, it)| format!("{what}: {it}\n"));
        versions.chain(evidence.samples.iter().map(|sample| format!("{sample}\n"))).collect()
    }

    pub fn measurements(&self) -> impl Iterator<Item = (&String, String)> {
        self.case.measurements.iter().map(|(name, value)| match value {
            Measurement::Number(number) => (name, number.rounded()),
            Measurement::Text(text) => (name, text.line()),
        })
    }
}

async fn evidence_of(app: &App, attempt: &AttemptReport, wanted: bool) -> Result<Option<Evidence>> {
    let Some(reference) = attempt.evidence.filter(|_| wanted) else { return Ok(None) };
    let list: Vec<Evidence> = app.blobs.get_packed(reference.blob).await?;
    Ok(list.into_iter().nth(reference.index as usize))
}

async fn script(
    app: &App,
    run: &RunId,
    case: &CaseReport,
    shards: &[ShardSummary],
) -> Result<Option<String>> {
    let Some(attempt) = telling_attempt(case).or(case.attempts.last()) else { return Ok(None) };
    let shard = shards.get(attempt.shard as usize);
    let Some((shard, log)) = shard.and_then(|it| Some((it, it.log?))) else { return Ok(None) };
    let mut log: ShardLog = app.blobs.get_packed(log).await?;
    let listing = match shard.listing.filter(|_| log.processes.len() > 1) {
        Some(listing) => Some(app.listing(listing).await?),
        None => None,
    };
    log.keep_only(&case.name, listing.as_deref());
    if log.processes.is_empty() {
        return Ok(None);
    }
    let source: JobSource = app.blobs.get_packed(shard.job).await?;
    let repro = Repro { run, case, attempt, shard, log: &log, source: &source, whole_shard: false };
    repro.script().map(Some).map_err(Error::damaged)
}

#[derive(Deserialize)]
pub struct CaseQuery {
    name: String,
    /// Tells apart the suites and targets that have a case of that name.
    origin: Option<String>,
}

#[derive(Template)]
#[template(path = "case.html")]
struct CasePage {
    viewer: Viewer,
    run: RunSummary,
    story: Story,
    namesakes: Vec<CaseReport>,
}

pub async fn page(
    State(app): Shared,
    Extension(viewer): Extension<Viewer>,
    Path(id): Path<RunId>,
    Query(CaseQuery { name, origin }): Query<CaseQuery>,
) -> Page {
    let (run, _) = app.store.run(&id).await?;
    let mut namesakes = app.cases_named(&run, &name, origin.as_deref()).await?;
    let wanted =
        namesakes.iter().position(|it| origin.as_ref().is_none_or(|at| *at == it.origin()));
    let unknown = || Refused::Unknown(format!("run {id} has no case called {}", name.line()));
    let case = namesakes.remove(wanted.ok_or_else(unknown)?);
    let story = Story::of(&app, &id, case, &app.current_shards(&id).await?).await;
    render(CasePage { viewer, run, story, namesakes })
}

#[derive(Template)]
#[template(path = "shard.html")]
struct ShardPage {
    viewer: Viewer,
    run: RunSummary,
    shard: ShardSummary,
    log: Option<ShardLog>,
}

impl ShardPage {
    /// A shard that went wrong did so at its end.
    fn processes(log: &ShardLog) -> &[ProcessLog] {
        &log.processes[log.processes.len().saturating_sub(MAX_PROCESSES)..]
    }
}

pub async fn shard(
    State(app): Shared,
    Extension(viewer): Extension<Viewer>,
    Path((id, number)): Path<(RunId, usize)>,
) -> Page {
    let (run, _) = app.store.run(&id).await?;
    let shard = app.current_shards(&id).await?.into_iter().nth(number);
    let shard = shard.ok_or_else(|| Refused::Unknown(format!("run {id} has no shard {number}")))?;
    let log = match shard.log {
        Some(log) => Some(app.blobs.get_packed(log).await?),
        None => None,
    };
    render(ShardPage { viewer, run, shard, log })
}
