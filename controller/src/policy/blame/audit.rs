//! Checks volunteers' results by repeating some of them on machines that are not theirs.

use gfxfarm_jobs::id::AgentName;
use gfxfarm_jobs::report::Status;
use gfxfarm_jobs::result::CaseIndex;

use super::evidence::{Evidence, OutcomeClass};
use super::state::{CaseState, FIRST_RUN, Rerun, rerun};

/// The share is a half after this many agreements.
const AGREEMENTS_TO_HALVE: f64 = 100.0;
const LEAST_SHARE: f64 = 0.02;
/// A case that fails half the time fails this often in a row once in a thousand.
const FAILURES_TO_REFUTE: usize = 10;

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

/// Keeps a case open until an independent machine has repeated what a volunteer reported.
pub fn review(attempts: &[Evidence], state: CaseState, is_waived: bool) -> CaseState {
    if let Some(Dispute { claim, failures }) = dispute(attempts) {
        return match failures.len() < FAILURES_TO_REFUTE && !is_waived {
            true => CaseState::open(Rerun {
                auditing: claim.volunteer.map(String::from),
                ..rerun(attempts, Some(claim.pool))
            }),
            false => {
                let reason = format!(
                    "{} (passed only on {}, a volunteer's)",
                    failures[0].reason, claim.device
                );
                CaseState::Settled(Status::Failed, Some(reason))
            }
        };
    }
    match (unanswered(attempts).filter(|_| !is_waived), &state) {
        (Some(owner), CaseState::Settled(Status::Passed | Status::Skipped | Status::Flaky, _)) => {
            let earlier = rerun(attempts, None);
            CaseState::open(Rerun {
                auditing: Some(owner.to_owned()),
                attempt: FIRST_RUN.attempt,
                ..earlier
            })
        }
        _ => state,
    }
}

/// A volunteer's pass of a case that every independent attempt in the pool has failed.
struct Dispute<'a, 'b> {
    claim: &'b Evidence<'a>,
    failures: Vec<&'b Evidence<'a>>,
}

fn dispute<'a, 'b>(attempts: &'b [Evidence<'a>]) -> Option<Dispute<'a, 'b>> {
    attempts.iter().filter(|attempt| attempt.volunteer.is_some() && attempt.is_pass()).find_map(
        |claim| {
            let is_independent = |it: &&Evidence| {
                it.counts() && it.pool == claim.pool && it.volunteer != claim.volunteer
            };
            let failures = Vec::from_iter(attempts.iter().filter(is_independent));
            // GPU faults come and go with the machine, so they show nothing against another.
            let is_disputed = !failures.is_empty()
                && failures
                    .iter()
                    .all(|it| matches!(it.class, OutcomeClass::Wrong | OutcomeClass::Crash));
            is_disputed.then_some(Dispute { claim, failures })
        },
    )
}

/// The owner whose result was drawn for an audit that has not happened.
pub fn unanswered<'a>(attempts: &[Evidence<'a>]) -> Option<&'a str> {
    let owner = attempts.iter().find(|attempt| attempt.audited && attempt.counts())?.volunteer;
    owner.filter(|_| attempts.iter().all(|attempt| attempt.volunteer == owner || !attempt.counts()))
}

/// What an audit of one case has shown about the volunteer's agent that ran it first.
pub enum Finding<'a> {
    Agreed(&'a AgentName),
    /// It passed a case that fails every time elsewhere.
    Refuted(&'a AgentName),
}

pub fn finding<'a>(attempts: &[Evidence<'a>]) -> Option<Finding<'a>> {
    if let Some(Dispute { claim, failures }) = dispute(attempts) {
        let is_proven = failures.len() >= FAILURES_TO_REFUTE && failures.iter().any(|it| it.steady);
        return is_proven.then_some(Finding::Refuted(&claim.device.agent));
    }
    let [claim, check] = attempts else { return None };
    (claim.audited && claim.class == check.class).then_some(Finding::Agreed(&claim.device.agent))
}
