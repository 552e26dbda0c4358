//! An attempt, reduced to what the rules ask about it.

use gfxfarm_jobs::fault::Fault;
use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::result::Outcome;
use gfxfarm_jobs::target::Pool;

use crate::policy::journal::Execution;
use crate::policy::model::ShardNumber;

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
    pub reason: &'a str,
    /// The device had just passed other cases.
    pub steady: bool,
    /// The device failed its probe afterwards.
    pub broke: bool,
    /// It ran in a replay of the shard where it first failed.
    pub replayed: bool,
    /// Other cases ran before it in its shard.
    pub preceded: bool,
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

impl Evidence<'_> {
    pub fn counts(&self) -> bool {
        self.weight == Weight::Counts && self.class != OutcomeClass::Unfinished
    }

    pub fn is_pass(&self) -> bool {
        self.counts() && self.class == OutcomeClass::Pass
    }

    /// Such a failure stands against the case until it passes in the same pool.
    pub fn is_unexcused_failure(&self) -> bool {
        self.class.is_failure() && !matches!(self.weight, Weight::Excused(_))
    }

    /// Whether it hung its device or left it broken.
    pub fn has_hung(&self) -> bool {
        self.broke || (self.class == OutcomeClass::Hang && self.is_unexcused_failure())
    }

    pub fn is_from_this_run(&self) -> bool {
        self.weight != Weight::Inherited
    }
}
