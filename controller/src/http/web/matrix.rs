//! One line's recent builds by target, and what the gate has made of the newest.

use std::collections::BTreeSet;

use gfxfarm_jobs::report::{RunState, TargetReport, Verdict};
use gfxfarm_jobs::text::list;
use gfxfarm_jobs::wire::{Line, Publication, RunSummary};

use super::show::{Number, Text};
use crate::store::{GateState, RunEntry};

pub const COLUMNS: usize = 14;
/// A longer heading is turned on its side.
const LEVEL_HEADING_CHARS: usize = 6;

pub struct Matrix {
    pub job: String,
    pub line: Line,
    /// Each build's latest run, in the order of the line. Never empty.
    pub columns: Vec<RunEntry>,
    /// The channels' newest builds, where no run has been given them.
    pub untested: Vec<Publication>,
    /// The latest run that the gate has decided on. Another run may have taken its column.
    pub last_decided: Option<(RunSummary, Verdict)>,
}

pub struct Row<'a> {
    pub target: &'a str,
    pub cells: Vec<(&'a RunSummary, Option<&'a TargetReport>)>,
}

impl Matrix {
    /// Takes the line's runs, newest first. With no channel, a run and its retries are one column.
    pub fn new(job: String, line: Line, mut runs: Vec<RunEntry>) -> Option<Matrix> {
        let last_decided = runs
            .iter()
            .find_map(|it| it.gate.verdict().map(|verdict| (it.summary.clone(), verdict)));
        let mut retried = BTreeSet::new();
        runs.retain(|run| {
            let is_first_retry = run.retry_of.iter().all(|from| retried.insert(from.clone()));
            is_first_retry && !retried.contains(&run.summary.run)
        });
        runs.dedup_by(|a, b| a.line_order == b.line_order && !line.channels.is_empty());
        let columns = Vec::from_iter(runs.into_iter().take(COLUMNS).rev());
        (!columns.is_empty()).then_some(Matrix {
            job,
            line,
            columns,
            untested: Vec::new(),
            last_decided,
        })
    }

    pub fn newest(&self) -> &RunEntry {
        &self.columns[self.columns.len() - 1]
    }

    /// Until the gate decides otherwise, a failure stands.
    pub fn is_failing(&self) -> bool {
        let RunEntry { summary, gate, .. } = self.newest();
        matches!(self.last_decided, Some((_, Verdict::Failed)))
            || (gate.verdict().is_none() && summary.verdict == Some(Verdict::Failed))
    }

    /// The gate's first reason, or why it has not decided.
    pub fn explanation(&self) -> String {
        let RunEntry { summary, gate, .. } = self.newest();
        let outcome = match (summary.state, summary.verdict) {
            (RunState::Cancelled, _) => "was cancelled",
            _ if summary.queued => return "The run is queued.".to_owned(),
            (_, None) => return "The run has not ended.".to_owned(),
            (_, Some(Verdict::Passed)) => "passed",
            (_, Some(Verdict::Inconclusive)) => "was inconclusive",
            (_, Some(Verdict::Failed)) => "failed",
        };
        match gate {
            GateState::Decided(_, reason) => reason.line(),
            GateState::Awaiting(what) => {
                format!("The run {outcome}. When the gate was last asked, it needed {what}.")
            }
            GateState::NotAsked => {
                format!("The run {outcome}, and the gate has not been asked about it.")
            }
        }
    }

    pub fn is_gated(&self) -> bool {
        self.columns.iter().any(|run| !matches!(run.gate, GateState::NotAsked))
    }

    /// Keeps the newest builds of all lines above one another.
    pub fn blanks(&self) -> usize {
        COLUMNS - self.columns.len()
    }

    pub fn has_long_headings(&self) -> bool {
        self.columns.iter().any(|run| heading(&run.summary).chars().count() > LEVEL_HEADING_CHARS)
    }

    pub fn rows(&self) -> Vec<Row<'_>> {
        let targets = self.columns.iter().flat_map(|run| &run.headline.targets);
        let row = |target| {
            let cells = self.columns.iter().map(|RunEntry { summary, headline, .. }| {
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
    /// `None` if the newest run does not have this target.
    pub fn newest(&self) -> Option<&TargetReport> {
        self.cells.last()?.1
    }

    /// The first run after the last pass, if that pass is in sight.
    pub fn broken_since(&self) -> Option<&RunSummary> {
        let verdicts =
            self.cells.iter().rev().filter_map(|(run, it)| Some((*run, (*it)?.verdict?)));
        let good = verdicts.clone().position(|(_, verdict)| verdict == Verdict::Passed)?;
        verdicts.take(good).last().map(|(run, _)| run)
    }
}

/// Its builds' versions, or else its day.
pub fn heading(run: &RunSummary) -> String {
    match BTreeSet::from_iter(run.tags.builds.iter().map(Publication::name)) {
        versions if versions.is_empty() => run.submitted_at.day(),
        versions => list(versions).line(),
    }
}
