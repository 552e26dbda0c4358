//! The kinds of fact.

use std::sync::Arc;

use gfxfarm_jobs::id::{AgentName, DeviceName, RunId};
use gfxfarm_jobs::report::{Blame, RunState, Status};
use gfxfarm_jobs::selection::Selection;
use serde::{Deserialize, Serialize};

use super::report::ShardReport;
use crate::policy::model::{Plan, Profile, ShardNumber, SuiteCheck, TaskIndex, Time};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub at: Time,
    pub event: Event,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Submitted(Arc<Plan>),
    Leased(Box<Grant>),
    Reported(Box<ShardReport>),
    /// The controller has ended a lease; `lost` if its agent vanished.
    Revoked {
        shard: ShardNumber,
        reason: String,
        lost: bool,
    },
    /// The device's failures so far stop counting.
    Quarantined {
        device: DeviceName,
        reason: String,
        /// Quarantined for its results. It passes probes, so a probe cannot readmit it to this run.
        outlier: bool,
    },
    /// The agent was caught passing what fails, so nothing that it has said counts.
    Suspended {
        agent: AgentName,
        reason: String,
    },
    /// An idle device is to take over the cases that the shard has not begun.
    Released {
        shard: ShardNumber,
    },
    /// No device will come for the task's queued audits and experiments.
    AuditsWaived {
        task: TaskIndex,
    },
    /// No device will come for the task's remaining work.
    Abandoned {
        task: TaskIndex,
        reason: String,
    },
    /// With a reason if work was cut short.
    Ended {
        state: RunState,
        reason: Option<String>,
    },
    /// All that came before was copied from the run that this one retries. What is not `kept`
    /// runs again, however the copied facts would be judged today.
    Reopened {
        from: RunId,
        kept: Vec<Kept>,
    },
}

/// A shard, and the device that it is leased to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    pub shard: ShardNumber,
    pub task: TaskIndex,
    pub device: DeviceName,
    pub profile: Profile,
    pub attempt: u32,
    /// Empty for a listing.
    pub cases: Selection,
    pub purpose: Purpose,
    /// The part of its results that another machine is to repeat.
    pub audit_share: f64,
    /// How often each case runs in one process.
    pub repeats: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Cases,
    /// An earlier shard again, as the first release ran it. Nothing leases one now.
    Replay,
    /// A launch of the experiment that repeats this shard.
    Repeat(ShardNumber),
    /// Cases again, alone or on the one device that failed them, as an experiment.
    Isolate,
    /// Whether this host lists the cases that the first did.
    Relist,
    /// A volunteer's cases again, on a machine that is not theirs.
    Audit,
    Suite(SuiteCheck),
}

impl Purpose {
    pub fn is_experiment(self) -> bool {
        matches!(self, Purpose::Repeat(_) | Purpose::Isolate)
    }

    pub fn is_listing(self) -> bool {
        matches!(self, Purpose::Suite(SuiteCheck::Listing) | Purpose::Relist)
    }
}

/// Frozen results that a retry takes over as they are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kept {
    pub task: TaskIndex,
    pub status: Status,
    /// `None` also where it is that of a case's only attempt.
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blame: Option<Blame>,
    pub cases: Selection,
    pub checks: Vec<SuiteCheck>,
}
