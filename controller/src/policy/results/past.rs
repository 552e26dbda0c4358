//! Sums up what a case has done over a line of runs.

use std::collections::BTreeSet;

use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::report::{Answer, Status};
use gfxfarm_jobs::wire::{CaseHistory, DeviceHistory, Line, Occasion, PastResult, Place};

use super::scorecard::{Score, Scorecard};

pub struct Past {
    result: PastResult,
    /// It failed, though it passed some of its attempts.
    is_intermittent: bool,
}

impl Past {
    pub fn is_pass(&self) -> bool {
        is_pass(&self.result)
    }

    pub fn is_failure(&self) -> bool {
        self.result.status == Status::Failed
    }
}

fn is_pass(result: &PastResult) -> bool {
    matches!(result.status, Status::Passed | Status::Flaky)
}

pub fn past_result(card: &Scorecard, occasion: Occasion, score: &Score) -> Past {
    let name = |&device: &u32| Some(card.devices.get(device as usize)?.0.clone());
    let failed_on = score.note.iter().flat_map(|note| &note.failed_on);
    let result = PastResult {
        occasion,
        status: score.status,
        reason: score.reason().map(String::from),
        device: score.device.as_ref().and_then(name),
        seconds: score.device.map(|_| score.seconds),
        failed_on: failed_on.filter_map(name).collect(),
        kernel_ms: score.timing().map(|timing| timing.kernel_ms),
        solver: score.timing().and_then(|timing| timing.solver.clone()),
    };
    let answer = score.failure().map(|failure| failure.blame.answer);
    Past { result, is_intermittent: answer == Some(Answer::Intermittent) }
}

/// `all` is in the order of the line. The first `older` are only for finding where a failure began.
pub fn case_history(
    (job, line): (String, Line),
    place: Place,
    name: String,
    all: Vec<Past>,
    older: usize,
) -> CaseHistory {
    let passing = all.iter().filter(|past| past.is_pass() || past.is_intermittent);
    let passing = BTreeSet::from_iter(passing.filter_map(|past| past.result.occasion.build));
    let has_failed = |past: &&Past| past.is_failure();
    let is_by_chance = |past: &&Past| {
        past.is_intermittent || past.result.occasion.build.is_some_and(|it| passing.contains(&it))
    };
    let last_pass = all.iter().rposition(Past::is_pass);
    let since = all[last_pass.map_or(0, |last| last + 1)..].iter();
    let first_failing = since.filter(has_failed).find(|past| !is_by_chance(past));
    let [last_passing, first_failing] = [last_pass.map(|last| &all[last]), first_failing]
        .map(|past| past.map(|past| past.result.occasion.clone()));
    let by_chance = all[older..].iter().filter(has_failed).filter(is_by_chance).count();

    let results = Vec::from_iter(all.into_iter().skip(older).map(|past| past.result));
    let with = |status| results.iter().filter(move |result| result.status == status);
    let passes = || results.iter().filter(|result| is_pass(result));
    let judged = passes().count() + with(Status::Failed).count();
    let on = |device: &DeviceName| {
        let its = || passes().filter(|result| result.device.as_ref() == Some(device));
        DeviceHistory {
            device: device.clone(),
            passes: its().count(),
            failures: results.iter().filter(|result| result.failed_on.contains(device)).count(),
            median_seconds: median_seconds(its()),
        }
    };
    let devices = results.iter().flat_map(|it| it.device.iter().chain(&it.failed_on));
    CaseHistory {
        job,
        line,
        place,
        name,
        last_passing,
        first_failing,
        untested_builds: None,
        intermittent: by_chance > 0,
        flake_rate: (with(Status::Flaky).count() + by_chance) as f64 / judged.max(1) as f64,
        median_seconds: median_seconds(passes()),
        devices: devices.collect::<BTreeSet<_>>().into_iter().map(on).collect(),
        results,
    }
}

fn median_seconds<'a>(results: impl Iterator<Item = &'a PastResult>) -> Option<f32> {
    let mut seconds = Vec::from_iter(results.filter_map(|result| result.seconds));
    seconds.sort_by(f32::total_cmp);
    seconds.get(seconds.len() / 2).copied()
}
