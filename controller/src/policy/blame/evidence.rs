//! An attempt, reduced to what the rules ask about it.

use std::collections::BTreeSet;

use gfxfarm_jobs::device::Versions;
use gfxfarm_jobs::fault::Fault;
use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::job::Retry;
use gfxfarm_jobs::result::Outcome;
use gfxfarm_jobs::target::Pool;

use super::process::{Fate, Place};
use crate::policy::journal::Execution;
use crate::policy::model::ShardNumber;

/// A program's clock and the agent's do not start together.
const AS_LONG: f32 = 0.9;

pub struct Evidence<'a> {
    pub shard: ShardNumber,
    pub device: &'a DeviceName,
    pub pool: &'a Pool,
    /// The device's owner, unless it is the lab's.
    pub volunteer: Option<&'a str>,
    /// Drawn to be repeated on an independent machine.
    pub audited: bool,
    pub class: OutcomeClass,
    pub weight: Weight<'a>,
    pub place: Place,
    pub seconds: f32,
    /// Once its shard has closed.
    pub versions: Option<&'a Versions>,
    /// The device failed its probe afterwards.
    pub broke: bool,
    /// It ran to answer a question, and uses up none of the case's attempts.
    pub is_experiment: bool,
    /// How many runs in one process a pass stands for.
    pub repeats: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutcomeClass {
    Pass,
    Skip,
    TooBig,
    /// A failed assertion or verification.
    Wrong,
    /// A failure that says nothing about the device.
    Crash,
    Fault,
    Hang,
    /// Interrupted, or lost for the first time.
    Unfinished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight<'a> {
    Counts,
    /// Stopped before its deadline, which alone never fails a case.
    Early,
    /// From the run that this one retries.
    Inherited,
    /// Set aside for this reason, which lies with its device.
    Excused(&'a str),
    /// It left nothing to go by, for this reason, which may well come again.
    Fruitless(&'a str),
    /// Stopped early, by a case that then took as long and passed.
    Slow,
    /// The victim of a failed case, without which it passed.
    Spoiled,
    /// A volunteer's result, of which the lab has seen the opposite.
    Overruled,
}

impl<'a> Weight<'a> {
    /// Why the attempt does not count, where its outcome does not say.
    pub fn excuse(self) -> Option<&'a str> {
        match self {
            Weight::Counts | Weight::Early | Weight::Inherited => None,
            Weight::Excused(reason) | Weight::Fruitless(reason) => Some(reason),
            Weight::Slow => Some("the case is only slow"),
            Weight::Spoiled => Some("a failed case had spoiled its process"),
            Weight::Overruled => Some("it is a volunteer's, and the lab saw otherwise"),
        }
    }
}

impl OutcomeClass {
    pub fn of(execution: &Execution) -> OutcomeClass {
        match execution.outcome() {
            Outcome::Passed => OutcomeClass::Pass,
            Outcome::Skipped if execution.is_too_big() => OutcomeClass::TooBig,
            Outcome::Skipped => OutcomeClass::Skip,
            Outcome::Lost | Outcome::Interrupted => OutcomeClass::Unfinished,
            Outcome::TimedOut => OutcomeClass::Hang,
            _ if execution.is_hang() => OutcomeClass::Hang,
            _ if execution.fault().is_some_and(Fault::implicates_device) => OutcomeClass::Fault,
            Outcome::Failed => OutcomeClass::Wrong,
            Outcome::Crashed => OutcomeClass::Crash,
        }
    }

    pub fn is_failure(self) -> bool {
        matches!(self, OutcomeClass::Wrong | OutcomeClass::Crash) || self.is_fault()
    }

    pub fn is_fault(self) -> bool {
        matches!(self, OutcomeClass::Fault | OutcomeClass::Hang)
    }
}

impl<'a> Evidence<'a> {
    pub fn counts(&self) -> bool {
        self.weight == Weight::Counts && self.class != OutcomeClass::Unfinished
    }

    pub fn is_pass(&self) -> bool {
        self.counts() && self.class == OutcomeClass::Pass
    }

    /// Such a failure stands against the case until it passes in the same pool.
    pub fn is_unexcused_failure(&self) -> bool {
        self.class.is_failure() && self.weight.excuse().is_none()
    }

    /// Whether it hung its device or left it broken.
    pub fn has_hung(&self) -> bool {
        self.broke || (self.class == OutcomeClass::Hang && self.is_unexcused_failure())
    }

    pub fn is_from_this_run(&self) -> bool {
        self.weight != Weight::Inherited
    }

    pub fn is_victim(&self) -> bool {
        matches!(self.place, Place::Victim { .. })
    }

    pub fn has_victims(&self) -> bool {
        matches!(self.place, Place::Culprit { victims: 1.. })
    }

    /// Who stands behind it: a lab host, or a volunteer with all of their machines.
    pub fn witness(&self) -> (bool, &'a str) {
        (self.volunteer.is_some(), self.volunteer.unwrap_or(self.device.agent.as_str()))
    }
}

pub fn witnesses<'a: 'b, 'b>(attempts: impl IntoIterator<Item = &'b Evidence<'a>>) -> usize {
    attempts.into_iter().map(Evidence::witness).collect::<BTreeSet<_>>().len()
}

