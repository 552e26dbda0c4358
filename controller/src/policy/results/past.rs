//! Sums up what a case has done over a job's runs.

use std::collections::BTreeSet;

use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::report::Status;
use gfxfarm_jobs::wire::{CaseHistory, DeviceHistory, Occasion, PastResult, Place};

use super::scorecard::{Score, Scorecard};

pub fn past_result(card: &Scorecard, occasion: Occasion, score: &Score) -> PastResult {
    let name = |&device: &u32| Some(card.devices.get(device as usize)?.0.clone());
    let failed_on = score.note.iter().flat_map(|note| &note.failed_on);
    PastResult {
        occasion,
        status: score.status,
        reason: score.reason().map(String::from),
        device: score.device.as_ref().and_then(name),
        seconds: score.device.map(|_| score.seconds),
        failed_on: failed_on.filter_map(name).collect(),
        kernel_ms: score.timing().map(|timing| timing.kernel_ms),
        solver: score.timing().and_then(|timing| timing.solver.clone()),
    }
}

/// `results` are oldest first.
pub fn case_history(
    job: String,
    place: Place,
    name: String,
    results: Vec<PastResult>,
) -> CaseHistory {
    let is_pass = |result: &PastResult| matches!(result.status, Status::Passed | Status::Flaky);
    let with = |status| results.iter().filter(move |result| result.status == status);
    let passes = || results.iter().filter(|result| is_pass(result));
    let last_pass = results.iter().rposition(is_pass);
    let since = &results[last_pass.map_or(0, |last| last + 1)..];
    let first_failure = since.iter().find(|result| result.status == Status::Failed);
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
        place,
        name,
        last_passing: last_pass.map(|last| results[last].occasion.clone()),
        first_failing: first_failure.map(|result| result.occasion.clone()),
        flake_rate: with(Status::Flaky).count() as f64 / judged.max(1) as f64,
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
