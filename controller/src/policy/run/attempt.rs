//! The attempts at one case or suite check, and the evidence that they make.

use std::borrow::Cow;

use gfxfarm_jobs::report::{Blame, Status};
use gfxfarm_jobs::result::{CaseIndex, Outcome};

use super::shard::Shard;
use crate::policy::blame::{
    CaseState, Evidence, FIRST_RUN, Fate, OutcomeClass, Place, Reason, Weight,
};
use crate::policy::journal::{Execution, Kept};
use crate::policy::model::{ShardNumber, Subject};

#[derive(Clone, Debug)]
pub struct Attempt {
    pub shard: ShardNumber,
    pub execution: Execution,
    /// Drawn to be repeated on an independent machine.
    pub audited: bool,
    /// From the run that this one retries.
    pub inherited: bool,
}

/// A status, with all that is said of it.
pub struct Settled<'a> {
    pub status: Status,
    pub reason: Option<Cow<'a, str>>,
    pub blame: Option<&'a Blame>,
    /// The case whose name belongs in `reason` and `blame`.
    pub culprit: Option<CaseIndex>,
}

impl<'a> Settled<'a> {
    pub fn plain(status: Status, reason: Option<impl Into<Cow<'a, str>>>) -> Settled<'a> {
        Settled { status, reason: reason.map(Into::into), blame: None, culprit: None }
    }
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

    pub fn settled(&self) -> Option<Settled<'_>> {
        let CaseState::Settled(ruling) = &self.state else { return None };
        let reason = match &ruling.reason {
            Reason::Stated(reason) => reason.as_deref().map(Cow::from),
            Reason::Attempt(index) => {
                let own = self.attempts[*index].execution.reason().unwrap_or("no reason was given");
                let explained = |it: &Blame| format!("{own} ({})", it.experiment).into();
                Some(ruling.blame.as_ref().map_or(own.into(), explained))
            }
        };
        let (status, blame) = (ruling.status, ruling.blame.as_ref());
        Some(Settled { status, reason, blame, culprit: ruling.culprit })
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
    pub fn keep(&mut self, kept: &Kept) {
        let own_reason = match self.attempts.as_slice() {
            [only] => only.execution.reason(),
            _ => None,
        };
        let reason = Reason::Stated(kept.reason.as_deref().or(own_reason).map(Box::from));
        self.state = CaseState::settled(kept.status, reason, kept.blame.clone());
        self.is_kept = true;
    }

    pub fn draw_for_audit(&mut self, shard: ShardNumber) {
        self.attempts.iter_mut().filter(|it| it.shard == shard).for_each(|it| it.audited = true);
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

/// One item for each attempt, not yet weighed against the others. `shards` are all of the run's.
pub fn evidence<'a>(
    shards: &'a [Shard],
    subject: Subject,
    attempts: &'a [Attempt],
    fate_of: impl Fn(ShardNumber, CaseIndex) -> Fate,
) -> Vec<Evidence<'a>> {
    let mut was_lost = false;
    let mut all = Vec::with_capacity(attempts.len());
    for attempt in attempts {
        let (shard, execution) = (&shards[attempt.shard as usize], &attempt.execution);
        let grant = shard.grant();
        // A host may vanish once by chance. A second time, the case is taken to have caused it.
        // A volunteer's that has only gone silent may be asleep.
        let may_sleep = grant.profile.volunteer.is_some() && shard.close().is_none();
        let is_lost = execution.outcome() == Outcome::Lost && !attempt.inherited && !may_sleep;
        let class =
            if is_lost && was_lost { OutcomeClass::Fault } else { OutcomeClass::of(execution) };
        was_lost |= is_lost;
        let why_fruitless = match class {
            OutcomeClass::Pass => shard.lost_outputs(),
            OutcomeClass::Unfinished => execution.why_unsupported(),
            _ => None,
        };
        let weight = match shard.suspension().or(shard.excuse().filter(|_| class.is_failure())) {
            Some(reason) => Weight::Excused(reason),
            None if attempt.inherited => Weight::Inherited,
            None if why_fruitless.is_some() => Weight::Fruitless(why_fruitless.unwrap_or_default()),
            // Later attempts have the full deadline, whatever their agent says.
            None if execution.stopped_early() && grant.attempt == 1 => Weight::Early,
            None => Weight::Counts,
        };
        let place = match subject {
            Subject::Case(case) if class.is_failure() => {
                shard.processes().place(case, |culprit| fate_of(attempt.shard, culprit))
            }
            _ => Place::Sound,
        };
        all.push(Evidence {
            shard: attempt.shard,
            device: &grant.device,
            pool: &grant.profile.pool,
            volunteer: grant.profile.volunteer.as_deref(),
            audited: attempt.audited,
            class,
            weight,
            place,
            seconds: execution.seconds(),
            versions: shard.close().map(|close| &close.versions).filter(|it| !it.is_empty()),
            is_experiment: grant.purpose.is_experiment(),
            broke: !attempt.inherited && shard.was_broken_by(subject),
            repeats: grant.repeats.max(1),
        });
    }
    all
}
