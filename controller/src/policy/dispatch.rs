//! Which of a task's queued work, if any, a free device should take.

use std::borrow::Cow;
use std::collections::BTreeSet;

use gfxfarm_jobs::ability::Ability;
use gfxfarm_jobs::id::{DeviceName, LeaseId};
use gfxfarm_jobs::wire::{Lease, Work};
use roaring::RoaringBitmap;

use super::event::{Grant, Purpose, ShardNumber, TaskIndex};
use super::fleet::{Fleet, Profile};
use super::judge::{FIRST_RUN, Rerun};
use super::sizing::{SLOW_PACE, Sizer};
use super::task::{Demand, LISTING};
use super::{Run, Time, audit};

/// One task's view of the fleet.
pub struct Dispatcher<'a> {
    pub run: &'a Run,
    pub task: TaskIndex,
    pub fleet: &'a Fleet,
    pub now: Time,
}

/// How little a device is wanted for some work. The least wanted gets it only if no other can.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Reluctance {
    was_outlier: bool,
    host_could_not_start: bool,
    failed_on_host: bool,
    failed_on_device: bool,
    would_prove_nothing: bool,
    /// Two hosts that pass nothing must not fail a case between them.
    has_only_failed: bool,
    /// No audit would find the cases that a listing leaves out.
    would_list_as_volunteer: bool,
    /// The first release misreads some case lists.
    would_list_out_of_date: bool,
}

impl Dispatcher<'_> {
    pub fn offer(&self, device: &DeviceName, profile: &Profile) -> Option<Grant> {
        if !self.run.plan.admits(self.task, profile) {
            return None;
        }
        let mut demands = self.run.tasks[self.task].demands();
        demands.sort_by_key(|demand| self.would_prove_nothing(demand.rerun, device));
        if self.run.tasks[self.task].stopwatch.is_start_dear() {
            self.gather_retries(&mut demands);
        }
        let repeats = |rerun: &Rerun| self.repeats(rerun, profile);
        let mut suitable =
            demands.iter().filter(|demand| self.suits(demand.rerun, device, profile));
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
                (Purpose::Incident(_), _) => batch.into_owned(),
                (_, Some(shard)) => self.replay(shard, &batch),
                (_, None) => self.sizer(rerun, device).pick(&batch, **rerun == FIRST_RUN),
            };
            if !cases.is_empty() || *purpose == Purpose::Incident(LISTING) {
                return Some(Grant {
                    task: self.task,
                    device: device.clone(),
                    profile: profile.clone(),
                    attempt: rerun.attempt,
                    cases: cases.iter().collect(),
                    purpose: *purpose,
                    audit_share: self.audit_share(device, profile),
                    repeats: repeats(rerun),
                });
            }
        }
    }

    /// Puts earlier attempts first, and holds back those that a running shard may still add to, so
    /// that each round of retries takes one start.
    fn gather_retries(&self, demands: &mut Vec<Demand>) {
        let running = self.run.live.values().map(|&shard| &self.run.ledger.shard(shard).grant);
        let earliest = running.filter(|it| it.task == self.task).map(|it| it.attempt).min();
        let is_incident = |demand: &Demand| matches!(demand.purpose, Purpose::Incident(_));
        demands
            .retain(|it| is_incident(it) || earliest.is_none_or(|first| it.rerun.attempt <= first));
        demands.sort_by_key(|demand| (!is_incident(demand), demand.rerun.attempt));
    }

    /// Where a start is dear, the passes that clear a wrong result are made in one process.
    fn repeats(&self, rerun: &Rerun, profile: &Profile) -> u32 {
        let is_possible = self.run.plan.tasks[self.task].can_repeat
            && profile.abilities.contains(&Ability::Repeats);
        let is_dear = self.run.tasks[self.task].stopwatch.is_start_dear();
        if is_possible && is_dear { rerun.passes_wanted.max(1) } else { 1 }
    }

    /// Whether the rules let this device run the work at all.
    pub fn allows(&self, rerun: &Rerun, device: &DeviceName, profile: &Profile) -> bool {
        self.allows_kind(rerun, profile)
            && self.run.plan.lets_run(self.task, device)
            && (rerun.confined_to.is_empty() || rerun.confined_to.contains(device))
    }

    fn allows_kind(&self, rerun: &Rerun, profile: &Profile) -> bool {
        self.run.plan.admits(self.task, profile)
            && rerun.pool.as_ref().is_none_or(|pool| *pool == profile.pool)
            && profile.pool.memory_gib > rerun.above_gib
            && (rerun.auditing.is_none() || rerun.auditing != profile.volunteer)
            && !(rerun.has_hung && profile.drives_display)
    }

    /// The usable devices that may take the work, busy or not.
    pub fn candidates(&self, rerun: &Rerun) -> impl Iterator<Item = &DeviceName> {
        let devices =
            self.groups(rerun).flatten().filter(|device| self.run.plan.lets_run(self.task, device));
        devices.filter(|device| rerun.confined_to.is_empty() || rerun.confined_to.contains(device))
    }

    fn groups(&self, rerun: &Rerun) -> impl Iterator<Item = &BTreeSet<DeviceName>> {
        let is_open = |profile: &Profile| {
            self.allows_kind(rerun, profile) && !self.run.ledger.has_worn_out(&profile.pool)
        };
        self.fleet.usable().filter(move |(profile, _)| is_open(profile)).map(|(_, devices)| devices)
    }

    fn suits(&self, rerun: &Rerun, device: &DeviceName, profile: &Profile) -> bool {
        let own = self.reluctance(rerun, device);
        self.allows(rerun, device, profile)
            && !self.run.ledger.has_worn_out(&profile.pool)
            && (own == Reluctance::default()
                || self.candidates(rerun).all(|other| self.reluctance(rerun, other) >= own))
    }

    fn reluctance(&self, rerun: &Rerun, device: &DeviceName) -> Reluctance {
        let would_list = self.run.tasks[self.task].listing.is_none();
        let lister = would_list.then(|| self.fleet.device(device)).flatten().map(|it| &it.profile);
        Reluctance {
            would_list_as_volunteer: lister.is_some_and(|it| it.volunteer.is_some()),
            would_list_out_of_date: lister.is_some_and(|it| it.abilities.is_empty()),
            was_outlier: self.run.ledger.outliers.contains(device),
            host_could_not_start: self.run.tasks[self.task].shuns(&device.agent, self.now),
            failed_on_host: rerun.failed_on.iter().any(|failed| failed.agent == device.agent),
            failed_on_device: rerun.failed_on.contains(device),
            would_prove_nothing: self.would_prove_nothing(rerun, device),
            has_only_failed: !rerun.failed_on.is_empty() && self.run.ledger.has_only_failed(device),
        }
    }

    /// Once faults move in a pool, another one counts only on a device that has just passed cases.
    /// A hang gets only two devices, so it cannot wait to see whether any will move.
    fn would_prove_nothing(&self, rerun: &Rerun, device: &DeviceName) -> bool {
        let ledger = &self.run.ledger;
        let may_matter = |pool| rerun.has_hung || ledger.health(pool).moved > 0;
        rerun.pool.as_ref().is_some_and(may_matter) && !ledger.is_steady(device)
    }

    fn sizer(&self, rerun: &Rerun, device: &DeviceName) -> Sizer<'_> {
        let task = &self.run.tasks[self.task];
        let forecast = task.listing.as_ref().and_then(|listed| listed.forecast.as_ref());
        let pace = task.stopwatch.pace(device, forecast);
        let is_faster = |other: &DeviceName| {
            task.stopwatch.pace(other, forecast) * SLOW_PACE <= pace
                && self.reluctance(rerun, other) <= self.reluctance(rerun, device)
        };
        Sizer {
            stopwatch: &task.stopwatch,
            forecast,
            crew: self.groups(rerun).map(|devices| devices.len()).sum(),
            out: &task.cases.out,
            pace,
            may_decline: pace >= SLOW_PACE && self.candidates(rerun).any(is_faster),
        }
    }

    fn audit_share(&self, device: &DeviceName, profile: &Profile) -> f64 {
        let host = self.fleet.host(&device.agent).filter(|_| profile.volunteer.is_some());
        host.map_or(0.0, |host| audit::share(host.agreements))
    }

    /// What ran in the shard, as far as the last of these cases.
    fn replay(&self, shard: ShardNumber, suspects: &RoaringBitmap) -> RoaringBitmap {
        let cases = self.run.ledger.shard(shard).grant.cases.iter();
        cases.take_while(|&case| Some(case) <= suspects.max()).collect()
    }
}

