//! Which of a task's queued work, if any, a free device should take.

use std::borrow::Cow;

use gfxfarm_jobs::ability::Ability;
use gfxfarm_jobs::id::DeviceName;
use roaring::RoaringBitmap;

use super::placement::Placement;
use super::sizing::Sizer;
use crate::policy::blame::{Batch, FIRST_RUN, Rerun, audit};
use crate::policy::journal::{Grant, Purpose};
use crate::policy::model::{Profile, SLOW_PACE, ShardNumber};
use crate::policy::run::{Demand, Task};

const CASES_PER_KNOWN_PASS: usize = 32;

/// For a device that the task's plan admits.
pub fn offer(place: Placement, device: &DeviceName, profile: &Profile) -> Option<Grant> {
    let (task, plan) = (place.run.task(place.task), &place.run.plan().tasks[place.task]);
    let grant = |purpose: Purpose, rerun: &Rerun, cases: &RoaringBitmap| Grant {
        shard: place.run.shards().len() as ShardNumber,
        task: place.task,
        device: device.clone(),
        profile: profile.clone(),
        attempt: rerun.attempt,
        cases: cases.iter().collect(),
        purpose,
        audit_share: if purpose.is_experiment() {
            0.0
        } else {
            audit_share(place, device, profile)
        },
        repeats: repeats(place, rerun, profile),
    };
    if plan.is_listed_by_program
        && plan.fixed.is_none()
        && task.listing().is_some()
        && task.listers().is_due(&device.agent, task.are_starts_cheap())
        && !place.run.devices().is_closed(profile)
    {
        return Some(grant(Purpose::Relist, &FIRST_RUN, &RoaringBitmap::new()));
    }
    let mut demands = task.demands();
    if !task.are_starts_cheap() {
        gather_retries(place, &mut demands);
    }
    let mut suitable = demands.iter().filter(|demand| place.suits(demand.rerun, device, profile));
    loop {
        let demand @ Demand { rerun, purpose, cases } = suitable.next()?;
        let cases = match purpose {
            Purpose::Suite(_) | Purpose::Repeat(_) => cases.clone().into_owned(),
            _ if rerun.batch == Batch::Alone => cases.iter().take(1).collect(),
            _ => batch(place, demand, suitable.clone(), device, profile),
        };
        if !cases.is_empty() || purpose.is_listing() {
            return Some(grant(*purpose, rerun, &cases));
        }
    }
}

/// A shard's worth of this demand, and of those others that may share a process with it.
fn batch<'a>(
    place: Placement,
    first: &'a Demand,
    others: impl Iterator<Item = &'a Demand<'a>>,
    device: &DeviceName,
    profile: &Profile,
) -> RoaringBitmap {
    let task = place.run.task(place.task);
    let kind = |Demand { rerun, purpose, .. }: &Demand| {
        let is_apart = task.are_starts_cheap() || rerun.batch == Batch::Alone;
        (*purpose, rerun.attempt, is_apart.then_some(rerun.batch), repeats(place, rerun, profile))
    };
    let alike = others.filter(|other| kind(other) == kind(first) && *other.rerun != FIRST_RUN);
    let alike = Vec::from_iter(alike);
    let queue = alike
        .iter()
        .fold(Cow::Borrowed(&*first.cases), |all, other| Cow::Owned(&*all | &*other.cases));
    let mut cases = sizer(place, first.rerun, device).pick(&queue, *first.rerun == FIRST_RUN);
    if alike.iter().chain([&first]).any(|demand| demand.rerun.batch == Batch::Victims) {
        cases |= known_passes(task, &cases);
    }
    let Some((rounds, first)) = task.rounds().zip(cases.min()) else { return cases };
    queue.range(rounds.round_of(first)).take(cases.len() as usize).collect()
}

/// Cases that have passed, spread among these. Where one passes again, the process was sound, and
/// the failures before it are their cases' own.
fn known_passes(task: &Task, cases: &RoaringBitmap) -> RoaringBitmap {
    let mut found = RoaringBitmap::new();
    let marks = cases.iter().skip(CASES_PER_KNOWN_PASS).step_by(CASES_PER_KNOWN_PASS);
    for case in marks.chain(cases.max().filter(|_| cases.len() > 1)) {
        if found.max() < Some(case) {
            let Some(next) = task.cases().passed_from(case).next() else { break };
            found.insert(next);
        }
    }
    found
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
    if is_possible && !place.run.task(place.task).are_starts_cheap() {
        rerun.passes_wanted.max(1)
    } else {
        1
    }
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
