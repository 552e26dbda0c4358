//! The gate's decisions, the support matrix and comparisons of speed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Bisection, Place, Publication, RunTags};
use crate::blob::Digest;
use crate::device::Os;
use crate::id::{ChannelName, RunId};
use crate::job::GateRules;
use crate::report::{Blame, Counts, Status, Verdict};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct GateRequest {
    pub baseline: Option<RunId>,
    /// In place of `baseline`: the channel whose newest judged run of the job is compared with.
    pub baseline_channel: Option<ChannelName>,
    /// In place of the `gate:` block that the run was submitted with.
    pub rules: Option<GateRules>,
    /// Without this, each change that the first release cannot read is given as the nearest that
    /// it can: `machine_failure` as `unmeasured`, and `changed_failure` as `new_failure`.
    pub reads_newer_changes: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct GateReport {
    pub run: RunId,
    pub job: String,
    #[serde(flatten)]
    pub tags: RunTags,
    pub baseline: Option<RunId>,
    /// The baseline's published builds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub baseline_builds: Vec<Publication>,
    /// `None` while the run, `listing` or one of `measurements` is open.
    pub verdict: Option<Verdict>,
    /// All that keeps the gate from passing.
    pub reasons: Vec<String>,
    /// What a reader should know, though it decides nothing.
    pub notes: Vec<String>,
    pub targets: Vec<GateTarget>,
    pub changes: BTreeMap<Change, Changed>,
    pub known_issues: Vec<IssueReport>,
    /// The runs that time suspected slowdowns again: the baseline's build, then this one.
    pub measurements: Vec<RunId>,
    /// The run that finds which of the baseline's cases this run's variables select.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listing: Option<RunId>,
    pub support: Vec<SupportRow>,
    /// The new failures by cause, the largest first; at most a hundred.
    #[serde(default)]
    pub causes: Vec<FailureCause>,
    /// The runs that try new failures again: with the baseline's build, then with this one.
    #[serde(default)]
    pub controls: Vec<RunId>,
    /// One of `controls` is open. Until it ends, the failures that it tries count against the build.
    #[serde(default)]
    pub awaits_control: bool,
    /// Of the run's cases, as they stand when the report is asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bisections: Vec<Bisection>,
}

impl GateReport {
    pub fn experiments(&self) -> impl Iterator<Item = &RunId> {
        self.listing.iter().chain(&self.measurements).chain(&self.controls)
    }

    /// Puts the nearest old value, with the same verdict, in place of each newer one.
    pub fn for_first_release(mut self) -> GateReport {
        let nearest = [
            (Change::MachineFailure, Change::Unmeasured),
            (Change::ChangedFailure, Change::NewFailure),
        ];
        for (newer, older) in nearest {
            if let Some(Changed { count, cases }) = self.changes.remove(&newer) {
                let older = self.changes.entry(older).or_default();
                older.count += count;
                older.cases.extend(cases);
            }
        }
        self
    }
}

/// Cases of one suite that newly failed in the same way.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct FailureCause {
    #[serde(flatten)]
    pub place: Place,
    pub cause: String,
    pub cases: u64,
    /// The name of the first.
    #[serde(default)]
    pub example: String,
    pub blame: Blame,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct GateTarget {
    pub target: String,
    pub required: bool,
    pub verdict: Verdict,
    pub reasons: Vec<String>,
    pub counts: Counts,
    /// The cases that failed, were skipped or are gone, and that `gate:` or the baseline excuses.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub excused: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// How a case differs from the baseline, gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Change {
    NewFailure,
    ChangedFailure,
    ExpiredIssue,
    Slower,
    MachineFailure,
    Vanished,
    NewlySkipped,
    Unmeasured,
    OldFailure,
    KnownFailure,
    Flaky,
    Fixed,
    AcceptedMissing,
    SolverChanged,
    Noise,
}

impl Change {
    /// What one such case makes of its target.
    pub fn verdict(self) -> Verdict {
        match self {
            Change::NewFailure | Change::ChangedFailure | Change::ExpiredIssue | Change::Slower => {
                Verdict::Failed
            }
            Change::MachineFailure
            | Change::Vanished
            | Change::NewlySkipped
            | Change::Unmeasured => Verdict::Inconclusive,
            _ => Verdict::Passed,
        }
    }

    /// Follows `1 case` or `2 cases`.
    pub fn describe(self) -> &'static str {
        match self {
            Change::NewFailure => "newly failed",
            Change::ChangedFailure => "failed in another way than in the baseline",
            Change::ExpiredIssue => "failed under a known issue that has expired",
            Change::Slower => "became slower",
            Change::MachineFailure => "failed on a machine where the last good build now fails too",
            Change::Vanished => "vanished",
            Change::NewlySkipped => "became skipped",
            Change::Unmeasured => "looked slower, which has not been confirmed or cleared",
            Change::OldFailure => "failed in the baseline too",
            Change::KnownFailure => "failed under a known issue",
            Change::Flaky => "passed only on retry",
            Change::Fixed => "got fixed",
            Change::AcceptedMissing => "vanished or became skipped, as `gate:` accepts",
            Change::SolverChanged => "changed solver",
            Change::Noise => "looked slower, but not when measured again",
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Changed {
    pub count: u64,
    /// At most a thousand, those on required targets first.
    pub cases: Vec<ChangedCase>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ChangedCase {
    #[serde(flatten)]
    pub place: Place,
    pub name: String,
    pub detail: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct IssueReport {
    pub case: String,
    /// An http or https URL with no spaces, quotes or angle brackets.
    pub link: String,
    pub expires: String,
    pub expired: bool,
    /// The cases that it matches.
    pub counts: Counts,
    /// They have passed in enough of the line's runs to rule out luck.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub now_passes: bool,
}

impl IssueReport {
    /// Whether some of its cases ran, and each passed at once.
    pub fn has_passed(&self) -> bool {
        let Counts { total, passed, skipped, .. } = self.counts;
        passed > 0 && passed + skipped == total
    }

    /// Why someone should look at it, if they should.
    pub fn remark(&self) -> Option<&'static str> {
        match self.expired {
            _ if self.now_passes => Some("now passes"),
            true => Some("has expired"),
            false if self.counts.total == 0 => Some("matches no case"),
            false => None,
        }
    }
}

/// What one run shows about an architecture on an operating system.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct SupportRow {
    pub arch: String,
    /// `None` if the job names none and the farm has no such device.
    pub os: Option<Os>,
    pub build: Option<Digest>,
    pub build_passing: bool,
    pub sanity_tested: bool,
    pub release_ready: bool,
    /// Why it gets no further.
    pub reason: Option<String>,
}

/// A run, or one variant of its suites.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct CompareQuery {
    pub before: RunId,
    pub after: RunId,
    pub before_variant: Option<String>,
    pub after_variant: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Comparison {
    pub models: Vec<ModelSpeedup>,
    /// Worst first.
    pub cases: Vec<CaseSpeedup>,
    /// Cases that were timed on one side only, or on different kinds of device.
    pub unpaired: u64,
    pub statuses: Vec<StatusChange>,
}

/// Speed-ups are the time before over the time after, so more is better.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ModelSpeedup {
    #[serde(flatten)]
    pub place: Place,
    pub device_model: String,
    pub model: Option<String>,
    pub cases: u64,
    pub before_ms: f64,
    pub after_ms: f64,
    /// Of the totals.
    pub speedup: f64,
    /// Of the cases' own speed-ups.
    pub geometric_mean: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CaseSpeedup {
    #[serde(flatten)]
    pub place: Place,
    pub name: String,
    pub before_ms: f64,
    pub after_ms: f64,
    pub speedup: f64,
    pub before_solver: Option<String>,
    pub after_solver: Option<String>,
}

/// `None` is a case that is not there.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct StatusChange {
    #[serde(flatten)]
    pub place: Place,
    pub name: String,
    pub before: Option<Status>,
    pub after: Option<Status>,
}
