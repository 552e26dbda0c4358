//! One task's experiments: which launches to repeat, what that has shown, and what it has cost.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::report::Status;
use gfxfarm_jobs::result::{CaseIndex, Outcome};
use roaring::RoaringBitmap;

use super::cases::Cases;
use super::devices::Devices;
use super::shard::Shard;
use crate::policy::blame::repeat::{self, Failures, Finding, Launch, Repeat, SEVERAL, Side};
use crate::policy::blame::{Budget, Evidence, FIRST_RUN, Fate, Place, Rerun, Weight};
use crate::policy::journal::{Grant, Purpose};
use crate::policy::model::ShardNumber;

/// So many cleared failures call for a repeat. For a device, each that finds nothing raises it.
const CLEARED_TO_REPEAT: u64 = 2;
const RAISED_BY: u64 = 4;
/// A device is let be after so many repeats or launches that told nothing.
const MAX_UNCLEAR: u32 = 3;
/// A long launch is repeated only this far beyond its first cleared failure.
const CASES_AFTER_FAILURE: usize = 30;

pub struct Experiments {
    suspects: BTreeMap<DeviceName, Suspect>,
    /// The order-dependent cases, each with the launch that showed it.
    in_order: BTreeMap<CaseIndex, ShardNumber>,
    spoilers: BTreeMap<ShardNumber, CaseIndex>,
    spent: Budget,
    /// No device would take an experiment on single cases.
    has_given_up_on_cases: bool,
}

/// A device with cleared failures: their cases have since passed, and no failed case explains them.
#[derive(Default)]
struct Suspect {
    cleared: BTreeMap<ShardNumber, RoaringBitmap>,
    cleared_elsewhere: RoaringBitmap,
    repeated: BTreeSet<ShardNumber>,
    open: Option<(ShardNumber, Repeat)>,
    next: Option<NextLaunch>,
    is_leased: bool,
    clean: u32,
    unclear: u32,
    /// What shows that it is bad.
    proof: Option<String>,
}

pub struct NextLaunch {
    pub of: ShardNumber,
    pub rerun: Rerun,
    pub cases: RoaringBitmap,
}

/// What choosing an experiment needs from its task and run.
pub struct Circumstances<'a> {
    pub cases: &'a Cases,
    pub shards: &'a [Shard],
    pub devices: &'a Devices,
    pub are_starts_cheap: bool,
    pub shares_process: bool,
    pub retry_whole_shard: bool,
}

impl Default for Experiments {
    fn default() -> Self {
        Experiments {
            suspects: BTreeMap::new(),
            in_order: BTreeMap::new(),
            spoilers: BTreeMap::new(),
            spent: Budget::NOTHING,
            has_given_up_on_cases: false,
        }
    }
}

impl Experiments {
    pub fn spent(&self) -> Budget {
        self.spent
    }

    pub fn next_launches(&self) -> impl Iterator<Item = &NextLaunch> {
        self.suspects.values().filter_map(|suspect| suspect.next.as_ref())
    }

    pub fn bad_devices(&self) -> impl Iterator<Item = (&DeviceName, &str)> {
        self.suspects.iter().filter_map(|(name, suspect)| Some((name, suspect.proof.as_deref()?)))
    }

    /// See [`Rules::fails_in_order`](crate::policy::blame::Rules::fails_in_order).
    pub fn fails_in_order(&self, case: CaseIndex) -> Option<Option<CaseIndex>> {
        self.in_order.get(&case).map(|launch| self.spoilers.get(launch).copied())
    }

    /// Single cases may have half of the budget, so that a device can still be tried.
    pub fn allows_single_cases(&self, budget: Budget) -> bool {
        !self.has_given_up_on_cases && 2 * self.spent.launches < budget.launches
    }

    /// Takes all of the case's attempts, whenever it is judged.
    pub fn note_case(&mut self, case: CaseIndex, attempts: &[Evidence], status: Option<Status>) {
        for failure in attempts.iter().filter(|it| it.class.is_failure() && !it.is_experiment) {
            let passes = || attempts.iter().filter(|it| it.is_pass() && it.pool == failure.pool);
            let is_cleared = status != Some(Status::Failed)
                && matches!(failure.weight, Weight::Counts | Weight::Early | Weight::Overruled)
                && !matches!(failure.place, Place::Victim { fate: Fate::Undecided, .. })
                && passes().next().is_some();
            if is_cleared {
                let suspect = self.suspects.entry(failure.device.clone()).or_default();
                suspect.cleared.entry(failure.shard).or_default().insert(case);
                if passes().any(|pass| pass.device != failure.device) {
                    suspect.cleared_elsewhere.insert(case);
                }
            } else if let Some(suspect) = self.suspects.get_mut(failure.device) {
                suspect.cleared_elsewhere.remove(case);
                suspect.cleared.entry(failure.shard).and_modify(|cases| _ = cases.remove(case));
            }
        }
    }

