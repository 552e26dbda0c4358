//! What a line's runs say, taken together.

use std::time::Duration;

use gfxfarm_jobs::report::{RunState, Verdict};
use gfxfarm_jobs::wire::{Line, RunSummary};

use crate::policy::model::Time;

/// A line that has had no run for this long, while its job has, no longer speaks for the job.
const DISUSE: Duration = Duration::from_secs(14 * 24 * 3600);

/// A run that has ended.
pub struct LineRun {
    pub summary: RunSummary,
    pub line: Line,
    pub is_scheduled: bool,
    pub ended_at: Time,
    pub gate: Option<Verdict>,
}

impl LineRun {
    pub fn is_finished(&self) -> bool {
        self.summary.state == RunState::Finished
    }

    /// Whether it can tell a change's failures from the channel's own.
    pub fn is_judged(&self) -> bool {
        self.is_finished() && self.summary.counts.passed + self.summary.counts.failed > 0
    }

    /// The gate knows what the run does not: what has vanished or slowed, and what is excused.
    pub fn verdict(&self) -> Option<Verdict> {
        self.gate.or(self.summary.verdict)
    }
}

/// Takes one job's lines, each newest first, and gives the one that speaks for the job: the worst
/// that a schedule runs, or else the latest with a channel, or else the one with none.
pub fn leading_line<'a, 'b>(lines: &[&'a [&'b LineRun]]) -> Option<&'a [&'b LineRun]> {
    let last_used = |line: &[&LineRun]| line.iter().map(|run| run.ended_at).max();
    let latest = lines.iter().filter_map(|line| last_used(line)).max()?;
    let in_use =
        lines.iter().filter(|line| last_used(line).is_some_and(|it| latest.since(it) < DISUSE));
    let rank = |line: &&&[&LineRun]| {
        let is_scheduled = line.iter().any(|run| run.is_scheduled);
        let verdict = line[0].verdict().filter(|_| is_scheduled);
        (verdict, !line[0].line.channels.is_empty(), last_used(line))
    };
    in_use.max_by_key(rank).copied()
}

/// Takes a line's runs, newest first. Gives its last good run and the first bad one after that, if
/// it has not been good since.
pub fn open_question<'a, T>(line: &[&'a (T, LineRun)]) -> Option<[&'a (T, LineRun); 2]> {
    let is = |run: &LineRun, verdict| run.is_finished() && run.verdict() == Some(verdict);
    let good = line.iter().position(|(_, run)| is(run, Verdict::Passed))?;
    let bad = line[..good].iter().rfind(|(_, run)| is(run, Verdict::Failed))?;
    Some([line[good], bad])
}
