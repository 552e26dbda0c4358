//! What a case, or a suite's speed, has done over a line of runs.

use serde::{Deserialize, Serialize};

use crate::blob::Digest;
use crate::id::{ChannelName, DeviceName, RunId};
use crate::job::Vars;
use crate::report::{Status, origin};
use crate::target::{Pool, Target};
use crate::text::list;

/// A suite on a target. With a case's name, it means the same thing in every run of a job.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Place {
    pub suite: String,
    pub variant: Option<String>,
    pub target: String,
    /// Only for cases that run once in each pool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<Pool>,
}

impl Place {
    /// Whether all of its devices are `wanted`. Checks that need no GPU are in no target.
    pub fn is_in(&self, wanted: &Target) -> bool {
        self.target.parse().is_ok_and(|own: Target| {
            let units = own.compute_units.or(self.pool.as_ref().map(|pool| pool.compute_units));
            wanted.covers(&Target { compute_units: units, ..own })
        })
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let devices = self.pool.as_ref().map_or_else(|| self.target.clone(), Pool::to_string);
        f.write_str(&origin(&self.suite, self.variant.as_deref(), &devices))
    }
}

/// Which runs `GET /v1/history` and `GET /v1/trends` look at.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct HistoryQuery {
    /// A case's whole name. Trends take none.
    pub case: Option<String>,
    pub job: Option<String>,
    pub suite: Option<String>,
    pub target: Option<String>,
    /// How many of each line's latest runs: 30 unless given, and at most 365.
    pub runs: Option<u32>,
}

/// A run, and the build that it gave one target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Occasion {
    pub run: RunId,
    /// Milliseconds since 1970.
    pub submitted_at: u64,
    pub build: Option<Digest>,
    /// What the build was published as.
    pub version: Option<String>,
}

/// With a job, names a line of runs. Both parts are empty for the runs that have no channel.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Line {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub channels: Vec<ChannelName>,
    /// The `--set` values.
    #[serde(skip_serializing_if = "Vars::is_empty")]
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
    pub set: Vars,
}

impl Line {
    /// `nightly on main, with tier=full`.
    pub fn title(&self, job: &str) -> String {
        let mut title = job.to_owned();
        if !self.channels.is_empty() {
            title += &format!(" on {}", list(&self.channels));
        }
        if !self.set.is_empty() {
            let set = self.set.iter().map(|(name, value)| format!("{name}={value}"));
            title += &format!(", with {}", list(set));
        }
        title
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CaseHistory {
    pub job: String,
    #[serde(flatten)]
    pub line: Line,
    #[serde(flatten)]
    pub place: Place,
    pub name: String,
    /// It may be older than all of `results`.
    pub last_passing: Option<Occasion>,
    /// The first failure since then of a build that has never passed, if there is one. With no
    /// `last_passing` it is only the oldest on record.
    pub first_failing: Option<Occasion>,
    /// How many builds were published between those two.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub untested_builds: Option<u64>,
    /// Some build has both passed and failed it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub intermittent: bool,
    /// Of the results that passed, were flaky or failed: the share that were flaky, or were
    /// failures of a build that also passed.
    pub flake_rate: f64,
    /// Of the passes.
    pub median_seconds: Option<f32>,
    pub devices: Vec<DeviceHistory>,
    /// In the order of the line.
    pub results: Vec<PastResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PastResult {
    #[serde(flatten)]
    pub occasion: Occasion,
    pub status: Status,
    pub reason: Option<String>,
    /// Of its last pass, or else of its last attempt. Durations are within 1%.
    pub device: Option<DeviceName>,
    pub seconds: Option<f32>,
    pub failed_on: Vec<DeviceName>,
    pub kernel_ms: Option<f64>,
    pub solver: Option<String>,
}

/// In how many runs a case passed on one device, and in how many it failed there.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct DeviceHistory {
    pub device: DeviceName,
    pub passes: usize,
    pub failures: usize,
    pub median_seconds: Option<f32>,
}

/// The time that one model's convolutions have taken on one kind of device.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Trend {
    pub job: String,
    #[serde(flatten)]
    pub line: Line,
    #[serde(flatten)]
    pub place: Place,
    pub device_model: String,
    /// The list that the cases came from.
    pub model: Option<String>,
    /// In the order of the line.
    pub points: Vec<TrendPoint>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TrendPoint {
    #[serde(flatten)]
    pub occasion: Occasion,
    pub cases: u64,
    /// Two points are comparable only if they add up the same cases, which this stands for.
    #[serde(default)]
    pub case_set: String,
    pub kernel_ms: f64,
}
