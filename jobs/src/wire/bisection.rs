//! The search for the build in which a case began to fail, or became slower.

use serde::{Deserialize, Serialize};

use super::{Place, Publication};
use crate::id::{BisectionId, DeviceName, RunId};
use crate::report::RunState;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NewBisection {
    #[serde(flatten)]
    pub place: Place,
    pub case: String,
    /// Of the device's time.
    pub budget_seconds: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Bisection {
    pub id: BisectionId,
    #[serde(flatten)]
    pub place: Place,
    pub case: String,
    pub device: DeviceName,
    pub state: RunState,
    /// The version of the newest build that was shown good, once it has ended.
    pub last_good: Option<String>,
    /// The version of the oldest build after it that was shown bad.
    pub first_bad: Option<String>,
    pub last_good_build: Option<Publication>,
    pub first_bad_build: Option<Publication>,
    /// The versions between those two, of which any could be the first bad one.
    pub untested: Vec<String>,
    pub builds_tested: usize,
    /// How sure the answer is, or why there is none.
    pub notes: Vec<String>,
    pub steps: Vec<BisectionStep>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct BisectionStep {
    pub version: String,
    pub run: RunId,
    /// `None` while its run is open.
    pub finding: Option<String>,
}

impl Bisection {
    /// The one build that is to blame, if that is known.
    pub fn culprit(&self) -> Option<&Publication> {
        let is_exact = self.last_good_build.is_some() && self.untested.is_empty();
        self.first_bad_build.as_ref().filter(|_| is_exact)
    }

    /// The answer, or how far it has come. It follows the case's name.
    pub fn headline(&self) -> String {
        let name = |build: &Publication| match &build.commit {
            Some(commit) => format!("{build} (commit {commit})"),
            None => build.to_string(),
        };
        let ends = self.last_good_build.as_ref().zip(self.first_bad_build.as_ref());
        match (self.state, ends.map(|(good, bad)| (name(good), name(bad)))) {
            (RunState::Running, _) => format!("is being bisected on {}", self.device),
            (_, Some((good, bad))) if self.untested.is_empty() => {
                format!("was broken by {bad}; the last good build is {good}")
            }
            (_, Some((good, bad))) => {
                format!("was broken after {good}, and by {bad} at the latest")
            }
            (RunState::Cancelled, None) => "was being bisected, until that was cancelled".into(),
            (RunState::Finished, None) => "could not be traced to a build".into(),
        }
    }
}
