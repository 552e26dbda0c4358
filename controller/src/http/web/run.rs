//! A run's page, which is also its report as one file, and what operators can do to a run.

use askama::Template;
use axum::Extension;
use axum::extract::{Path, Query, State};
use axum::http::header::CONTENT_DISPOSITION;
use axum::response::{IntoResponse, Redirect};
use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::causes::without_values;
use gfxfarm_jobs::report::{CaseReport, Counts, RunState, TargetReport};
use gfxfarm_jobs::text::count;
use gfxfarm_jobs::wire::{Bisection, GateReport, RunSummary, WorkStatus};
use serde::Deserialize;

use super::case::CaseDetails;
use super::page::{Page, render};
use super::session::Viewer;
use super::show::{Badged, Metered, Number, Quantity, Text};
use crate::error::Result;
use crate::http::access::SUBMITTERS;
use crate::http::state::Shared;
use crate::http::stream::unpacked_json;
use crate::services::Services;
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
    bisections: Vec<Bisection>,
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
            ..stored
        };
        let only = only.filter(|only| report.targets.iter().any(|it| it.target == *only));
        Ok(RunPage {
            viewer,
            run,
            overview,
            work,
            gate: services.store.decision(id).await?,
            bisections: services.store.bisections_of(id).await?,
            only,
            all_details: Vec::new(),
        })
    }

    fn is_open(&self) -> bool {
        self.run.state == RunState::Running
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

    /// Stays the same from one refresh to the next, as the order of causes does not.
    fn anchor(cause: &Cause) -> String {
        let mut text = without_values(&cause.text);
        text.extend(cause.blame.iter().map(|blame| blame.answer.to_string()));
        format!("{}-{}", cause.status, &Digest::of(text.as_bytes()).hex()[..8])
    }

    fn details_of(&self, case: &CaseReport) -> Option<usize> {
        let is_it = |it: &CaseReport| it.name == case.name && it.origin() == case.origin();
        self.all_details.iter().position(|details| is_it(&details.case))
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
    // Each cause's first case comes before any cause's second.
    let causes = page.overview.causes.iter();
    let ranked = causes.flat_map(|cause| cause.examples.iter().enumerate());
    let mut ranked = Vec::from_iter(ranked.filter(|(_, case)| !case.attempts.is_empty()));
    ranked.sort_by_key(|(rank, _)| *rank);
    for (_, case) in ranked.into_iter().take(DETAILED_CASES) {
        page.all_details.push(CaseDetails::of(services, id, case.clone(), &shards).await);
    }
    render(page)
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

pub async fn cancel(
    State(services): Shared,
    Extension(viewer): Extension<Viewer>,
    Path(id): Path<RunId>,
) -> Result<Redirect> {
    viewer.must_be(SUBMITTERS)?;
    services.runs.cancel(&id).await?;
    Ok(Redirect::to(&format!("/runs/{id}")))
}

pub async fn retry(
    State(services): Shared,
    Extension(viewer): Extension<Viewer>,
    Path(id): Path<RunId>,
) -> Result<Redirect> {
    viewer.must_be(SUBMITTERS)?;
    Ok(Redirect::to(&format!("/runs/{}", services.runs.retry(id).await?.run)))
}
