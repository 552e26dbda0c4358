//! A run's page, which is also its report as one file.

use std::collections::BTreeMap;

use askama::Template;
use axum::Extension;
use axum::extract::{Path, Query, State};
use axum::http::header::CONTENT_DISPOSITION;
use axum::response::IntoResponse;
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::causes::cause_of;
use gfxfarm_jobs::report::{Blame, CaseReport, Counts, RunState, TargetReport};
use gfxfarm_jobs::text::count;
use gfxfarm_jobs::wire::{Bisection, Change, GateReport, RunSummary, WorkStatus};
use serde::Deserialize;

use super::answers::{Finding, blame_of, findings};
use super::case::CaseDetails;
use super::page::{Page, address, render};
use super::session::Viewer;
use super::show::{Badged, Metered, Number, Quantity, Text};
use crate::error::Result;
use crate::http::state::Shared;
use crate::http::stream::unpacked_json;
use crate::services::Services;
use crate::store::GateState;
use crate::views::{Bar, Cause, Overview, ShardOutcome};

/// A file has attempts, evidence and a script for this many cases.
const DETAILED_CASES: usize = 40;

#[derive(Template)]
#[template(path = "run.html")]
struct RunPage {
    viewer: Viewer,
    run: RunSummary,
    overview: Overview,
    work: Vec<WorkStatus>,
    gate: Option<GateReport>,
    /// What the gate needed when it was last asked, if it could not decide.
    gate_awaits: Option<String>,
    bisections: Vec<Bisection>,
    retries: Vec<RunId>,
    /// The one target whose failures are shown.
    only: Option<String>,
    all_details: Vec<CaseDetails>,
}

#[derive(Deserialize)]
pub struct RunQuery {
    target: Option<String>,
}

impl RunPage {
    async fn of(
        services: &Services,
        id: &RunId,
        viewer: Viewer,
        only: Option<String>,
    ) -> Result<RunPage> {
        let stored = services.store.summary(id).await?;
        let (overview, work) = services.results.overview(id).await?;
        let report = &overview.report;
        let run = RunSummary {
            state: report.state,
            verdict: report.verdict,
            counts: report.counts,
            queued: report.state == RunState::Running
                && services.writer.read_run(id, |run, _, _| !run.has_started()).await?
                    == Some(true),
            ..stored
        };
        let only = only.filter(|only| report.targets.iter().any(|it| it.target == *only));
        Ok(RunPage {
            viewer,
            run,
            overview,
            work,
            gate: services.store.decision(id).await?,
            gate_awaits: match services.store.entry(id).await?.map(|entry| entry.gate) {
                Some(GateState::Awaiting(what)) => Some(what),
                _ => None,
            },
            retries: services.store.retries_of(id).await?,
            bisections: services.store.bisections_of(id).await?,
            only,
            all_details: Vec::new(),
        })
    }

    fn is_open(&self) -> bool {
        self.run.state == RunState::Running
    }

    fn is_changing(&self) -> bool {
        self.is_open()
            || self.gate_awaits.is_some()
            || self.gate.as_ref().is_some_and(|gate| gate.awaits_control)
            || self.bisections.iter().any(|bisection| bisection.state == RunState::Running)
    }

    fn may_be_retried(&self) -> bool {
        let is_repeat = self.run.tags.selection.as_ref().is_some_and(|it| it.repeat.is_some());
        self.run.counts.failed + self.run.counts.not_run > 0
            && self.retries.is_empty()
            && !is_repeat
    }

    fn findings(&self) -> Vec<Finding> {
        findings(&self.overview, self.gate.as_ref())
    }

    /// One for each answer among these cases.
    fn blames(&self, cases: &[&CaseReport]) -> Vec<Blame> {
        let firsts = cases.chunk_by(|a, b| a.origin() == b.origin()).map(|alike| alike[0]);
        let blames = firsts.rev().filter_map(|case| blame_of(case, self.gate.as_ref()));
        BTreeMap::from_iter(blames.map(|it| (it.answer, it))).into_values().collect()
    }

    /// The table of cases, for the target that is shown.
    fn table_address(&self, cause: Option<&Cause>) -> String {
        let cause = cause.map(|cause| format!("{:x}", cause.id())).unwrap_or_default();
        let query = [("target", self.only.as_deref().unwrap_or_default()), ("cause", &cause)];
        address(&format!("/runs/{}/cases", self.run.run), &query)
    }

    fn is_about_speed(change: &Change) -> bool {
        matches!(
            change,
            Change::Slower | Change::Unmeasured | Change::Noise | Change::SolverChanged
        )
    }

    /// Where it says more than its cause's heading.
    fn own_cause(case: &CaseReport, heading: &str) -> Option<String> {
        cause_of(case).map(|(_, own)| own).filter(|own| own != heading)
    }

    fn shows(&self, target: &str) -> bool {
        self.only.as_ref().is_none_or(|only| only == target)
    }

    fn targets(&self) -> &[TargetReport] {
        &self.overview.report.targets
    }

