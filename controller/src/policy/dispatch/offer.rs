//! Which of a task's queued work, if any, a free device should take.

use std::borrow::Cow;

use gfxfarm_jobs::ability::Ability;
use gfxfarm_jobs::id::DeviceName;
use roaring::RoaringBitmap;

use super::placement::Placement;
use super::sizing::Sizer;
use crate::policy::blame::{FIRST_RUN, Rerun, audit};
use crate::policy::journal::{Grant, Purpose};
use crate::policy::model::{Profile, SLOW_PACE, ShardNumber, SuiteCheck};
use crate::policy::run::{Demand, Run};

/// For a device that the task's plan admits.
pub fn offer(place: Placement, device: &DeviceName, profile: &Profile) -> Option<Grant> {
    let task = place.run.task(place.task);
    let mut demands = task.demands();
    demands.sort_by_key(|demand| place.would_prove_nothing(demand.rerun, device));
    if task.timings().is_start_costly() {
        gather_retries(place, &mut demands);
    }
    let repeats = |rerun: &Rerun| repeats(place, rerun, profile);
    let mut suitable = demands.iter().filter(|demand| place.suits(demand.rerun, device, profile));
    loop {
        let Demand { rerun, purpose, cases } = suitable.next()?;
        let is_alike = |other: &&Demand| {
            let alike = (other.purpose, other.rerun.attempt, other.rerun.replay);
            alike == (*purpose, rerun.attempt, rerun.replay)
                && repeats(other.rerun) == repeats(rerun)
                && *other.rerun != FIRST_RUN
        };
        let batch = suitable
            .clone()
            .filter(is_alike)
            .fold(cases.clone(), |batch, other| Cow::Owned(&*batch | &*other.cases));
        let cases = match (purpose, rerun.replay) {
            (Purpose::Suite(_), _) => batch.into_owned(),
            (_, Some(shard)) => cases_to_replay(place.run, shard, &batch),
            (_, None) => sizer(place, rerun, device).pick(&batch, **rerun == FIRST_RUN),
        };
        if !cases.is_empty() || *purpose == Purpose::Suite(SuiteCheck::Listing) {
            return Some(Grant {
                shard: place.run.shards().len() as ShardNumber,
                task: place.task,
                device: device.clone(),
                profile: profile.clone(),
                attempt: rerun.attempt,
                cases: cases.iter().collect(),
                purpose: *purpose,
                audit_share: audit_share(place, device, profile),
                repeats: repeats(rerun),
            });
        }
    }
}

/// Puts earlier attempts first, and holds back those that a running shard may still add to, so
/// that each round of retries takes one start.
fn gather_retries(place: Placement, demands: &mut Vec<Demand>) {
    let running = place.run.live_shards().map(|shard| shard.grant());
    let earliest = running.filter(|it| it.task == place.task).map(|it| it.attempt).min();
    let is_check = |demand: &Demand| matches!(demand.purpose, Purpose::Suite(_));
    demands.retain(|it| is_check(it) || earliest.is_none_or(|first| it.rerun.attempt <= first));
    demands.sort_by_key(|demand| (!is_check(demand), demand.rerun.attempt));
}

/// Where a start is costly, the passes that clear a wrong result are made in one process.
fn repeats(place: Placement, rerun: &Rerun, profile: &Profile) -> u32 {
    let is_possible = place.run.plan().tasks[place.task].can_repeat
        && profile.abilities.contains(&Ability::Repeats);
    let is_costly = place.run.task(place.task).timings().is_start_costly();
    if is_possible && is_costly { rerun.passes_wanted.max(1) } else { 1 }
}

fn sizer<'a>(place: Placement<'a>, rerun: &Rerun, device: &DeviceName) -> Sizer<'a> {
    let task = place.run.task(place.task);
    let pace = task.timings().pace(device);
    let is_faster = |other: &DeviceName| {
        task.timings().pace(other) * SLOW_PACE <= pace
            && place.drawbacks(rerun, other) <= place.drawbacks(rerun, device)
    };
    Sizer {
        timings: task.timings(),
        devices: place.groups(rerun).map(|devices| devices.len()).sum(),
        leased: task.cases().leased(),
        pace,
        may_decline: pace >= SLOW_PACE && place.candidates(rerun).any(is_faster),
    }
}

fn audit_share(place: Placement, device: &DeviceName, profile: &Profile) -> f64 {
    let host = place.fleet.host(&device.agent).filter(|_| profile.volunteer.is_some());
    host.map_or(0.0, |host| audit::share(host.agreements()))
}

/// What ran in the shard, as far as the last of the suspects.
fn cases_to_replay(run: &Run, shard: ShardNumber, suspects: &RoaringBitmap) -> RoaringBitmap {
    let cases = run.shard(shard).into_iter().flat_map(|shard| shard.grant().cases.iter());
    cases.take_while(|&case| Some(case) <= suspects.max()).collect()
}
