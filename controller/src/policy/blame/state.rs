//! Where a case stands: settled with a status, or open with what its next attempt must be.

use std::collections::BTreeSet;

use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::report::{Blame, Status};
use gfxfarm_jobs::result::CaseIndex;
use gfxfarm_jobs::target::Pool;

use super::evidence::{Evidence, OutcomeClass, Weight};

/// Stands in an experiment's words for the name of [`Ruling::culprit`], which the policy lacks.
pub const CULPRIT: &str = "{culprit}";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CaseState {
    /// Boxed, since a run may hold hundreds of thousands of settled ones.
    Open(Box<Rerun>),
    Settled(Ruling),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ruling {
    pub status: Status,
    pub reason: Reason,
    pub blame: Option<Blame>,
    /// The case that spoiled this one's process.
    pub culprit: Option<CaseIndex>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// That of the attempt at this position, followed by the experiment.
    Attempt(usize),
    Stated(Option<Box<str>>),
}

/// Where and how a case runs next. Cases with equal ones can share a shard.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rerun {
    pub attempt: u32,
    pub batch: Batch,
    /// It comes out of the budget, and the case is settled without it if need be.
    pub is_experiment: bool,
    pub pool: Option<Pool>,
    pub above_gib: u64,
    pub lab_only: bool,
    /// The volunteer whose machines may not take it.
    pub auditing: Option<String>,
    /// Keeps it off a card that drives a display.
    pub has_hung: bool,
    /// If there are any, no other device may take it.
    pub confined_to: BTreeSet<DeviceName>,
    pub failed_on: BTreeSet<DeviceName>,
    /// The further passes that would clear a wrong result.
    pub passes_wanted: u32,
}

/// Which other retries a case may share a process with, where starts are cheap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Batch {
    Alone,
    /// Those that were the first to fail in their processes.
    Firsts,
    /// Those that have yet to fail by themselves. Cases that have passed run among them.
    Victims,
    Rest,
}

pub static FIRST_RUN: Rerun = Rerun {
    attempt: 1,
    batch: Batch::Rest,
    is_experiment: false,
    pool: None,
    above_gib: 0,
    lab_only: false,
    auditing: None,
    has_hung: false,
    confined_to: BTreeSet::new(),
    failed_on: BTreeSet::new(),
    passes_wanted: 0,
};

impl CaseState {
    pub fn open(rerun: Rerun) -> CaseState {
        CaseState::Open(Box::new(rerun))
    }

    pub fn settled(status: Status, reason: Reason, blame: Option<Blame>) -> CaseState {
        CaseState::Settled(Ruling { status, reason, blame, culprit: None })
    }

    pub fn status(&self) -> Option<Status> {
        match self {
            CaseState::Settled(ruling) => Some(ruling.status),
            CaseState::Open(_) => None,
        }
    }
}

impl Rerun {
    /// Whether a run goes without it sooner than wait for a device.
    pub fn is_optional(&self) -> bool {
        self.is_experiment || self.auditing.is_some()
    }
}

/// The next attempt after these, in one pool if that is given.
pub fn rerun(attempts: &[Evidence], pool: Option<&Pool>) -> Rerun {
    let recent = || attempts.iter().filter(|attempt| attempt.is_from_this_run());
    let hung = devices(recent().filter(|attempt| attempt.has_hung()));
    let too_small = attempts.iter().filter(|attempt| {
        attempt.class == OutcomeClass::TooBig && attempt.counts() && pool.is_none()
    });
    let tried = attempts.iter().filter(|attempt| {
        !matches!(attempt.class, OutcomeClass::Unfinished | OutcomeClass::TooBig)
            && !matches!(attempt.weight, Weight::Fruitless(_))
    });
    let mut failures = attempts.iter().filter(|attempt| attempt.is_unexcused_failure());
    Rerun {
        attempt: 1 + tried.count() as u32,
        pool: pool.cloned(),
        above_gib: too_small.map(|attempt| attempt.pool.memory_gib).max().unwrap_or(0),
        lab_only: failures.any(|it| it.volunteer.is_none() && Some(it.pool) == pool),
        has_hung: attempts
            .iter()
            .any(|attempt| attempt.broke || attempt.class == OutcomeClass::Hang),
        confined_to: if hung.len() >= 2 { hung } else { BTreeSet::new() },
        failed_on: devices(recent().filter(|attempt| {
            attempt.class.is_failure() || attempt.class == OutcomeClass::Unfinished
        })),
        ..FIRST_RUN.clone()
    }
}

pub fn devices<'a>(attempts: impl Iterator<Item = &'a Evidence<'a>>) -> BTreeSet<DeviceName> {
    attempts.map(|attempt| attempt.device.clone()).collect()
}
