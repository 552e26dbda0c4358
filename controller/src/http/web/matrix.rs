//! The front page, with each line's recent runs by target, and the list of all runs.

use std::collections::BTreeSet;

use askama::Template;
use axum::Extension;
use axum::extract::{Query, State};
use gfxfarm_jobs::report::{RunState, TargetReport, Verdict};
use gfxfarm_jobs::wire::{DeviceState, Line, RunSummary};
use serde::Deserialize;

use super::page::{Page, render};
use super::session::Viewer;
use super::show::{Badged, Metered, Number, Text};
use crate::http::state::Shared;
use crate::policy::results::summary;
use crate::store::RunEntry;

const LINES: u32 = 24;
const RUNS_OF_A_LINE: u32 = 14;
const RUNS_IN_LIST: u32 = 50;

#[derive(Template)]
#[template(path = "front.html")]
struct FrontPage {
    viewer: Viewer,
    jobs: Vec<Matrix>,
    open: Vec<RunSummary>,
    devices: Vec<DeviceState>,
}

struct Matrix {
    job: String,
    line: Line,
    /// In the order of the line.
    runs: Vec<RunEntry>,
}

struct Row<'a> {
    target: &'a str,
    cells: Vec<(&'a RunSummary, Option<&'a TargetReport>)>,
}

impl FrontPage {
    fn devices_that_are(&self, states: &[DeviceState]) -> usize {
        self.devices.iter().filter(|state| states.contains(state)).count()
    }

    fn jobs_that_are(&self, verdict: Verdict) -> usize {
        self.jobs.iter().filter(|job| job.verdict() == Some(verdict)).count()
    }
}

impl Matrix {
    fn latest(&self) -> Option<&RunEntry> {
        self.runs.iter().rfind(|run| run.summary.state == RunState::Finished)
    }

    /// The gate knows what the run does not: what has vanished or slowed, and what is excused.
    fn verdict(&self) -> Option<Verdict> {
        self.latest().and_then(|run| run.gate.or(run.summary.verdict))
    }

    fn is_gated(&self) -> bool {
        self.runs.iter().any(|run| run.gate.is_some())
    }

    /// Keeps the newest runs of all jobs above one another.
    fn blanks(&self) -> usize {
        RUNS_OF_A_LINE as usize - self.runs.len()
    }

    fn rows(&self) -> Vec<Row<'_>> {
        let targets = self.runs.iter().flat_map(|run| &run.headline.targets);
        let row = |target| {
            let cells = self.runs.iter().map(|RunEntry { summary, headline, .. }| {
                // A job can name one target twice, with other labels; the worse one is shown.
                let reports = headline.targets.iter().filter(|it| it.target == target);
                (
                    summary,
                    reports.max_by_key(|it| (it.verdict != Some(Verdict::Passed), it.verdict)),
                )
            });
            Row { target, cells: cells.collect() }
        };
        BTreeSet::from_iter(targets.map(|it| it.target.as_str())).into_iter().map(row).collect()
    }
}

impl Row<'_> {
    /// Newest first.
    fn finished(&self) -> impl Iterator<Item = (&RunSummary, &TargetReport)> {
        let finished = self.cells.iter().rev().filter(|(run, _)| run.state == RunState::Finished);
        finished.filter_map(|(run, report)| Some((*run, (*report)?)))
    }

    fn latest(&self) -> Option<&TargetReport> {
        self.finished().next().map(|(_, report)| report)
    }

    /// The first run after the last pass, if that pass is in sight.
    fn broken_since(&self) -> Option<&RunSummary> {
        let good = self.finished().position(|(_, it)| it.verdict == Some(Verdict::Passed))?;
        self.finished().nth(good.checked_sub(1)?).map(|(run, _)| run)
    }
}

pub async fn front(State(services): Shared, Extension(viewer): Extension<Viewer>) -> Page {
    let (mut lines, mut stored) = (Vec::new(), Vec::new());
    for (job, line) in services.store.lines(None, LINES).await? {
        let runs = services.store.line_headlines(&job, &line, RUNS_OF_A_LINE).await?;
        lines.push((job, line, runs.len()));
        stored.extend(runs.into_iter().rev());
    }
    let mut runs = services.results.refresh(stored).await?.into_iter();
    let matrix =
        |(job, line, count)| Matrix { job, line, runs: runs.by_ref().take(count).collect() };
    let mut jobs = Vec::from_iter(lines.into_iter().filter(|(.., count)| *count > 0).map(matrix));
    jobs.sort_by(|a, b| (b.verdict(), &a.job).cmp(&(a.verdict(), &b.job)));
    let look = services.writer.call(|farm, _| {
        let devices = farm.fleet().summaries().iter().map(|device| device.state).collect();
        (farm.read_runs(summary), devices)
    });
    let (mut open, devices) = look.await?;
    open.sort_by_key(|run| run.submitted_at);
    render(FrontPage { viewer, jobs, open, devices })
}

#[derive(Deserialize)]
pub struct ListQuery {
    job: Option<String>,
    /// Milliseconds since 1970.
    before: Option<i64>,
}

#[derive(Template)]
#[template(path = "runs.html")]
struct ListPage {
    viewer: Viewer,
    job: Option<String>,
    runs: Vec<RunEntry>,
    older: Option<u64>,
}

pub async fn list(
    State(services): Shared,
    Extension(viewer): Extension<Viewer>,
    Query(ListQuery { job, before }): Query<ListQuery>,
) -> Page {
    let mut stored = services.store.headlines(job.as_deref(), before, RUNS_IN_LIST + 1).await?;
    let older = stored.get(RUNS_IN_LIST as usize).map(|run| run.summary.submitted_at + 1);
    stored.truncate(RUNS_IN_LIST as usize);
    render(ListPage { viewer, job, runs: services.results.refresh(stored).await?, older })
}