    pub fn start_shard(&mut self, grant: &Grant, cases: &Cases, shards: &[Shard]) {
        self.spent.launches += u32::from(grant.purpose.is_experiment());
        let Purpose::Repeat(of) = grant.purpose else { return };
        let original = &shards[of as usize];
        let device = &original.grant().device;
        let suspect = self.suspects.entry(device.clone()).or_default();
        suspect.is_leased = true;
        suspect.next = None;
        suspect.open.get_or_insert_with(|| {
            let all = grant.cases.iter().collect();
            (of, Repeat::new(device.clone(), all, failures_in(original, cases)))
        });
    }

    /// Gives the cases that must be judged again.
    pub fn end_shard(&mut self, shard: &Shard, cases: &Cases, shards: &[Shard]) -> RoaringBitmap {
        let grant = shard.grant();
        let (is_in_lab, told_nothing) = (grant.profile.volunteer.is_none(), !shard.has_result());
        self.spent.hangs += u32::from(grant.purpose.is_experiment() && shard.has_hang());
        self.has_given_up_on_cases |= grant.purpose == Purpose::Isolate && told_nothing;
        let Purpose::Repeat(of) = grant.purpose else { return RoaringBitmap::new() };
        let original = &shards[of as usize];
        let suspect = self.suspects.entry(original.grant().device.clone()).or_default();
        suspect.is_leased = false;
        if shard.has_hang() && !is_in_lab {
            suspect.give_up();
        }
        suspect.unclear += u32::from(told_nothing);
        let open = suspect.open.as_mut().filter(|_| !told_nothing);
        let failures = failures_in(shard, cases);
        let victims = failures.keys().filter(|&&it| shard.processes().is_victim(it)).collect();
        let (device, answered) = (&grant.device, shard.answered());
        let launch = Launch { device, is_in_lab, answered, failures, victims };
        let finding = open.and_then(|(_, repeat)| repeat.note(launch));
        suspect.open.take_if(|(_, repeat)| repeat.next_launch().is_none());
        match finding {
            None => {}
            Some(Finding::Nothing) => {
                suspect.repeated.insert(of);
                suspect.clean += 1;
            }
            Some(Finding::Unclear) => suspect.unclear += 1,
            Some(Finding::BadDevice { failed, cases, peer }) => {
                suspect.give_up();
                suspect.proof = Some(format!(
                    "of {cases} cases that were repeated, {failed} failed there and none on {peer}"
                ));
            }
            Some(Finding::InOrder(both)) => {
                suspect.repeated.insert(of);
                let processes = original.processes();
                let culprits = both.iter().filter(|&case| processes.is_culprit(case));
                let victims: RoaringBitmap =
                    culprits.flat_map(|it| processes.victims_of(it)).collect();
                let all = victims | both;
                self.in_order.extend(all.iter().map(|case| (case, of)));
                return all;
            }
            Some(Finding::Spoiler(spoiler)) => {
                self.spoilers.insert(of, spoiler);
                let its = self.in_order.iter().filter(|(_, launch)| **launch == of);
                return its.map(|(&case, _)| case).collect();
            }
        }
        RoaringBitmap::new()
    }

    /// Works out each suspect's next launch.
    pub fn plan(&mut self, budget: Budget, now: &Circumstances) {
        let is_affordable =
            self.spent.launches < budget.launches && self.spent.hangs < budget.hangs;
        for (device, suspect) in self.suspects.iter_mut().filter(|(_, it)| !it.is_leased) {
            let may_go_on = is_affordable && suspect.unclear < MAX_UNCLEAR;
            suspect.next = may_go_on.then(|| suspect.next_launch(device, now)).flatten();
        }
    }

    /// For the queued experiments, which no device will come for.
    pub fn waive(&mut self, has_single_cases: bool) {
        self.has_given_up_on_cases |= has_single_cases;
        self.suspects.values_mut().filter(|it| it.next.is_some()).for_each(Suspect::give_up);
    }
}

impl Suspect {
    fn give_up(&mut self) {
        self.unclear = MAX_UNCLEAR;
        self.open = None;
    }

