//! A shard as its agent is told of it.

use gfxfarm_jobs::id::LeaseId;
use gfxfarm_jobs::wire::{Lease, Work};

use crate::policy::journal::Grant;
use crate::policy::run::{Run, Timings};

pub fn lease_of(run: &Run, grant: &Grant) -> Lease {
    let (plan, task) = (run.plan(), run.task(grant.task));
    let work = match task.listing() {
        Some(listed) if !grant.purpose.is_listing() => Work::Run {
            listing: listed.programs_digest(),
            cases: match &listed.subset {
                Some(subset) => grant.cases.iter().map(|case| subset.in_program(case)).collect(),
                None => grant.cases.clone(),
            },
            usual_ms: usual_ms(task.timings(), grant),
        },
        _ => Work::List,
    };
    let known = plan.known_listing(grant.task, &grant.profile.pool);
    let known = known.filter(|_| grant.attempt == 1 && task.listing().is_none());
    Lease {
        id: LeaseId { run: run.id().clone(), number: grant.shard },
        job: plan.job,
        choice: plan.tasks[grant.task].choice.clone().into(),
        build: plan.target_of(grant.task).build.clone(),
        attempt: grant.attempt,
        work,
        job_signature: plan.signature.clone(),
        build_signature: plan.target_of(grant.task).build_signature.clone(),
        manifest: plan.target_of(grant.task).manifest.clone(),
        repeats: grant.repeats,
        start_seconds: task.timings().start_seconds().map(|seconds| seconds as f32),
        known_listing: known.map(|known| known.digest),
    }
}

/// A retry gets none, and so the full deadline, since an early stop alone must never fail a case.
fn usual_ms(timings: &Timings, grant: &Grant) -> Vec<u32> {
    let Some(forecast) =
        timings.forecast().filter(|_| grant.attempt == 1 && timings.may_stop_early())
    else {
        return Vec::new();
    };
    let pace = timings.pace(&grant.device).max(1.0);
    let usual = |case| forecast.usual(case).map_or(0, |usual| (usual * pace * 1e3).ceil() as u32);
    grant.cases.iter().map(usual).collect()
}
