//! What the command line and the controller say to each other.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Choice, ProposedChange, Publication, RunSelection, RunTags};
use crate::blob::{Digest, Tree};
use crate::device::{Os, Versions};
use crate::id::{AgentName, DeviceName, OwnerName, RunId};
use crate::report::{Counts, RunState, Verdict};
use crate::signing::Signature;
use crate::target::Pool;

/// Everything that it names must already be in the blob store.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Submission {
    /// A packed [`JobSource`](crate::job::JobSource).
    pub job: Digest,
    /// One for each of the job's `targets`.
    pub builds: Vec<Option<SubmittedBuild>>,
    /// On the job. Each build has its own.
    #[serde(default)]
    pub signature: Option<Signature>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<ProposedChange>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selection: Option<RunSelection>,
    /// In place of the job's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority: Option<i8>,
}

impl Submission {
    /// All of the job, unsigned.
    pub fn new(job: Digest, builds: Vec<Option<SubmittedBuild>>) -> Submission {
        Submission { job, builds, signature: None, change: None, selection: None, priority: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct SubmittedBuild {
    pub tree: Tree,
    /// A packed [`Inventory`](crate::inspect::Inventory), if a suite has `require`.
    pub inventory: Option<Digest>,
    #[serde(default)]
    pub signature: Option<Signature>,
    /// What it was asked for as. Without this, the controller looks its digest up in the channels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub publication: Option<Publication>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifest: Option<super::BuildManifest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RunSummary {
    pub run: RunId,
    pub job: String,
    pub state: RunState,
    pub verdict: Option<Verdict>,
    /// Milliseconds since 1970.
    pub submitted_at: u64,
    /// It is `running`, and no device has taken any of its work yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub queued: bool,
    pub counts: Counts,
    #[serde(flatten)]
    pub tags: RunTags,
}

/// Which runs `GET /v1/runs` should give.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct RunQuery {
    /// The last ended run of the page before.
    pub before: Option<RunId>,
    /// The job's name.
    pub job: Option<String>,
    /// Part of the run's id.
    pub part: Option<String>,
}

impl RunQuery {
    /// Whether the run is on any of the pages.
    pub fn admits(&self, run: &RunSummary) -> bool {
        self.job.as_ref().is_none_or(|job| *job == run.job)
            && self.part.as_ref().is_none_or(|part| run.run.as_str().contains(part))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RunStatus {
    #[serde(flatten)]
    pub summary: RunSummary,
    /// Empty once the run has ended.
    pub work: Vec<WorkStatus>,
    /// Attempts that went wrong, from the request's `after`.
    pub news: Vec<String>,
    /// The `after` for the next request.
    pub news_end: usize,
}

/// One suite on one target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct WorkStatus {
    pub name: String,
    pub counts: Counts,
    pub running_on: Vec<DeviceName>,
    pub waiting: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ShardSummary {
    pub number: u32,
    pub name: String,
    pub job: Digest,
    pub choice: Choice,
    pub build: Option<Digest>,
    /// The `listing` of the lease's [`Work::Run`](super::Work::Run), which the log's cases index.
    #[serde(default)]
    pub listing: Option<Digest>,
    pub device: DeviceName,
    #[serde(default)]
    pub pool: Option<Pool>,
    /// The device's owner, unless it is the lab's.
    #[serde(default)]
    pub volunteer: Option<String>,
    pub cases: usize,
    /// Seconds since the run was submitted.
    pub began: f64,
    pub ended: Option<f64>,
    pub log: Option<Digest>,
    pub outputs: Option<Digest>,
    #[serde(default, skip_serializing_if = "Versions::is_empty")]
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
    pub versions: Versions,
}

/// The cases that `GET /v1/runs/ID/cases` should give, as one JSON object a line.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct CaseQuery {
    pub name: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct DeviceSummary {
    pub agent: AgentName,
    pub id: String,
    pub arch: String,
    pub compute_units: u32,
    pub memory_bytes: u64,
    pub os: Os,
    pub labels: Vec<String>,
    /// Its owner, unless it is the lab's.
    #[serde(default)]
    pub volunteer: Option<String>,
    pub state: DeviceState,
    pub reason: Option<String>,
    /// The state does not say so while the device is offline or quarantined.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub drained: bool,
    #[serde(default, skip_serializing_if = "Versions::is_empty")]
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
    pub versions: Versions,
    /// The first release does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_version: Option<super::AgentVersion>,
    /// Its agent is older than the controller, or than a published agent for its system.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_behind: bool,
}

impl DeviceSummary {
    /// `0.2.0`, or `0.1.0 (behind)`.
    pub fn describe_agent(&self) -> String {
        let version = self.agent_version.as_ref().map_or("0.1.0".to_owned(), ToString::to_string);
        if self.is_behind { version + " (behind)" } else { version }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum DeviceState {
    Idle,
    Busy,
    Probing,
    Unproven,
    Paused,
    Drained,
    Quarantined,
    Offline,
}

impl DeviceState {
    pub const ALL: [DeviceState; 8] = {
        use DeviceState::*;
        [Idle, Busy, Probing, Unproven, Paused, Drained, Quarantined, Offline]
    };
}

impl fmt::Display for DeviceState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Admin,
    Submit,
    /// May only run proposed changes, whose code is not trusted.
    Change,
    Read,
    /// An agent on a machine that the operator runs.
    Lab,
    /// An agent on someone else's machine.
    Volunteer,
}

impl std::str::FromStr for Role {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Role::deserialize(serde::de::value::StrDeserializer::new(text))
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NewToken {
    pub role: Role,
    #[serde(default)]
    pub owner: Option<OwnerName>,
    /// Without it, the token never expires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub valid_seconds: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct IssuedToken {
    pub token: String,
}
