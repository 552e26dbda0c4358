//! The state of a suite check: a listing, or a failure with no case in flight that is tried again.

use gfxfarm_jobs::report::Status;
use gfxfarm_jobs::result::CaseIndex;
use gfxfarm_jobs::selection::Selection;

use super::attempt::{Attempt, Record, Settled};
use super::cases::MAX_GIVE_BACKS;
use super::shard::Shard;
use crate::policy::blame::{CaseState, Rerun};
use crate::policy::journal::Kept;
use crate::policy::model::ShardNumber;

#[derive(Default)]
pub struct Check {
    /// What to run to see the failure again. Empty for the listing.
    cases: Selection,
    /// The case that was to come first, if the program failed while starting.
    blocked_case: Option<CaseIndex>,
    record: Record,
    is_leased: bool,
    /// How often in a row its lease has ended with no result, and why the last did.
    give_backs: u8,
    give_back_reason: String,
}

impl Check {
    /// Any case that had run may have caused the failure, and so may the set-up of the next.
    pub(super) fn of_failure_in(shard: &Shard) -> Check {
        let answered = shard.answered();
        let next = shard.grant().cases.iter().find(|&case| !answered.contains(case));
        Check {
            cases: answered.iter().chain(next).collect(),
            blocked_case: next.filter(|_| answered.is_empty()),
            ..Check::default()
        }
    }

    pub fn attempts(&self) -> &[Attempt] {
        self.record.attempts()
    }

    pub fn has_failure(&self) -> bool {
        self.attempts().iter().any(|attempt| attempt.execution.outcome().is_failure())
    }

    pub fn settled(&self) -> Option<Settled<'_>> {
        self.record.settled().or_else(|| {
            let why = format!("given back {MAX_GIVE_BACKS} times: {}", self.give_back_reason);
            (self.give_backs >= MAX_GIVE_BACKS).then(|| Settled::plain(Status::NotRun, Some(why)))
        })
    }

    /// Why its last lease did not pass.
    pub(super) fn cause(&self) -> Option<&str> {
        match self.give_backs {
            0 => self.attempts().last()?.execution.reason()?.lines().next(),
            _ => Some(&self.give_back_reason),
        }
    }

    pub(super) fn status(&self) -> Option<Status> {
        let given_up = (self.give_backs >= MAX_GIVE_BACKS).then_some(Status::NotRun);
        self.record.state().status().or(given_up)
    }

    /// Whether it has ended without passing.
    pub(super) fn is_exhausted(&self) -> bool {
        self.status() >= Some(Status::NotRun)
    }

    pub(super) fn next_attempt(&self) -> Option<&Rerun> {
        match self.record.state() {
            CaseState::Open(rerun) if self.give_backs < MAX_GIVE_BACKS => Some(rerun),
            _ => None,
        }
    }

    pub(super) fn cases(&self) -> &Selection {
        &self.cases
    }

    pub(super) fn blocked_case(&self) -> Option<CaseIndex> {
        self.blocked_case
    }

    pub(super) fn is_leased(&self) -> bool {
        self.is_leased
    }

    pub(super) fn is_kept(&self) -> bool {
        self.record.is_kept()
    }

    pub(super) fn lease(&mut self) {
        self.is_leased = true;
    }

    /// With no reason, the shard was stopped on purpose.
    pub(super) fn end_lease(&mut self, shard: ShardNumber, reason: Option<&str>) {
        self.is_leased = false;
        if let Some(reason) = reason {
            let has_result = self.attempts().iter().any(|attempt| attempt.shard == shard);
            self.give_backs = if has_result { 0 } else { self.give_backs.saturating_add(1) };
            self.give_back_reason = reason.to_owned();
        }
    }

    pub(super) fn add_attempt(&mut self, attempt: Attempt) {
        self.record.add(attempt);
    }

    pub(super) fn set_state(&mut self, state: CaseState) {
        self.record.replace_state(state);
    }

    /// Starts a retry, with the frozen result if that is kept.
    pub(super) fn reopen(&mut self, kept: Option<&Kept>) {
        self.give_backs = 0;
        self.is_leased = false;
        match kept {
            Some(kept) => self.record.keep(kept),
            None => self.record.inherit(),
        }
    }
}
