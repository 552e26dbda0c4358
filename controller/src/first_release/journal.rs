//! The entries of a version 1 journal. Its plans and profiles still read as today's.

use std::collections::BTreeMap;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::{AgentName, DeviceName, RunId};
use gfxfarm_jobs::report::RunState;
use gfxfarm_jobs::result::CaseIndex;
use gfxfarm_jobs::selection::Selection;
use gfxfarm_jobs::wire::Progress;
use serde::Deserialize;

use crate::policy::model::{Plan, Profile, ShardNumber, TaskIndex, Time};

#[derive(Deserialize)]
pub struct Entry {
    pub(super) at: Time,
    pub(super) event: Event,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Submitted(Box<Submitted>),
    Leased(Box<Grant>),
    Reported { progress: Box<Progress>, listed: Option<Listed> },
    Revoked { shard: ShardNumber, reason: String, lost: bool },
    Blamed { device: DeviceName, reason: String, outlier: bool },
    Distrusted { agent: AgentName, reason: String },
    AuditsWaived { task: TaskIndex },
    Abandoned { task: TaskIndex, reason: String },
    Ended { state: RunState, reason: Option<String> },
    Reopened { from: RunId },
}

#[derive(Deserialize)]
pub struct Submitted {
    #[serde(flatten)]
    pub plan: Plan,
    /// One for each task, in a run that only timed cases again.
    pub samples: Vec<Sample>,
}

#[derive(Deserialize)]
pub struct Sample {
    pub listed: Listed,
    pub device: DeviceName,
}

#[derive(Deserialize)]
pub struct Grant {
    pub task: TaskIndex,
    pub device: DeviceName,
    pub profile: Profile,
    pub attempt: u32,
    pub cases: Selection,
    pub purpose: Purpose,
    pub audit_share: f64,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Cases,
    Replay,
    Audit,
    /// A position among the task's suite checks, which only these rules can work out.
    Incident(usize),
}

#[derive(Deserialize)]
pub struct Listed {
    pub digest: Digest,
    pub cases: u32,
    pub skipped: u32,
    pub forecast: Option<Forecast>,
}

#[derive(Deserialize)]
pub struct Forecast {
    pub seconds: Vec<f32>,
    pub mean: f32,
    pub slow: BTreeMap<DeviceName, f32>,
    pub order: Vec<CaseIndex>,
    pub hung: Selection,
}
