//! Makes a scorecard of a judged run.

use std::collections::BTreeMap;

use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::report::Status;
use gfxfarm_jobs::report::causes::cause_of_failure;
use gfxfarm_jobs::result::{Measurement, Outcome};
use gfxfarm_jobs::target::Pool;

use super::case::{AttemptResult, CaseResult};
use super::contents::Listings;
use super::durations::round;
use super::failure_kind::FailureKind;
use super::judged::{Judged, RunOutline};
use super::scorecard::{DeviceIndex, Failure, Note, Score, Scorecard, TaskScore, Timing, Total};
use crate::policy::journal::Execution;
use crate::policy::model::{TaskIndex, fingerprint};

const REASON_CHARS: usize = 300;

/// For each kind of device and model: how many cases were timed, which, and their time in the model.
type Totals = BTreeMap<(Pool, Option<String>), (u64, u64, f64)>;

/// `take` gets each task's scores in order: those of its listing's `names`, then of its `skipped`.
pub fn score(
    run: &dyn Judged,
    outline: &RunOutline,
    listings: &Listings,
    mut take: impl FnMut(TaskIndex, Score),
) -> Scorecard {
    let (plan, (devices, shard_devices)) = (&outline.plan, number_devices(outline));
    let targets = plan.targets.iter().map(|target| target.devices.clone());
    let mut card = Scorecard {
        summary: outline.summary.clone(),
        dated: outline.dated,
        set: plan.set.clone(),
        retry_of: outline.report.retry_of.clone(),
        drill: plan.is_drill(),
        is_experiment: plan.is_experiment(),
        gate: plan.gate.clone(),
        notes: plan.notes.clone(),
        targets: targets.zip(outline.report.targets.iter().cloned()).collect(),
        doubts: outline.doubts.clone(),
        tasks: Vec::new(),
        devices,
        versions: BTreeMap::new(),
    };
    for shard in outline.shards.iter().map(|it| &it.summary).filter(|it| !it.versions.is_empty()) {
        card.versions.entry(shard.device.clone()).or_default().extend(shard.versions.clone());
    }
    for (index, task) in outline.tasks.iter().enumerate() {
        let listing = task.listing.as_ref().and_then(|listed| listings.get(&listed.digest));
        let skipped = listing.into_iter().flat_map(|listing| &listing.skipped);
        let skipped = skipped.map(|(_, why)| CaseResult::skipped(why));
        let cases = (0..task.listed()).map(run.cases(index)).chain(skipped);
        let mut totals = Totals::new();
        for (position, case) in cases.enumerate() {
            let score = score_case(&case.named(listing.map(|it| &**it)), &shard_devices);
            if let Some(((pool, timing), listing)) = card.timed(&score).zip(listing) {
                let name = &listing.names[position];
                let occurrences = listing.occurrences_of(name);
                let (cases, case_set, kernel_ms) =
                    totals.entry((pool.clone(), timing.model.clone())).or_default();
                *cases += 1;
                *case_set = case_set.wrapping_add(fingerprint(&format!("{occurrences} {name}")));
                *kernel_ms += timing.kernel_ms * f64::from(occurrences);
            }
            take(index, score);
        }
        card.tasks.push(score_task(outline, index, totals));
    }
    card
}

/// The run's devices, and for each shard a position among them.
fn number_devices(outline: &RunOutline) -> (Vec<(DeviceName, Pool)>, Vec<DeviceIndex>) {
    let (mut devices, mut positions, mut of_shards) = (Vec::new(), BTreeMap::new(), Vec::new());
    for shard in outline.shards.iter().map(|shard| &shard.summary) {
        let Some(pool) = &shard.pool else { continue };
        let position = *positions.entry((&shard.device, pool)).or_insert(devices.len());
        if position == devices.len() {
            devices.push((shard.device.clone(), pool.clone()));
        }
        of_shards.push(position as DeviceIndex);
    }
    (devices, of_shards)
}

fn score_task(outline: &RunOutline, index: TaskIndex, totals: Totals) -> TaskScore {
    let total = |((pool, model), (cases, case_set, kernel_ms))| Total {
        pool,
        model,
        cases,
        case_set: Some(case_set),
        kernel_ms,
    };
    let (task, plan) = (&outline.tasks[index], &outline.plan.tasks[index]);
    let own = task.suite_case.as_ref().map(|case| {
        let mut score = score_case(&CaseResult { attempts: Vec::new(), ..case.clone() }, &[]);
        if let Some(note) = &mut score.note {
            (note.failure, note.kinds) = (failure(case), FailureKind::all_of(case));
        }
        score
    });
    TaskScore {
        place: outline.plan.place(index),
        part: plan.choice.part.clone(),
        target: plan.target,
        listing: task.listing.as_ref().map(|listed| listed.digest),
        counts: task.counts,
        has_pass: task.has_pass,
        lacks: plan.lacks.clone(),
        own,
        totals: totals.into_iter().map(total).collect(),
        budget_left: task.budget_left,
    }
}

fn score_case(case: &CaseResult, shard_devices: &[DeviceIndex]) -> Score {
    let (status, attempts) = (case.status.unwrap_or(Status::NotRun), &case.attempts);
    let device = |attempt: &AttemptResult| shard_devices[attempt.shard as usize];
    let pass = attempts.iter().rfind(|it| it.execution.outcome() == Outcome::Passed);
    let pass = pass.filter(|_| matches!(status, Status::Passed | Status::Flaky));
    let failures = attempts.iter().filter(|it| it.execution.outcome().is_failure());
    let mut failed_on = Vec::from_iter(failures.map(device));
    failed_on.sort_unstable();
    failed_on.dedup();
    let timing = pass.and_then(|pass| timing(&pass.execution));
    let note = Note {
        reason: case.reason.as_deref().map(shorten),
        failed_on,
        timing,
        failure: failure(case),
        kinds: FailureKind::all_of(case),
    };
    let telling = pass.or(attempts.last());
    Score {
        status,
        device: telling.map(device),
        seconds: telling.map_or(0.0, |attempt| round(attempt.execution.seconds().into())),
        note: (note != Note::default()).then(|| Box::new(note)),
    }
}

fn failure(case: &CaseResult) -> Option<Failure> {
    let blame = case.blame.clone().filter(|_| case.status == Some(Status::Failed))?;
    let failures = case.attempts.iter().filter(|it| it.execution.outcome().is_failure());
    let telling = &failures.max_by_key(|attempt| !attempt.uncounted)?.execution;
    let cause = shorten(&cause_of_failure(telling.fault(), telling.reason()).unwrap_or_default());
    Some(Failure { cause, is_hang: telling.is_hang(), blame })
}

fn timing(execution: &Execution) -> Option<Timing> {
    let measurements = &execution.details()?.measurements;
    let text = |name: &str| match measurements.get(name)? {
        Measurement::Text(text) => Some(shorten(text)),
        Measurement::Number(_) => None,
    };
    match *measurements.get("kernel_ms")? {
        // The bounds keep every sum and ratio finite, which JSON needs.
        Measurement::Number(kernel_ms @ 1e-9..1e12) => {
            Some(Timing { kernel_ms, solver: text("solver"), model: text("source") })
        }
        _ => None,
    }
}

fn shorten(text: &str) -> String {
    text.chars().take(REASON_CHARS).collect()
}