    fn next_launch(&mut self, device: &DeviceName, now: &Circumstances) -> Option<NextLaunch> {
        self.cleared.retain(|_, cases| !cases.is_empty());
        self.open.take_if(|(_, repeat)| match repeat.is_narrowing() {
            true => !now.are_starts_cheap,
            // Failing again may have made a case `failed`, and only the peer can say why.
            false => self.cleared.is_empty() && !repeat.has_reproduced(),
        });
        let (of, side, cases) = match &self.open {
            Some((of, repeat)) => repeat.next_launch().map(|(side, cases)| (*of, side, cases))?,
            None => {
                let of = self.launch_to_repeat(device, now)?;
                let planned = self.next.take().filter(|next| next.of == of).map(|next| next.cases);
                (of, Side::Suspect, planned.or_else(|| self.cases_to_repeat(of, now))?)
            }
        };
        let profile = &now.shards[of as usize].grant().profile;
        let (itself, none) = (BTreeSet::from([device.clone()]), BTreeSet::new());
        let (confined_to, failed_on) =
            if side == Side::Peer { (none, itself) } else { (itself, none) };
        let rerun = Rerun {
            attempt: 2,
            is_experiment: true,
            pool: Some(profile.pool.clone()),
            lab_only: profile.volunteer.is_none(),
            has_hung: cases.iter().any(|case| hung_on(case, now).next().is_some()),
            confined_to,
            failed_on,
            ..FIRST_RUN.clone()
        };
        Some(NextLaunch { of, rerun, cases })
    }

    /// The one with the most cleared failures, if it or the device has had several.
    fn launch_to_repeat(&self, device: &DeviceName, now: &Circumstances) -> Option<ShardNumber> {
        let raised = RAISED_BY.saturating_pow(self.clean).saturating_mul(CLEARED_TO_REPEAT);
        let (failed, passed) = (self.cleared_elsewhere.len(), now.devices.passes(device));
        let is_often = repeat::could_show_a_bad_device(failed, passed, now.cases.len());
        let is_device_due =
            failed >= raised && (is_often || failed >= CLEARED_TO_REPEAT * RAISED_BY);
        let is_launch_due = |shard: &Shard, cleared: &RoaringBitmap| {
            let victims = || cleared.iter().filter(|&case| shard.processes().is_victim(case));
            let is_several = match now.are_starts_cheap {
                true => now.shares_process && cleared.len() >= CLEARED_TO_REPEAT,
                false => victims().nth(SEVERAL - 1).is_some(),
            };
            (is_several || now.retry_whole_shard) && shard.answered().min() < cleared.max()
        };
        let launches = self.cleared.iter().filter(|(number, _)| !self.repeated.contains(number));
        let launches = launches.map(|(&number, cleared)| (&now.shards[number as usize], cleared));
        let due = launches.filter(|&(shard, cleared)| {
            shard.ended().is_some() && (is_device_due || is_launch_due(shard, cleared))
        });
        let best = due.max_by_key(|(shard, it)| (it.len(), Reverse(shard.answered().len())));
        best.map(|(shard, _)| shard.grant().shard)
    }

    /// The launch less what has only ever failed, made up with the device's other cleared failures
    /// and then with passed cases. `None` while there are too few, and more will come.
    fn cases_to_repeat(&self, of: ShardNumber, now: &Circumstances) -> Option<RoaringBitmap> {
        let (shard, first) = (&now.shards[of as usize], self.cleared.get(&of)?.min()?);
        let Grant { device, profile, .. } = shard.grant();
        let passes = now.devices.passes(device);
        let wanted = repeat::cases_wanted(
            self.cleared.values().map(|it| it.len()).sum(),
            passes,
            now.cases.len(),
        );
        let has_more_to_come = !now.cases.fresh().is_empty() || !now.cases.leased().is_empty();
        if now.cases.counts().passed < wanted && has_more_to_come {
            return None;
        }
        let may_hang = profile.volunteer.is_none() && !profile.drives_display;
        let is_fit = |&case: &CaseIndex| {
            let mut outcomes = now.cases.attempts(case).iter().map(|it| it.execution.outcome());
            now.cases.status(case) != Some(Status::Failed)
                && outcomes.any(|it| matches!(it, Outcome::Passed | Outcome::Skipped))
                && hung_on(case, now).all(|hung| may_hang && hung == device)
        };
        let mut cases: RoaringBitmap = shard.answered().range(..first).filter(is_fit).collect();
        cases.extend(shard.answered().range(first..).filter(is_fit).take(CASES_AFTER_FAILURE));
        let others = self.cleared_elsewhere.iter().filter(is_fit);
        let passed = now.cases.passed_from(first).chain(now.cases.passed_from(0));
        for case in others.chain(passed) {
            if cases.len() >= wanted {
                break;
            }
            cases.insert(case);
        }
        (!cases.is_empty()).then_some(cases)
    }
}

fn hung_on<'a>(case: CaseIndex, now: &Circumstances<'a>) -> impl Iterator<Item = &'a DeviceName> {
    let (hangs, shards) =
        (now.cases.attempts(case).iter().filter(|it| it.execution.is_hang()), now.shards);
    hangs.map(move |hang| &shards[hang.shard as usize].grant().device)
}

fn failures_in(shard: &Shard, cases: &Cases) -> Failures {
    let way = |case| {
        let attempt = cases.attempts(case).iter().find(|it| it.shard == shard.grant().shard)?;
        Some((case, (attempt.execution.outcome(), attempt.execution.fault())))
    };
    shard.failed().iter().filter_map(way).collect()
}