impl Run {
    /// A shard as its agent is told of it.
    pub(super) fn lease_of(&self, number: ShardNumber) -> Lease {
        let grant = &self.ledger.shard(number).grant;
        let task = &self.tasks[grant.task];
        let work =
            match task.listing.as_ref().filter(|_| grant.purpose != Purpose::Incident(LISTING)) {
                None => Work::List,
                Some(listed) => {
                    // A retry gets the full deadline, so that an early stop alone never fails a case.
                    let forecast = listed.forecast.as_ref().filter(|_| grant.attempt == 1);
                    let pace = task.stopwatch.pace(&grant.device, forecast).max(1.0);
                    let usual_ms = forecast.iter().flat_map(|forecast| {
                        grant.cases.iter().map(|case| {
                            forecast
                                .usual(case)
                                .map_or(0, |usual| (usual * pace * 1e3).ceil() as u32)
                        })
                    });
                    Work::Run {
                        listing: listed.digest,
                        cases: grant.cases.clone(),
                        usual_ms: usual_ms.collect(),
                    }
                }
            };
        let known = self.plan.known_listing(grant.task, &grant.profile.pool);
        let known_listing =
            known.filter(|_| grant.attempt == 1 && task.listing.is_none()).map(|it| it.digest);
        Lease {
            id: LeaseId { run: self.id.clone(), number },
            job: self.plan.job,
            choice: self.plan.tasks[grant.task].choice.clone(),
            build: self.plan.target_of(grant.task).build.clone(),
            attempt: grant.attempt,
            work,
            job_signature: self.plan.signature.clone(),
            build_signature: self.plan.target_of(grant.task).build_signature.clone(),
            repeats: grant.repeats,
            start_seconds: task.stopwatch.start_seconds().map(|seconds| seconds as f32),
            known_listing,
        }
    }
}
