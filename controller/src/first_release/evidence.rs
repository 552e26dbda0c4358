//! The first release's shards and attempts, and the evidence that they made.

use std::sync::Arc;

use gfxfarm_jobs::fault::Fault;
use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::result::{CaseIndex, Outcome};
use gfxfarm_jobs::target::Pool;
use roaring::RoaringBitmap;

use crate::policy::journal::{Close, Execution, Grant, Purpose};
use crate::policy::model::{ShardNumber, Time};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Case(CaseIndex),
    /// A position among the task's suite checks.
    Check(usize),
}

pub struct Attempt {
    pub shard: ShardNumber,
    pub execution: Execution,
    pub steady: bool,
    pub audited: bool,
    pub inherited: bool,
}

pub struct Shard {
    pub grant: Grant,
    pub began: Time,
    pub reported: Reported,
}

#[derive(Default)]
pub struct Reported {
    pub ended: Option<Time>,
    pub close: Option<Close>,
    pub last_sequence: Option<u32>,
    pub answered: RoaringBitmap,
    pub pending: RoaringBitmap,
    pub has_progressed: bool,
    pub has_audit: bool,
    pub has_failure: bool,
    pub has_hang: bool,
    pub in_flight: Option<CaseIndex>,
    /// What had the latest result, and whether that was a failure.
    pub latest: Option<(Subject, bool)>,
    pub excuse: Option<Arc<str>>,
    pub suspension: Option<Arc<str>>,
}

pub struct Evidence<'a> {
    pub device: &'a DeviceName,
    pub pool: &'a Pool,
    pub volunteer: Option<&'a str>,
    pub audited: bool,
    pub class: OutcomeClass,
    pub weight: Weight<'a>,
    pub reason: &'a str,
    pub steady: bool,
    pub broke: bool,
    pub replayed: bool,
    pub preceded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutcomeClass {
    Pass,
    Skip,
    TooBig,
    Wrong,
    Crash,
    Fault,
    Hang,
    Unfinished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight<'a> {
    Counts,
    Early,
    Inherited,
    Excused(&'a str),
}

impl OutcomeClass {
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

    pub fn is_unexcused_failure(&self) -> bool {
        self.class.is_failure() && !matches!(self.weight, Weight::Excused(_))
    }

    pub fn is_from_this_run(&self) -> bool {
        self.weight != Weight::Inherited
    }
}

pub fn evidence<'a>(
    shards: &'a [Shard],
    subject: Subject,
    attempts: &'a [Attempt],
) -> Vec<Evidence<'a>> {
    let (mut was_lost, mut was_stopped_early, mut all) = (false, false, Vec::new());
    for attempt in attempts {
        let (Shard { grant, reported, .. }, execution) =
            (&shards[attempt.shard as usize], &attempt.execution);
        let is_lost = execution.outcome() == Outcome::Lost && !attempt.inherited;
        let class = if is_lost && was_lost { OutcomeClass::Fault } else { class_of(execution) };
        was_lost |= is_lost;
        let excuse = reported.excuse.as_ref().filter(|_| class.is_failure());
        let weight = match reported.suspension.as_ref().or(excuse) {
            Some(reason) => Weight::Excused(reason),
            None if attempt.inherited => Weight::Inherited,
            None if execution.stopped_early() && !was_stopped_early => Weight::Early,
            None => Weight::Counts,
        };
        was_stopped_early |= weight == Weight::Early;
        let broke = reported.close.as_ref().is_some_and(|close| close.broke.is_some());
        all.push(Evidence {
            device: &grant.device,
            pool: &grant.profile.pool,
            volunteer: grant.profile.volunteer.as_deref(),
            audited: attempt.audited,
            class,
            weight,
            reason: execution.reason().unwrap_or("no reason was given"),
            steady: attempt.steady,
            broke: broke && !attempt.inherited && reported.latest == Some((subject, true)),
            replayed: grant.purpose == Purpose::Replay,
            preceded: matches!(subject, Subject::Case(case) if grant.cases.iter().next() != Some(case)),
        });
    }
    all
}

fn class_of(execution: &Execution) -> OutcomeClass {
    use Fault::*;
    let implicates_device = |fault| {
        !matches!(fault, OutOfMemory | MissingCodeObject | MissingDatabase | Crash | Benign)
    };
    match (execution.outcome(), execution.fault()) {
        (Outcome::Passed, _) => OutcomeClass::Pass,
        (Outcome::Skipped, _) if execution.is_too_big() => OutcomeClass::TooBig,
        (Outcome::Skipped, _) => OutcomeClass::Skip,
        (Outcome::Lost | Outcome::Interrupted, _) => OutcomeClass::Unfinished,
        (Outcome::TimedOut, _) | (_, Some(GpuHang)) => OutcomeClass::Hang,
        (_, Some(fault)) if implicates_device(fault) => OutcomeClass::Fault,
        (Outcome::Failed, _) => OutcomeClass::Wrong,
        (Outcome::Crashed, _) => OutcomeClass::Crash,
    }
}
