//! One case's attempts with their evidence.

use std::cmp::Reverse;

use askama::Template;
use axum::Extension;
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Redirect, Response};
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::job::JobSource;
use gfxfarm_jobs::report::causes::{describe_finding, telling_attempt};
use gfxfarm_jobs::report::repro::Repro;
use gfxfarm_jobs::report::{AttemptReport, CaseReport, RunState, SUITE_CASE, Status};
use gfxfarm_jobs::result::Measurement;
use gfxfarm_jobs::wire::{Bisection, Evidence, RunSummary, ShardLog, ShardSummary};
use serde::Deserialize;

use super::answers::blame_of;
use super::page::{address, render};
use super::session::Viewer;
use super::show::{Badged, Quantity, Text};
use crate::error::{Error, Result};
use crate::http::state::Shared;
use crate::policy::model::Refused;
use crate::services::Services;
use crate::views::{CaseFilter, MAX_FINDINGS, NameSearch};

/// Of the attempts that left evidence, so many of the first and of the last show it.
const FIRST_ATTEMPTS: usize = 2;
const LAST_ATTEMPTS: usize = 6;
const MAX_NAMESAKES: usize = 100;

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
        let kept =
            |attempts: &[AttemptReport]| attempts.iter().filter_map(|it| it.evidence).count();
        for (position, attempt) in case.attempts.iter().enumerate() {
            let (earlier, later) = case.attempts.split_at(position);
            let is_shown = kept(earlier) < FIRST_ATTEMPTS || kept(later) <= LAST_ATTEMPTS;
            evidence.push(evidence_of(services, attempt, is_shown).await.transpose());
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
    /// Of this case.
    bisections: Vec<Bisection>,
    has_published_build: bool,
}

impl CasePage {
    fn is_changing(&self) -> bool {
        let mut states = self.bisections.iter().map(|it| it.state).chain([self.run.state]);
        states.any(|state| state == RunState::Running)
    }

    fn may_be_repeated(&self) -> bool {
        self.viewer.runs_jobs()
            && self.run.state != RunState::Running
            && !self.run.tags.experiment
            && self.details.case.name != SUITE_CASE
    }

    fn may_be_bisected(&self) -> bool {
        let CaseReport { status, measurements, .. } = &self.details.case;
        let has_failed = matches!(status, Some(Status::Failed | Status::Flaky));
        self.has_published_build
            && (has_failed || measurements.contains_key("kernel_ms"))
            && self
                .bisections
                .iter()
                .all(|it| it.state != RunState::Running && it.culprit().is_none())
    }
}

pub async fn page(
    State(services): Shared,
    Extension(viewer): Extension<Viewer>,
    Path(id): Path<RunId>,
    Query(CaseQuery { name, origin }): Query<CaseQuery>,
) -> Result<Response> {
    let Services { store, cases, results, .. } = &*services;
    let (run, mut namesakes) = (store.summary(&id).await?, cases.named(&id, &name).await?);
    namesakes.sort_by_key(|case| Reverse(case.status));
    let wanted =
        namesakes.iter().position(|it| origin.as_ref().is_none_or(|at| *at == it.origin()));
    let Some(wanted) = wanted else { return search(&services, &id, &name).await };
    let mut case = namesakes.remove(wanted);
    namesakes.truncate(MAX_NAMESAKES);
    case.blame = blame_of(&case, store.decision(&id).await?.as_ref());
    let mut bisections = store.bisections_of(&id).await?;
    bisections.retain(|it| it.case == case.name && it.place.to_string() == case.origin());
    let has_published_build =
        !run.tags.builds.is_empty() || !store.builds_of_run(&id).await?.is_empty();
    let details = CaseDetails::of(&services, &id, case, &results.shards(&id).await?).await;
    render(CasePage { viewer, run, details, namesakes, bisections, has_published_build })
        .map(IntoResponse::into_response)
}

/// For a name that is not quite any case's.
async fn search(services: &Services, run: &RunId, name: &str) -> Result<Response> {
    let filter = CaseFilter { name: NameSearch::new(name)?, ..CaseFilter::default() };
    if services.case_search.find(run, filter, 0..0).await?.total == 0 {
        return Err(Refused::Unknown(format!(
            "run {run} has no case called {}, or like it",
            name.line()
        ))
        .into());
    }
    Ok(Redirect::to(&address(&format!("/runs/{run}/cases"), &[("q", name.trim())])).into_response())
}
