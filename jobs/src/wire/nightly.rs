//! Channels of builds, schedules, retention, and what webhooks are told.

use serde::{Deserialize, Serialize};

use super::{Bisection, Publication, RunSummary, RunTags, Submission, SubmittedBuild};
use crate::id::{ChannelName, DeviceName, RunId, ScheduleName};
use crate::report::Verdict;
use crate::signing::PublicKey;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NewPublication {
    /// A label for people, such as `7.13.0a20260430`.
    pub version: Option<String>,
    pub build: SubmittedBuild,
    #[serde(default)]
    pub commit: Option<String>,
    #[serde(default)]
    pub link: Option<String>,
}

/// One of a channel's builds, and what has become of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ChannelBuild {
    #[serde(flatten)]
    pub publication: Publication,
    pub signer: Option<PublicKey>,
    /// False once retention has let its files go.
    pub is_kept: bool,
    /// The worst of `runs`, by the gate where it has decided.
    pub verdict: Option<Verdict>,
    /// Its latest finished run in each line.
    pub runs: Vec<BuildRun>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct BuildRun {
    pub job: String,
    pub run: RunId,
    pub verdict: Option<Verdict>,
    pub gate: Option<Verdict>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct BuildQuery {
    /// `CHANNEL@VERSION`, or a digest.
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Schedule {
    pub name: ScheduleName,
    pub cron: String,
    /// An IANA name, such as `Europe/Berlin`.
    pub zone: String,
    pub submission: Submission,
    /// For each of the job's targets, the channel whose newest build it gets.
    pub channels: Vec<Option<ChannelName>>,
    /// How long a slot waits for a new build.
    pub wait_seconds: u64,
    /// Whether a build that has been tested already will do.
    pub repeat_builds: bool,
    /// The device time for bisecting each new cause of failure. With 0, none is bisected.
    #[serde(default = "an_hour")]
    pub bisect_seconds: u64,
    /// A chat's incoming webhook. It is a secret, so no route gives it back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notify: Option<String>,
}

fn an_hour() -> u64 {
    3600
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NewSchedule {
    #[serde(flatten)]
    pub schedule: Schedule,
    /// Whether it may take the place of one of the same name.
    pub replace: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ScheduleSummary {
    pub name: ScheduleName,
    pub job: String,
    pub cron: String,
    pub zone: String,
    pub channels: Vec<ChannelName>,
    /// The key that signed its job, which must sign its builds too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signer: Option<PublicKey>,
    /// In the past while that slot waits for its build.
    pub next_slot: Option<u64>,
    /// The latest, newest first.
    pub slots: Vec<Slot>,
}

/// What became of one of a schedule's moments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Slot {
    pub at: u64,
    /// Asked for with `run-now`.
    pub manual: bool,
    pub run: Option<RunId>,
    pub builds: Vec<Publication>,
    pub problem: Option<String>,
    /// Once the gate has decided on the run.
    #[serde(default)]
    pub gate: Option<Verdict>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Prune {
    pub older_than_seconds: u64,
    pub dry_run: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Pruned {
    pub runs: Vec<RunId>,
    /// Old enough to go, but pinned, a baseline, or needed by an open question.
    pub spared: Vec<RunId>,
    pub deleted_blobs: u64,
    pub deleted_bytes: u64,
    /// Needed by nothing, and deleted once that has been so for a day.
    pub unused_bytes: u64,
}

/// The body of a webhook.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", content = "data")]
pub enum Announcement {
    #[serde(rename = "run.finished")]
    RunFinished(RunSummary),
    #[serde(rename = "device.quarantined")]
    DeviceQuarantined { device: DeviceName, reason: String },
    #[serde(rename = "gate.decided")]
    GateDecided {
        run: RunId,
        job: String,
        verdict: Verdict,
        reasons: Vec<String>,
        #[serde(flatten)]
        tags: RunTags,
    },
    #[serde(rename = "bisection.ended")]
    BisectionEnded {
        run: RunId,
        job: String,
        #[serde(flatten)]
        bisection: Box<Bisection>,
    },
    #[serde(rename = "schedule.missed")]
    ScheduleMissed { schedule: ScheduleName, slot: Slot },
}
