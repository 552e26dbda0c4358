//! A run's journal. A run is nothing but these facts, applied in order.
//!
//! They are stored as JSON, so a field may be added, with a default, but never renamed.

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::{AgentName, DeviceName, RunId};
use gfxfarm_jobs::report::RunState;
use gfxfarm_jobs::selection::Selection;
use gfxfarm_jobs::wire::Progress;
use serde::{Deserialize, Serialize};

use super::fleet::Profile;
use super::{Forecast, Plan, Time};

/// A position in [`Plan::tasks`].
pub type TaskIndex = usize;
/// Counts a run's leases from 0.
pub type ShardNumber = u32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub at: Time,
    pub event: Event,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Submitted(Box<Plan>),
    Leased(Box<Grant>),
    Reported {
        progress: Box<Progress>,
        listed: Option<Listed>,
    },
    /// The controller has ended a lease; `lost` if its agent vanished.
    Revoked {
        shard: ShardNumber,
        reason: String,
        lost: bool,
    },
    /// The device was quarantined, so its failures so far stop counting.
    Blamed {
        device: DeviceName,
        reason: String,
        /// It passes its probe, so its return shows nothing.
        outlier: bool,
    },
    /// The agent was caught passing what fails, so nothing that it has said counts.
    Distrusted {
        agent: AgentName,
        reason: String,
    },
    /// No independent device will come to repeat the task's results from volunteers.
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
    /// All that came before is inherited from another run.
    Reopened {
        from: RunId,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    pub task: TaskIndex,
    pub device: DeviceName,
    pub profile: Profile,
    pub attempt: u32,
    /// Empty for a listing.
    pub cases: Selection,
    pub purpose: Purpose,
    /// The part of its results that another machine is to repeat.
    pub audit_share: f64,
    /// See [`Lease::repeats`](gfxfarm_jobs::wire::Lease::repeats).
    #[serde(default)]
    pub repeats: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Cases,
    /// An earlier shard again, to see whether a failure needs the cases before it.
    Replay,
    /// A volunteer's cases again, on a machine that is not theirs.
    Audit,
    /// To see whether this one of the task's incidents happens again.
    Incident(usize),
}

/// What the policy needs to know of a listing. It never sees a case's name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listed {
    pub digest: Digest,
    pub cases: u32,
    pub skipped: u32,
    pub forecast: Option<Forecast>,
}
