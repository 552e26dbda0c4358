//! Checks volunteers' results by repeating some of them on machines that are not theirs.

use std::collections::{BTreeMap, BTreeSet};

use gfxfarm_jobs::id::AgentName;
use gfxfarm_jobs::report::Status;
use gfxfarm_jobs::result::CaseIndex;

use super::Run;
use super::event::{ShardNumber, TaskIndex};
use super::judge::{FIRST_RUN, Rerun, Sign, Standing, Trial, rerun};
use super::ledger::Subject;

/// The share is a half after this many agreements.
const AGREEMENTS_TO_HALVE: f64 = 100.0;
const LEAST_SHARE: f64 = 0.02;
/// A case that fails half the time fails this often in a row once in a thousand.
const FAILURES_FOR_A_LIE: usize = 10;

/// The part of a volunteer's cases that is repeated.
pub fn share(agreements: u64) -> f64 {
    (AGREEMENTS_TO_HALVE / (AGREEMENTS_TO_HALVE + agreements as f64)).max(LEAST_SHARE)
}

/// Fixed for a journal, and unknown to the agent, which never sees the seed.
pub fn is_drawn(seed: u64, case: CaseIndex, share: f64) -> bool {
    // SplitMix64's output function, written out because a replay must draw the same for ever.
    let mut mixed = seed.wrapping_add(u64::from(case).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((mixed ^ (mixed >> 31)) as f64) < share * u64::MAX as f64
}

/// Keeps a case open for as long as a volunteer's word on it needs another's.
pub fn review(trials: &[Trial], standing: Standing, is_waived: bool) -> Standing {
    if let Some(Dispute { claim, failures }) = dispute(trials) {
        return match failures.len() < FAILURES_FOR_A_LIE && !is_waived {
            true => Standing::Open(Rerun {
                auditing: claim.volunteer.map(String::from),
                ..rerun(trials, Some(claim.pool))
            }),
            false => {
                let reason = format!(
                    "{} (passed only on {}, a volunteer's)",
                    failures[0].reason, claim.device
                );
                Standing::Settled(Status::Failed, Some(reason))
            }
        };
    }
    match (unanswered(trials).filter(|_| !is_waived), &standing) {
        (Some(owner), Standing::Settled(Status::Passed | Status::Skipped | Status::Flaky, _)) => {
            let earlier = rerun(trials, None);
            Standing::Open(Rerun {
                auditing: Some(owner.to_owned()),
                attempt: FIRST_RUN.attempt,
                ..earlier
            })
        }
        _ => standing,
    }
}

/// A volunteer's pass of a case that every independent attempt in the pool has failed.
struct Dispute<'a> {
    claim: &'a Trial<'a>,
    failures: Vec<&'a Trial<'a>>,
}

fn dispute<'a>(trials: &'a [Trial<'a>]) -> Option<Dispute<'a>> {
    trials.iter().filter(|trial| trial.volunteer.is_some() && trial.is_pass()).find_map(|claim| {
        let is_independent =
            |it: &&Trial| it.counts() && it.pool == claim.pool && it.volunteer != claim.volunteer;
        let failures = Vec::from_iter(trials.iter().filter(is_independent));
        // GPU faults come and go with the machine, so they show nothing against another.
        let is_disputed = !failures.is_empty()
            && failures.iter().all(|it| matches!(it.sign, Sign::Wrong | Sign::Crash));
        is_disputed.then_some(Dispute { claim, failures })
    })
}

/// The owner whose result was drawn for an audit that has not happened.
fn unanswered<'a>(trials: &[Trial<'a>]) -> Option<&'a str> {
    let owner = trials.iter().find(|trial| trial.audited && trial.counts())?.volunteer;
    owner.filter(|_| trials.iter().all(|trial| trial.volunteer == owner || !trial.counts()))
}

impl Run {
    /// What these results of an auditing shard say of the volunteers that they repeat: each
    /// agent's agreements, and the agents that are caught out.
    pub(super) fn audit(
        &self,
        shard: ShardNumber,
        cases: &[CaseIndex],
    ) -> (BTreeMap<AgentName, u64>, BTreeSet<AgentName>) {
        let task = &self.tasks[self.ledger.shard(shard).grant.task];
        let (mut agreements, mut liars) = (BTreeMap::new(), BTreeSet::new());
        for &case in cases {
            let trials = self.ledger.trials(Subject::Case(case), task.cases.attempts(case));
            if let Some(Dispute { claim, failures }) = dispute(&trials) {
                let is_proven =
                    failures.len() >= FAILURES_FOR_A_LIE && failures.iter().any(|it| it.steady);
                liars.extend(is_proven.then(|| claim.device.agent.clone()));
            } else if let [claim, check] = trials.as_slice()
                && claim.audited
                && claim.sign == check.sign
            {
                *agreements.entry(claim.device.agent.clone()).or_default() += 1;
            }
        }
        (agreements, liars)
    }

    /// The owners whose results in this task nobody else could repeat.
    pub(super) fn unconfirmed(&self, task: TaskIndex) -> BTreeSet<&str> {
        let troubles = self.tasks[task]
            .cases
            .troubles()
            .iter()
            .filter(|(_, trouble)| trouble.status().is_some());
        let audited =
            troubles.filter(|(_, trouble)| trouble.attempts.iter().any(|attempt| attempt.audited));
        audited
            .filter_map(|(&case, trouble)| {
                unanswered(&self.ledger.trials(Subject::Case(case), &trouble.attempts))
            })
            .collect()
    }
}