/// The owner of every one of these attempts, if that is one volunteer.
pub fn sole_volunteer<'a: 'b, 'b>(
    attempts: impl IntoIterator<Item = &'b Evidence<'a>>,
) -> Option<&'a str> {
    let mut owners = attempts.into_iter().map(|attempt| attempt.volunteer);
    owners.next()?.filter(|&first| owners.all(|other| other == Some(first)))
}

/// Sets aside those of a case's attempts that its others explain.
pub fn weigh(attempts: &mut [Evidence], retry: Retry) {
    for rule in [is_explained, is_overruled] {
        let weights = Vec::from_iter(attempts.iter().map(|it| rule(it, attempts, retry)));
        for (attempt, weight) in attempts.iter_mut().zip(weights) {
            attempt.weight = weight.unwrap_or(attempt.weight);
        }
    }
}

fn is_explained(attempt: &Evidence, all: &[Evidence], _: Retry) -> Option<Weight<'static>> {
    let in_lab = attempt.volunteer.is_none();
    let mut passes = all.iter().filter(|it| {
        it.is_pass() && it.pool == attempt.pool && !(in_lab && it.volunteer.is_some())
    });
    match (attempt.weight, attempt.place) {
        (Weight::Early, _) => {
            passes.any(|pass| pass.seconds >= AS_LONG * attempt.seconds).then_some(Weight::Slow)
        }
        (Weight::Counts, Place::Victim { fate: Fate::Failed, .. }) => {
            passes.next().map(|_| Weight::Spoiled)
        }
        _ => None,
    }
}

fn is_overruled(attempt: &Evidence, all: &[Evidence], retry: Retry) -> Option<Weight<'static>> {
    attempt.volunteer?;
    let here = || all.iter().filter(|it| it.pool == attempt.pool);
    let failures = || here().filter(|it| it.is_unexcused_failure());
    let lab_passes = here().filter(|it| it.is_pass() && it.volunteer.is_none());
    let lab_passes: u32 = lab_passes.map(|pass| pass.repeats).sum();
    let has_wrong = failures().any(|it| it.class == OutcomeClass::Wrong);
    let is_overruled = if attempt.is_pass() {
        failures().any(|it| it.volunteer.is_none())
    } else {
        attempt.is_unexcused_failure()
            && witnesses(failures().filter(|it| it.class == attempt.class)) == 1
            && lab_passes > if has_wrong { retry.confirm } else { 0 }
    };
    is_overruled.then_some(Weight::Overruled)
}
