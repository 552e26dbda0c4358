//! The report of a run: the JSON that `--json` writes.

mod blame;
pub mod causes;
pub mod repro;
mod values;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

pub use self::blame::{Answer, Blame};
use crate::blob::Digest;
use crate::device::CPU_ARCH;
use crate::fault::Fault;
use crate::id::{AgentName, RunId};
use crate::result::{Finding, Measurement, Outcome};
use crate::wire::{EvidenceRef, RunTags};

pub const VERSION: u32 = 1;
/// The case that answers for a suite when none of its own is in flight.
pub const SUITE_CASE: &str = "(suite)";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Report {
    pub version: u32,
    pub run: RunId,
    pub job: String,
    #[serde(flatten)]
    pub tags: RunTags,
    pub retry_of: Option<RunId>,
    pub state: RunState,
    pub drill: bool,
    /// `None` while the run is open.
    pub verdict: Option<Verdict>,
    pub reasons: Vec<String>,
    pub seconds: f64,
    pub counts: Counts,
    pub targets: Vec<TargetReport>,
    pub cases: Vec<CaseReport>,
}

impl Report {
    /// Such a run says nothing about any GPU.
    pub fn is_cpu_only(&self) -> bool {
        let arches = || self.targets.iter().filter_map(|it| it.target.split([':', '/']).next());
        arches().any(|arch| arch == CPU_ARCH)
            && arches().all(|arch| matches!(arch, CPU_ARCH | "any"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    Running,
    Finished,
    Cancelled,
}

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    Inconclusive,
    Failed,
}

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Passed,
    Skipped,
    Flaky,
    NotRun,
    Failed,
}

macro_rules! display_as_serialized {
    ($($name:ident),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
display_as_serialized!(RunState, Verdict, Status);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Counts {
    pub total: u64,
    pub passed: u64,
    pub flaky: u64,
    pub failed: u64,
    pub skipped: u64,
    pub not_run: u64,
}

impl Counts {
    /// Cases with no status yet are `None`.
    pub fn add(&mut self, status: Option<Status>, cases: u64) {
        self.total += cases;
        if let Some(status) = status {
            *self.of(status) += cases;
        }
    }

    pub fn of(&mut self, status: Status) -> &mut u64 {
        match status {
            Status::Passed => &mut self.passed,
            Status::Flaky => &mut self.flaky,
            Status::Failed => &mut self.failed,
            Status::Skipped => &mut self.skipped,
            Status::NotRun => &mut self.not_run,
        }
    }

    pub fn settled(&self) -> u64 {
        self.passed + self.flaky + self.failed + self.skipped + self.not_run
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Counts) {
        self.total += other.total;
        self.passed += other.passed;
        self.flaky += other.flaky;
        self.failed += other.failed;
        self.skipped += other.skipped;
        self.not_run += other.not_run;
    }
}

/// `12 passed, 1 flaky`, leaving out what is zero.
impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed", self.passed)?;
        let others = [
            (self.flaky, "flaky"),
            (self.failed, "failed"),
            (self.skipped, "skipped"),
            (self.not_run, "not run"),
        ];
        others
            .iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, word)| write!(f, ", {count} {word}"))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TargetReport {
    pub target: String,
    pub required: bool,
    pub build: Option<Digest>,
    /// The GPU runtimes that the target's programs had loaded.
    pub runtimes: Vec<String>,
    /// The volunteers whose results no independent machine could repeat, unless the job trusts them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unconfirmed: Vec<String>,
    pub verdict: Option<Verdict>,
    pub reasons: Vec<String>,
    pub counts: Counts,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CaseReport {
    pub suite: String,
    pub variant: Option<String>,
    pub target: String,
    /// Only for cases that run once in each pool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    pub name: String,
    /// `None` while the case is undecided.
    pub status: Option<Status>,
    pub reason: Option<String>,
    /// For a case that has failed an attempt and has a status. The first release gave none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blame: Option<Blame>,
    /// For a failed case: the link of the job's known issue that it falls under.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known_issue: Option<String>,
    /// It rests on the word of one volunteer, whose results nobody else could repeat.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unconfirmed: bool,
    pub findings: Vec<Finding>,
    /// Those of the last attempt that has any.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub measurements: BTreeMap<String, Measurement>,
    pub attempts: Vec<AttemptReport>,
}

impl CaseReport {
    /// `miopen[ck-off] on gfx1201/linux`.
    pub fn origin(&self) -> String {
        origin(&self.suite, self.variant.as_deref(), self.pool.as_ref().unwrap_or(&self.target))
    }
}

pub fn origin(suite: &str, variant: Option<&str>, place: &str) -> String {
    match variant {
        Some(variant) => format!("{suite}[{variant}] on {place}"),
        None => format!("{suite} on {place}"),
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct AttemptReport {
    pub agent: AgentName,
    pub device: String,
    /// The number of the shard within the run.
    pub shard: u32,
    pub seconds: f32,
    pub outcome: Outcome,
    pub fault: Option<Fault>,
    pub counted: bool,
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<EvidenceRef>,
}
