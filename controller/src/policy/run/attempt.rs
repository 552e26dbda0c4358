//! The attempts at one case or suite check, and the evidence that they make.

use gfxfarm_jobs::report::Status;
use gfxfarm_jobs::result::Outcome;

use super::shard::Shard;
use crate::policy::blame::{CaseState, Evidence, FIRST_RUN, OutcomeClass, Weight};
use crate::policy::journal::{Execution, Purpose};
use crate::policy::model::{ShardNumber, Subject};

#[derive(Clone, Debug)]
pub struct Attempt {
    pub shard: ShardNumber,
    pub execution: Execution,
    /// The device had just passed other cases.
    pub steady: bool,
    /// Drawn to be repeated on an independent machine.
    pub audited: bool,
    /// From the run that this one retries.
    pub inherited: bool,
}

/// Attempts, and what they have been judged to show.
pub struct Record {
    attempts: Vec<Attempt>,
    state: CaseState,
    /// Settled in the run that this one retries, and not judged again.
    is_kept: bool,
}

impl Default for Record {
    fn default() -> Self {
        Record { attempts: Vec::new(), state: CaseState::open(FIRST_RUN.clone()), is_kept: false }
    }
}

impl Record {
    pub fn attempts(&self) -> &[Attempt] {
        &self.attempts
    }

    pub fn state(&self) -> &CaseState {
        &self.state
    }

    pub fn is_kept(&self) -> bool {
        self.is_kept
    }

    /// A result that arrives late replaces the controller's guess that it was lost.
    pub fn add(&mut self, mut attempt: Attempt) {
        self.attempts.retain(|earlier| earlier.shard != attempt.shard);
        if let Some(earlier) = self.attempts.last() {
            attempt.execution.share_details_with(&earlier.execution);
        }
        self.attempts.push(attempt);
        self.is_kept = false;
    }

    /// Gives the state that it had.
    pub fn replace_state(&mut self, state: CaseState) -> CaseState {
        std::mem::replace(&mut self.state, state)
    }

    /// For a retry, which takes the result over as it was frozen.
    pub fn keep(&mut self, status: Status, reason: Option<&str>) {
        let own_reason = match self.attempts.as_slice() {
            [only] => only.execution.reason(),
            _ => None,
        };
        self.state = CaseState::Settled(status, reason.or(own_reason).map(String::from));
        self.is_kept = true;
    }

    pub fn stop_keeping(&mut self) {
        self.is_kept = false;
    }

    /// For a retry, which runs it again.
    pub fn inherit(&mut self) {
        self.is_kept = false;
        self.attempts.iter_mut().for_each(|attempt| attempt.inherited = true);
    }
}

/// One item for each attempt. `shards` are all of the run's.
pub fn evidence<'a>(
    shards: &'a [Shard],
    subject: Subject,
    attempts: &'a [Attempt],
) -> Vec<Evidence<'a>> {
    let (mut was_lost, mut was_stopped_early) = (false, false);
    let mut all = Vec::with_capacity(attempts.len());
    for attempt in attempts {
        let (shard, execution) = (&shards[attempt.shard as usize], &attempt.execution);
        let grant = shard.grant();
        // A host may vanish once by chance. A second time, the case is taken to have caused it.
        let is_lost = execution.outcome() == Outcome::Lost && !attempt.inherited;
        let class =
            if is_lost && was_lost { OutcomeClass::Fault } else { OutcomeClass::of(execution) };
        was_lost |= is_lost;
        let weight = match shard.suspension().or(shard.excuse().filter(|_| class.is_failure())) {
            Some(reason) => Weight::Excused(reason),
            None if attempt.inherited => Weight::Inherited,
            None if execution.stopped_early() && !was_stopped_early => Weight::Early,
            None => Weight::Counts,
        };
        was_stopped_early |= weight == Weight::Early;
        all.push(Evidence {
            shard: attempt.shard,
            device: &grant.device,
            pool: &grant.profile.pool,
            volunteer: grant.profile.volunteer.as_deref(),
            audited: attempt.audited,
            class,
            weight,
            reason: execution.reason().unwrap_or("no reason was given"),
            steady: attempt.steady,
            broke: !attempt.inherited && shard.was_broken_by(subject),
            repeats: grant.repeats.max(1),
            replayed: grant.purpose == Purpose::Replay,
            preceded: matches!(subject, Subject::Case(case) if grant.cases.iter().next() != Some(case)),
        });
    }
    all
}
