//! The front page: each line's matrix, the schedules, and what is running.

use std::cmp::Reverse;

use askama::Template;
use axum::Extension;
use axum::extract::State;
use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::wire::{DeviceState, Line, RunSummary, ScheduleSummary, Slot};

use super::matrix::{COLUMNS, Matrix, heading};
use super::page::{Page, render};
use super::session::Viewer;
use super::show::{Badged, Metered, Number, Text, badge};
use crate::error::Result;
use crate::http::state::Shared;
use crate::policy::results::summary;
use crate::services::Services;
use crate::store::{RunEntry, RunKind};
use crate::system::now;

const LINES: u32 = 24;
/// Retries and second runs of a build share its column.
const RUNS_OF_A_LINE: u32 = 4 * COLUMNS as u32;
const SIDE_RUNS: u32 = 5;

#[derive(Template)]
#[template(path = "front.html")]
struct FrontPage {
    viewer: Viewer,
    lines: Vec<Matrix>,
    schedules: Vec<ScheduleSummary>,
    open: Vec<RunSummary>,
    side_runs: Vec<RunEntry>,
    devices: Vec<DeviceState>,
}

impl FrontPage {
    fn devices_that_are(&self, states: &[DeviceState]) -> usize {
        self.devices.iter().filter(|state| states.contains(state)).count()
    }

    fn failing(&self) -> usize {
        self.lines.iter().filter(|line| line.is_failing()).count()
    }

    /// The lines that are neither failing nor known to pass.
    fn unsure(&self) -> usize {
        let has_passed = |line: &Matrix| line.newest().gate.verdict() == Some(Verdict::Passed);
        self.lines.iter().filter(|line| !line.is_failing() && !has_passed(line)).count()
    }

    fn missed(&self) -> usize {
        self.schedules.iter().filter_map(missed_slot).count()
    }

    fn missed_by(&self, matrix: &Matrix) -> Vec<&Slot> {
        let own = self
            .schedules
            .iter()
            .filter(|it| it.job == matrix.job && it.channels == matrix.line.channels);
        own.filter_map(missed_slot).collect()
    }
}

/// The latest slot, if it had a problem. A run by hand does not make up for it.
fn missed_slot(schedule: &ScheduleSummary) -> Option<&Slot> {
    schedule.slots.iter().find(|slot| !slot.manual).filter(|slot| slot.problem.is_some())
}

fn describe_next_slot(schedule: &ScheduleSummary) -> String {
    match schedule.next_slot {
        None => "It has no further slot".to_owned(),
        Some(at) if at <= now().0 => format!("Waiting for a new build since {}", at.moment()),
        Some(at) => format!("Next slot {}", at.moment()),
    }
}

pub async fn page(State(services): Shared, Extension(viewer): Extension<Viewer>) -> Page {
    let mut lines = Vec::new();
    for (job, line) in services.store.lines(None, LINES).await? {
        lines.extend(matrix(&services, job, line).await?);
    }
    lines.sort_by_cached_key(|it| {
        let has_passed = it.newest().gate.verdict() == Some(Verdict::Passed);
        (Reverse(it.is_failing()), has_passed, it.job.clone(), it.line.clone())
    });
    let look = services.writer.call(|farm, _| {
        let devices = farm.fleet().summaries().iter().map(|device| device.state).collect();
        (farm.read_runs(summary), devices)
    });
    let (mut open, devices) = look.await?;
    open.sort_by_key(|run| run.submitted_at);
    let mut side_runs = services.store.headlines(None, RunKind::Side, None, SIDE_RUNS).await?;
    side_runs.retain(|run| run.summary.verdict.is_some());
    let mut schedules = services.schedules.list().await?;
    schedules.sort_by_key(|schedule| missed_slot(schedule).is_none());
    render(FrontPage { viewer, lines, schedules, open, side_runs, devices })
}

async fn matrix(services: &Services, job: String, line: Line) -> Result<Option<Matrix>> {
    let Services { store, results, .. } = services;
    let runs = store.line_headlines(&job, &line, RUNS_OF_A_LINE).await?;
    let Some(mut matrix) = Matrix::new(job, line, runs) else { return Ok(None) };
    matrix.columns = results.refresh(matrix.columns).await?;
    for RunEntry { summary, .. } in &mut matrix.columns {
        // The first release's summaries name no builds.
        if summary.tags.builds.is_empty() && !matrix.line.channels.is_empty() {
            summary.tags.builds = store.builds_of_run(&summary.run).await?;
        }
    }
    for tested in matrix.newest().summary.tags.builds.clone() {
        let newest = store.newest(&tested.channel).await?.map(|(build, _)| build);
        matrix.untested.extend(newest.filter(|it| it.published_at > tested.published_at));
    }
    Ok(Some(matrix))
}
