//! One case's attempts with their evidence, and one shard's log.

use std::cmp::Reverse;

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

use super::page::{Page, render};
use super::session::Viewer;
use super::show::{Badged, Quantity, Text};
use crate::error::{Error, Result};
use crate::http::state::Shared;
use crate::policy::model::Refused;
use crate::services::Services;
use crate::views::MAX_FINDINGS;

const ATTEMPTS_WITH_EVIDENCE: usize = 8;
const MAX_PROCESSES: usize = 200;

/// A case and all that was kept of it. A part that cannot be read says why, and spares the rest.
pub struct CaseDetails {
    pub case: CaseReport,
    /// For each attempt.
    pub evidence: Vec<Option<Result<Evidence>>>,
    pub script: Option<Result<String>>,
}

impl CaseDetails {
    pub async fn of(
        services: &Services,
        run: &RunId,
        case: CaseReport,
        shards: &[ShardSummary],
    ) -> CaseDetails {
        let mut evidence = Vec::new();
        for attempt in &case.attempts {
            let has_room = evidence.iter().flatten().count() < ATTEMPTS_WITH_EVIDENCE;
            evidence.push(evidence_of(services, attempt, has_room).await.transpose());
        }
        let script = script(services, run, &case, shards).await.transpose();
        CaseDetails { case, evidence, script }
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

async fn evidence_of(
    services: &Services,
    attempt: &AttemptReport,
    wanted: bool,
) -> Result<Option<Evidence>> {
    let Some(reference) = attempt.evidence.filter(|_| wanted) else { return Ok(None) };
    let list: Vec<Evidence> = services.blobs.get_packed(reference.blob).await?;
    Ok(list.into_iter().nth(reference.index as usize))
}

async fn script(
    services: &Services,
    run: &RunId,
    case: &CaseReport,
    shards: &[ShardSummary],
) -> Result<Option<String>> {
    let Some(attempt) = telling_attempt(case).or(case.attempts.last()) else { return Ok(None) };
    let shard = shards.get(attempt.shard as usize);
    let Some((shard, log)) = shard.and_then(|it| Some((it, it.log?))) else { return Ok(None) };
    let mut log: ShardLog = services.blobs.get_packed(log).await?;
    let listing = match shard.listing.filter(|_| log.processes.len() > 1) {
        Some(listing) => Some(services.listings.get(listing).await?),
        None => None,
    };
    log.keep_only(&case.name, listing.as_deref());
    if log.processes.is_empty() {
        return Ok(None);
    }
    let source: JobSource = services.blobs.get_packed(shard.job).await?;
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
    details: CaseDetails,
    namesakes: Vec<CaseReport>,
}

pub async fn page(
    State(services): Shared,
    Extension(viewer): Extension<Viewer>,
    Path(id): Path<RunId>,
    Query(CaseQuery { name, origin }): Query<CaseQuery>,
) -> Page {
    let run = services.store.summary(&id).await?;
    let mut namesakes = services.cases.named(&id, &name).await?;
    namesakes.sort_by_key(|case| Reverse(case.status));
    let wanted =
        namesakes.iter().position(|it| origin.as_ref().is_none_or(|at| *at == it.origin()));
    let unknown = || Refused::Unknown(format!("run {id} has no case called {}", name.line()));
    let case = namesakes.remove(wanted.ok_or_else(unknown)?);
    let details = CaseDetails::of(&services, &id, case, &services.results.shards(&id).await?).await;
    render(CasePage { viewer, run, details, namesakes })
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
    render(ShardPage { viewer, run, shard, log })
}
