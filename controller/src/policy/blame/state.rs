//! Where a case stands: settled with a status, or open with what its next attempt must be.

use std::collections::BTreeSet;

use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::report::Status;
use gfxfarm_jobs::target::Pool;

use super::evidence::{Evidence, OutcomeClass};
use crate::policy::model::ShardNumber;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CaseState {
    /// Boxed, since a run may hold hundreds of thousands of settled ones.
    Open(Box<Rerun>),
    Settled(Status, Option<String>),
}

/// Where and how a case runs next. Cases with equal ones can share a shard.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rerun {
    pub attempt: u32,
    /// The shard to run again in the same order.
    pub replay: Option<ShardNumber>,
    pub pool: Option<Pool>,
    pub above_gib: u64,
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

pub static FIRST_RUN: Rerun = Rerun {
    attempt: 1,
    replay: None,
    pool: None,
    above_gib: 0,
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

    pub fn status(&self) -> Option<Status> {
        match self {
            CaseState::Settled(status, _) => Some(*status),
            CaseState::Open(_) => None,
        }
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
    });
    Rerun {
        attempt: 1 + tried.count() as u32,
        replay: None,
        pool: pool.cloned(),
        above_gib: too_small.map(|attempt| attempt.pool.memory_gib).max().unwrap_or(0),
        auditing: None,
        has_hung: attempts
            .iter()
            .any(|attempt| attempt.broke || attempt.class == OutcomeClass::Hang),
        confined_to: if hung.len() >= 2 { hung } else { BTreeSet::new() },
        failed_on: devices(recent().filter(|attempt| {
            attempt.class.is_failure() || attempt.class == OutcomeClass::Unfinished
        })),
        passes_wanted: 0,
    }
}

pub fn devices<'a>(attempts: impl Iterator<Item = &'a Evidence<'a>>) -> BTreeSet<DeviceName> {
    attempts.map(|attempt| attempt.device.clone()).collect()
}