    /// Those that no target gives as its own.
    fn reasons(&self) -> impl Iterator<Item = &String> {
        let is_a_targets = |reason: &str| {
            let mut own = self.targets().iter().filter(|it| reason.starts_with(&it.target));
            own.any(|target| target.reasons.iter().any(|own| reason.ends_with(own)))
        };
        self.overview.report.reasons.iter().filter(move |reason| !is_a_targets(reason))
    }

    fn causes(&self) -> Vec<(&Cause, u64, Vec<&CaseReport>)> {
        let causes = self.overview.causes.iter().map(|cause| {
            let counts = cause.counts.iter().filter(|(target, _)| self.shows(target));
            let cases = cause.examples.iter().filter(|case| self.shows(&case.target));
            (cause, counts.map(|(_, count)| count).sum(), cases.collect())
        });
        causes.filter(|(_, count, _)| *count > 0).collect()
    }

    /// The cases that went wrong and are under none of the causes shown.
    fn unsorted(&self) -> u64 {
        let wrong = |counts: Counts| counts.failed + counts.not_run + counts.flaky;
        let targets = self.targets().iter().filter(|it| self.shows(&it.target));
        let sorted = self.causes().iter().map(|(_, count, _)| count).sum();
        targets.map(|it| wrong(it.counts)).sum::<u64>().saturating_sub(sorted)
    }

    /// `None` in a file that does not have the case.
    fn case_address(&self, name: &str, origin: &str) -> Option<String> {
        if !self.viewer.offline {
            return Some(address(
                &format!("/runs/{}/case", self.run.run),
                &[("name", name), ("origin", origin)],
            ));
        }
        let is_it =
            |details: &CaseDetails| details.case.name == name && details.case.origin() == origin;
        self.all_details.iter().position(is_it).map(|position| format!("#case-{position}"))
    }

    /// Where a bar begins and how wide it is, in percent.
    fn extent(&self, bar: &Bar) -> (f64, f64) {
        let percent = |seconds: f64| 100.0 * seconds / self.overview.report.seconds.max(0.001);
        let width = percent(bar.ended - bar.began).clamp(0.4, 100.0);
        (percent(bar.began).min(100.0 - width), width)
    }

    fn describe(bar: &Bar) -> String {
        let what = match bar.shards {
            1 => format!("Shard {}", bar.shard),
            shards => format!("{shards} shards"),
        };
        let cases = if bar.cases == 0 { "listing".to_owned() } else { count(bar.cases, "case") };
        let (retry, time) = (if bar.retry { ", retry" } else { "" }, bar.ended - bar.began);
        format!(
            "{what}: {}, {cases}, {}{retry}, {}",
            bar.name,
            time.lapse(),
            bar.outcome.badge().word
        )
    }
}

pub async fn page(
    State(services): Shared,
    Extension(viewer): Extension<Viewer>,
    Path(id): Path<RunId>,
    Query(RunQuery { target }): Query<RunQuery>,
) -> Page {
    render(RunPage::of(&services, &id, viewer, target).await?)
}

/// The run's page with its style and its cases' pages inside it.
pub async fn standalone(services: &Services, id: &RunId) -> Page {
    let mut page = RunPage::of(services, id, Viewer::OFFLINE, None).await?;
    let shards = services.results.shards(id).await?;
    for case in cases_to_detail(&page.overview.causes) {
        let blame = blame_of(case, page.gate.as_ref());
        let case = CaseReport { blame, ..case.clone() };
        page.all_details.push(CaseDetails::of(services, id, case, &shards).await);
    }
    render(page)
}

/// The targets take turns, and within a target its causes do.
fn cases_to_detail(causes: &[Cause]) -> Vec<&CaseReport> {
    let tried =
        causes.iter().map(|cause| cause.examples.iter().filter(|it| !it.attempts.is_empty()));
    let mut cases = Vec::from_iter(tried.flat_map(turns_by_target));
    cases.sort_by_key(|(turn, _)| *turn);
    let mut cases = Vec::from_iter(turns_by_target(cases.into_iter().map(|(_, case)| case)));
    cases.sort_by_key(|(turn, _)| *turn);
    cases.into_iter().map(|(_, case)| case).take(DETAILED_CASES).collect()
}

/// Numbers each target's cases from 1.
fn turns_by_target<'a>(
    cases: impl Iterator<Item = &'a CaseReport>,
) -> impl Iterator<Item = (usize, &'a CaseReport)> {
    cases.scan(BTreeMap::new(), |turns, case| {
        let turn = turns.entry(&case.target).or_insert(0);
        *turn += 1;
        Some((*turn, case))
    })
}

pub async fn html(State(services): Shared, Path(id): Path<RunId>) -> Result<impl IntoResponse> {
    Ok(([(CONTENT_DISPOSITION, attachment(&id, "html"))], standalone(&services, &id).await?))
}

pub async fn json(State(services): Shared, Path(id): Path<RunId>) -> Result<impl IntoResponse> {
    Ok((
        [(CONTENT_DISPOSITION, attachment(&id, "json"))],
        unpacked_json(services.results.packed_report(&id).await?),
    ))
}

fn attachment(id: &RunId, extension: &str) -> String {
    format!("attachment; filename=\"{id}.{extension}\"")
}
