//! Checks volunteers' results by repeating some of them on machines that are not theirs.

use gfxfarm_jobs::id::{AgentName, DeviceName};
use gfxfarm_jobs::report::Status;
use gfxfarm_jobs::result::CaseIndex;

use super::evidence::{Evidence, OutcomeClass, Weight, sole_volunteer};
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
    let Some(status) = state.status().filter(|_| !is_waived) else { return state };
    let (claim, pool, attempt) = match dispute(attempts) {
        Some((claim, failures)) if failures.len() < FAILURES_TO_REFUTE => {
            (claim.volunteer, Some(claim.pool), None)
        }
        None if status < Status::NotRun => (unanswered(attempts), None, Some(FIRST_RUN.attempt)),
        _ => return state,
    };
    let Some(owner) = claim else { return state };
    let next = rerun(attempts, pool);
    let attempt = attempt.unwrap_or(next.attempt);
    CaseState::open(Rerun { auditing: Some(owner.to_owned()), attempt, ..next })
}

/// A volunteer's pass of a case that the lab has only ever failed, and those failures.
fn dispute<'a, 'b>(
    attempts: &'b [Evidence<'a>],
) -> Option<(&'b Evidence<'a>, Vec<&'b Evidence<'a>>)> {
    let claim = claim(attempts)?;
    let in_lab = |it: &&Evidence| it.counts() && it.pool == claim.pool && it.volunteer.is_none();
    let failures = Vec::from_iter(attempts.iter().filter(in_lab));
    // GPU faults come and go with the machine, so they show nothing against another.
    let tells = |it: &&Evidence| {
        matches!(it.class, OutcomeClass::Wrong | OutcomeClass::Crash) && !it.is_victim()
    };
    (!failures.is_empty() && failures.iter().all(tells)).then_some((claim, failures))
}

/// The volunteer's agent that passed a case which the lab has failed.
pub fn contradicted<'a>(attempts: &[Evidence<'a>], state: &CaseState) -> Option<&'a AgentName> {
    let claim = claim(attempts).filter(|_| state.status() == Some(Status::Failed))?;
    Some(&claim.device.agent)
}

fn claim<'a, 'b>(attempts: &'b [Evidence<'a>]) -> Option<&'b Evidence<'a>> {
    attempts.iter().find(|it| it.class == OutcomeClass::Pass && it.weight == Weight::Overruled)
}

/// The owner whose result was drawn for an audit that has not happened.
fn unanswered<'a>(attempts: &[Evidence<'a>]) -> Option<&'a str> {
    let is_drawn = attempts.iter().any(|attempt| attempt.audited && attempt.counts());
    sole_volunteer(attempts.iter().filter(|attempt| attempt.counts())).filter(|_| is_drawn)
}

/// The one volunteer on whom a status rests, although it was to be checked.
pub fn unconfirmed<'a>(attempts: &[Evidence<'a>], status: Status) -> Option<&'a str> {
    let failures = || attempts.iter().filter(|attempt| attempt.is_unexcused_failure());
    match status {
        Status::Failed => sole_volunteer(failures()),
        Status::Flaky => sole_volunteer(attempts.iter().filter(|attempt| attempt.is_pass())),
        _ => unanswered(attempts),
    }
}

/// What an audit of one case has shown about the volunteer's agent that ran it first.
pub enum Finding<'a> {
    Agreed(&'a AgentName),
    /// It passed a case that fails every time elsewhere.
    Refuted(&'a AgentName),
}

/// `works` tells whether a device has passed anything.
pub fn finding<'a>(
    attempts: &[Evidence<'a>],
    works: impl Fn(&DeviceName) -> bool,
) -> Option<Finding<'a>> {
    if let Some((claim, failures)) = dispute(attempts) {
        let is_proven =
            failures.len() >= FAILURES_TO_REFUTE && failures.iter().any(|it| works(it.device));
        return is_proven.then_some(Finding::Refuted(&claim.device.agent));
    }
    let [claim, check] = attempts else { return None };
    (claim.audited && claim.class == check.class).then_some(Finding::Agreed(&claim.device.agent))
}
