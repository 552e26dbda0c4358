//! The agent protocol: one long poll for orders, and numbered reports on each lease.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{AgentVersion, EvidenceRef};
use crate::ability::Ability;
use crate::blob::{Blob, Digest, Tree};
use crate::device::{DeviceInfo, Os, Versions};
use crate::fault::Fault;
use crate::id::{AgentName, LeaseId};
use crate::result::{CaseIndex, Details, Outcome};
use crate::selection::Selection;
use crate::signing::{PublicKey, Signature};

pub const PROTOCOL: u32 = 1;
/// The most that a JSON request may hold.
pub const MAX_REQUEST_BYTES: usize = 32 << 20;

/// A case with a history is far overdue, and is stopped early, after this long.
pub fn early_stop_after(usual: Duration) -> Duration {
    Duration::from_secs(10).saturating_add(usual.saturating_mul(10))
}

/// All of an agent's state. It is the registration, the heartbeat and the request for work.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Poll {
    pub protocol: u32,
    pub agent: AgentName,
    /// Random and kept in the agent's state directory, to tell two agents of one name apart.
    pub identity: u64,
    /// Random for each start of the agent.
    pub instance: u64,
    /// Rises with each poll of an instance, so that a delayed one is not taken for news.
    pub turn: u64,
    pub os: Os,
    pub labels: Vec<String>,
    pub devices: Vec<DeviceStatus>,
    /// The agent runs only what this key has signed.
    #[serde(default)]
    pub publisher: Option<PublicKey>,
    /// The agent is shutting down.
    #[serde(default)]
    pub leaving: bool,
    #[serde(default)]
    pub abilities: BTreeSet<Ability>,
    /// The first release does not say.
    #[serde(default)]
    pub version: Option<AgentVersion>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct DeviceStatus {
    pub info: DeviceInfo,
    pub condition: Condition,
    /// The last [`Order::Probe`] that the device has carried out.
    pub probed: Option<u64>,
    /// A hang would end someone's desktop session, so it gets no drill and no case known to hang.
    #[serde(default)]
    pub drives_display: bool,
    /// With the host's own runtime.
    #[serde(default, skip_serializing_if = "Versions::is_empty")]
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
    pub versions: Versions,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Ready,
    /// Has no runtime to probe with, and so takes only work that brings a build.
    Unproven {
        reason: String,
        rejected_builds: Vec<Digest>,
    },
    /// Until the lease's last report has been acknowledged.
    Busy {
        lease: LeaseId,
        stopping: bool,
    },
    Probing,
    Sick {
        reason: String,
    },
    Paused {
        reason: String,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Orders {
    /// Each with the id of the device that it is for.
    pub orders: Vec<(String, Order)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Work(Box<Lease>),
    Stop(LeaseId),
    /// A quarantined device has waited long enough to try again.
    Probe {
        ticket: u64,
    },
}

/// Names work by digests; the agent makes the commands itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Lease {
    pub id: LeaseId,
    /// A packed [`JobSource`](crate::job::JobSource).
    pub job: Digest,
    pub choice: Choice,
    pub build: Option<Tree>,
    pub attempt: u32,
    pub work: Work,
    #[serde(default)]
    pub job_signature: Option<Signature>,
    #[serde(default)]
    pub build_signature: Option<Signature>,
    /// Above 1, each case runs this often in one process, and a pass means that it always passed.
    #[serde(default)]
    pub repeats: u32,
    /// How long the suite's program has taken to start in this run.
    #[serde(default)]
    pub start_seconds: Option<f32>,
    /// For [`Work::List`]: what an earlier run found, to be answered without starting the program.
    #[serde(default)]
    pub known_listing: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifest: Option<BuildManifest>,
}

/// The way to fetch a build by its chunks, in place of its archives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct BuildManifest {
    /// A packed [`Manifest`](crate::archive::manifest::Manifest), which bears out the rest.
    pub manifest: Blob,
    pub pack: Blob,
    pub unpacked_bytes: u64,
    pub signature: Option<Signature>,
}

/// Picks one thing to run out of a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Choice {
    /// The position among the job's `targets`.
    pub entry: usize,
    pub suite: String,
    pub variant: Option<String>,
    pub part: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Work {
    List,
    Run {
        /// A packed [`Listing`](crate::suite::Listing).
        listing: Digest,
        cases: Selection,
        /// Each case's usual duration, in order; 0 or absent where it gets the full deadline.
        usual_ms: Vec<u32>,
    },
}

/// What has happened on a lease since its last report. Sending one again changes nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Progress {
    pub lease: LeaseId,
    /// From 0, without gaps.
    pub sequence: u32,
    pub results: Vec<(CaseIndex, Execution)>,
    pub in_flight: Option<CaseIndex>,
    /// Only in the last report.
    pub close: Option<Close>,
}

/// One execution of a case. The keys are short because a run holds millions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Execution {
    #[serde(rename = "o")]
    pub outcome: Outcome,
    #[serde(rename = "s")]
    pub seconds: f32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notes: Option<Box<Notes>>,
}

impl Execution {
    pub fn new(outcome: Outcome, seconds: f32, notes: Notes) -> Self {
        Execution { outcome, seconds, notes: (notes != Notes::default()).then(|| Box::new(notes)) }
    }

    pub fn details(&self) -> Option<&Details> {
        self.notes.as_ref().map(|notes| &notes.details)
    }

    pub fn fault(&self) -> Option<Fault> {
        self.details()?.fault
    }

    pub fn reason(&self) -> Option<&str> {
        self.details()?.reason.as_deref()
    }

    pub fn stopped_early(&self) -> bool {
        self.notes.as_ref().is_some_and(|notes| notes.stopped_early)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Notes {
    pub details: Details,
    /// Stopped for being far beyond its usual duration, before its deadline.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stopped_early: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<EvidenceRef>,
    /// The first result of a process, in a shard where a case has failed in an earlier one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub new_process: bool,
}

impl From<Details> for Notes {
    fn from(details: Details) -> Self {
        Notes { details, ..Notes::default() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Close {
    pub end: End,
    /// What it costs to start the suite's program, if that was seen.
    pub startup_seconds: Option<f32>,
    /// Why the device failed its check afterwards, if it did.
    pub broke: Option<String>,
    /// The path of the GPU runtime that a program had loaded.
    pub runtime: Option<String>,
    /// A packed [`ShardLog`](super::ShardLog).
    pub log: Option<Digest>,
    /// An archive of the suite's `outputs`.
    pub outputs: Option<Digest>,
    /// With the runtime that the shard used.
    #[serde(default, skip_serializing_if = "Versions::is_empty")]
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
    pub versions: Versions,
}

impl From<End> for Close {
    fn from(end: End) -> Self {
        Close {
            end,
            startup_seconds: None,
            broke: None,
            runtime: None,
            log: None,
            outputs: None,
            versions: Versions::new(),
        }
    }
}

/// Whichever way a lease ends, its cases without a result go back to the queue.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum End {
    Listed(Digest),
    /// The programs have ended, or a case has ended them.
    Ran,
    /// A failure with no case in flight.
    SuiteFailed(Execution),
    /// The agent could not or may not do the work, through no fault of the suite.
    GaveBack(String),
    /// The agent or its host stopped while the report's `in_flight` was running.
    Lost(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Receipt {
    Accepted,
    /// The report is stored, but the work is no longer this agent's.
    LeaseGone,
}
