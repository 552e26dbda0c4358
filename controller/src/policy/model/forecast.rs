//! How long a listing's cases are expected to take.

use std::collections::BTreeMap;

use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::result::CaseIndex;
use gfxfarm_jobs::selection::Selection;
use serde::{Deserialize, Serialize};

use super::steps::Steps;

/// Programs report whole milliseconds, so a quick case reads as 0. It is taken to last this long.
pub const SHORTEST_SECONDS: f32 = 1e-5;
/// A device counts as slow from this multiple of the usual time.
pub const SLOW_PACE: f64 = 1.5;

/// The durations of earlier runs, matched to a new listing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Forecast {
    /// For each case, on a usual device; 0 if it has never passed.
    pub seconds: Vec<f32>,
    /// For the cases that have no duration.
    pub mean: f32,
    /// How many times longer than usual each slow device takes.
    pub slow: BTreeMap<DeviceName, f32>,
    /// The heavy cases, longest first, and then the rest by name, since a run of names is cheap to select.
    #[serde(with = "Steps")]
    pub order: Vec<CaseIndex>,
    /// The cases that hung when they last ran.
    pub hung: Selection,
}

impl Forecast {
    pub fn usual(&self, case: CaseIndex) -> Option<f64> {
        self.seconds
            .get(case as usize)
            .filter(|&&seconds| seconds > 0.0)
            .map(|&seconds| seconds.into())
    }

    pub fn seconds(&self, case: CaseIndex) -> f64 {
        self.usual(case).unwrap_or(self.mean.into())
    }

    pub fn pace(&self, device: &DeviceName) -> f64 {
        self.slow.get(device).map_or(1.0, |&pace| pace.into())
    }
}
