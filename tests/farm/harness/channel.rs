//! A channel of numbered builds, and what is asked about its runs.

use gfxfarm_jobs::report::RunState;
use gfxfarm_jobs::wire::{Bisection, CaseHistory, Change, GateReport};

use super::{Farm, Visitor, eventually};

/// A slot that no test will see.
pub const NEVER: &str = "--cron '0 3 29 2 *'";

impl Farm<'_> {
    /// Publishes the folder `vN` to `main` under that version, with a `check` that runs this script.
    pub fn publish(&self, number: u32, check: &str) {
        self.lab.script(&format!("v{number}/check"), &format!("BUILD={number}\n{check}"));
        let about = format!("--commit c0ffee{number} --link https://example.com/{number}");
        self.gfxfarm(&format!("publish main v{number} --version v{number} {about}")).expect(0);
    }

    /// Runs the schedule `nightly` on the newest build, and waits for the controller's decision.
    pub fn nightly(&self) -> GateReport {
        let run = self.gfxfarm("schedule run-now nightly").expect(0).stdout;
        self.gfxfarm(&format!("gate {} --wait --json -", run.trim())).json()
    }

    #[track_caller]
    pub fn gate(&self, arguments: &str, exit: i32) -> GateReport {
        self.gfxfarm(&format!("gate {arguments} --json -")).expect(exit).json()
    }

    pub fn history(&self, arguments: &str) -> Vec<CaseHistory> {
        self.gfxfarm(&format!("history {arguments} --json -")).expect(0).json()
    }

    /// Waits until the run has one for this case that has ended.
    pub fn ended_bisection(&self, run: impl std::fmt::Display, case: &str) -> Bisection {
        let mut found = None;
        eventually(&format!("{case} has been bisected"), || {
            let all: Vec<Bisection> =
                self.gfxfarm(&format!("bisect {run} --json -")).expect(0).json();
            found = all.into_iter().find(|it| it.case == case && it.state != RunState::Running);
            found.is_some()
        });
        found.unwrap()
    }

    /// The samples of jobs' results, on a farm with `--public`.
    pub fn job_metrics(&self) -> Vec<String> {
        let metrics = Visitor::of(&self.url).page("/metrics");
        metrics
            .lines()
            .filter(|line| line.contains("job=") && !line.contains("_seconds_last_day"))
            .map(String::from)
            .collect()
    }
}

pub fn changes(report: &GateReport) -> Vec<(Change, u64)> {
    report.changes.iter().map(|(&change, changed)| (change, changed.count)).collect()
}

/// The versions of its last good and first bad builds.
pub fn ends(bisection: &Bisection) -> [&str; 2] {
    [&bisection.last_good, &bisection.first_bad].map(|it| it.as_deref().unwrap_or("none"))
}
