//! An ended run boiled down to one result for each case: all that the gate, comparisons and case
//! histories ever read of it. It is frozen as JSON, so no stored field is ever renamed.

use std::collections::{BTreeMap, HashMap};

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::device::Versions;
use gfxfarm_jobs::id::{DeviceName, RunId};
use gfxfarm_jobs::job::Vars;
use gfxfarm_jobs::report::{Blame, Counts, SUITE_CASE, Status, TargetReport};
use gfxfarm_jobs::suite::name::without_entry;
use gfxfarm_jobs::target::{Pool, Target};
use gfxfarm_jobs::wire::{Place, RunSummary};
use serde::{Deserialize, Serialize};

use super::contents::Listings;
use super::failure_kind::FailureKind;
use crate::policy::blame::Budget;
use crate::policy::model::{GateSettings, Time};

/// Small, however many cases the run has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scorecard {
    pub summary: RunSummary,
    /// Its place among the job's runs.
    pub dated: Time,
    pub set: Vars,
    pub retry_of: Option<RunId>,
    pub drill: bool,
    #[serde(rename = "is_sample")]
    pub is_experiment: bool,
    #[serde(rename = "terms")]
    pub gate: GateSettings,
    /// What the job names and the run leaves out.
    pub notes: Vec<String>,
    pub targets: Vec<(Target, TargetReport)>,
    /// For each target, all but its failures that keeps it from passing.
    pub doubts: Vec<Vec<String>>,
    #[serde(rename = "sheets")]
    pub tasks: Vec<TaskScore>,
    pub devices: Vec<(DeviceName, Pool)>,
    /// As each device's last shards gave them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub versions: BTreeMap<DeviceName, Versions>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskScore {
    pub place: Place,
    pub part: String,
    /// A position in [`Scorecard::targets`].
    pub target: usize,
    pub listing: Option<Digest>,
    pub counts: Counts,
    pub has_pass: bool,
    /// What the suite requires and the build does not have.
    pub lacks: Option<String>,
    /// The `(suite)` case.
    pub own: Option<Score>,
    pub totals: Vec<Total>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget_left: Option<Budget>,
}

/// The timed cases of one model on one kind of device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Total {
    pub pool: Pool,
    pub model: Option<String>,
    pub cases: u64,
    /// The sum of the cases' fingerprints. The first release kept none.
    #[serde(default)]
    pub case_set: Option<u64>,
    pub kernel_ms: f64,
}

/// A position in [`Scorecard::devices`].
pub type DeviceIndex = u32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Score {
    pub status: Status,
    /// Of the last pass, or else of the last attempt.
    pub device: Option<DeviceIndex>,
    pub seconds: f32,
    /// A case that simply passed, and was not timed, has none.
    pub note: Option<Box<Note>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub reason: Option<String>,
    pub failed_on: Vec<DeviceIndex>,
    pub timing: Option<Timing>,
    /// For a failed case, unless the first release judged it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// For a failed or flaky case, unless the first release scored it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kinds: Vec<FailureKind>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// As the run's summary heads it.
    pub cause: String,
    pub is_hang: bool,
    pub blame: Blame,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// Above zero, and finite.
    pub kernel_ms: f64,
    pub solver: Option<String>,
    pub model: Option<String>,
}

/// A scorecard with all of its cases.
pub struct Results {
    pub card: Scorecard,
    /// For each task: its listing's `names`, then its `skipped`.
    pub scores: Vec<Vec<Score>>,
    pub listings: Listings,
}

/// A case, with its score before and after. It has at least one.
pub type Pair<'a> = (&'a str, Option<&'a Score>, Option<&'a Score>);

impl Score {
    pub fn reason(&self) -> Option<&str> {
        self.note.as_ref()?.reason.as_deref()
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.note.as_ref()?.failure.as_ref()
    }

    pub fn kinds(&self) -> &[FailureKind] {
        self.note.as_ref().map_or(&[], |note| &note.kinds)
    }

    /// Whether both failed, and in no way that they share.
    pub fn fails_otherwise_than(&self, other: &Score) -> bool {
        let is_shared = |own: &FailureKind| other.kinds().iter().any(|it| it.is_same_as(own));
        !self.kinds().is_empty() && !other.kinds().is_empty() && !self.kinds().iter().any(is_shared)
    }

    pub fn timing(&self) -> Option<&Timing> {
        self.note.as_ref()?.timing.as_ref()
    }
}

impl Scorecard {
    pub fn device(&self, score: &Score) -> Option<&(DeviceName, Pool)> {
        self.devices.get(score.device? as usize)
    }

    pub fn timed<'a>(&'a self, score: &'a Score) -> Option<(&'a Pool, &'a Timing)> {
        Some((&self.device(score)?.1, score.timing()?))
    }

    pub fn listings(&self) -> impl Iterator<Item = Digest> {
        self.tasks.iter().filter_map(|task| task.listing)
    }

    pub fn tasks_of(&self, target: usize) -> impl Iterator<Item = &TaskScore> + Clone {
        self.tasks.iter().filter(move |task| task.target == target)
    }

    /// The task that means here what `other` means in its own run. Only checks that need no GPU
    /// can be there twice, once for each build, and `nth` tells those apart.
    pub fn task_like(&self, place: &Place, part: &str, nth: usize) -> Option<usize> {
        let alike =
            |&index: &usize| self.tasks[index].place == *place && self.tasks[index].part == part;
        (0..self.tasks.len()).filter(alike).nth(nth)
    }

    /// How many tasks of the same place and part come before this one.
    pub fn rank(&self, task: usize) -> usize {
        let TaskScore { place, part, .. } = &self.tasks[task];
        self.tasks[..task].iter().filter(|it| it.place == *place && it.part == *part).count()
    }

    /// The task of `other` that means what this run's `task` does.
    pub fn counterpart(&self, task: usize, other: &Scorecard) -> Option<usize> {
        other.task_like(&self.tasks[task].place, &self.tasks[task].part, self.rank(task))
    }

    /// A suite of which the other run has left more undone than this one.
    pub fn suite_run_less_in(&self, other: &Scorecard) -> Option<&str> {
        let undone = |task: &TaskScore| (task.listing.is_none(), task.counts.not_run);
        let mut tasks = self.tasks.iter().enumerate();
        let (_, task) = tasks.find(|&(index, task)| {
            self.counterpart(index, other).is_some_and(|it| undone(&other.tasks[it]) > undone(task))
        })?;
        Some(&task.place.suite)
    }
}

impl Results {
    /// How often a case occurs in its list.
    pub fn occurrences(&self, task: usize, case: &str) -> u32 {
        let listing = self.card.tasks[task].listing.and_then(|digest| self.listings.get(&digest));
        listing.map_or(1, |listing| listing.occurrences_of(case))
    }

    pub fn cases(&self, task: usize) -> impl Iterator<Item = (&str, &Score)> {
        let TaskScore { listing, own, .. } = &self.card.tasks[task];
        let listing = listing.and_then(|digest| self.listings.get(&digest));
        let listed = listing.into_iter().flat_map(|it| it.all_names()).zip(&self.scores[task]);
        own.iter().map(|own| (SUITE_CASE, own)).chain(listed)
    }
}

/// Matches two tasks' cases by name, in the order of `after` and then of those that it lacks.
pub fn paired<'a>(
    before: Option<(&'a Results, usize)>,
    after: Option<(&'a Results, usize)>,
) -> Vec<Pair<'a>> {
    let cases = |side: Option<(&'a Results, usize)>| {
        side.into_iter().flat_map(|(results, task)| results.cases(task))
    };
    // A run with repeats has a name several times.
    let mut earlier =
        HashMap::<_, _>::from_iter(cases(before).map(|(name, it)| (name, (it, false))));
    let mut pairs = Vec::from_iter(cases(after).map(|(name, score)| {
        let old = earlier.get_mut(name).map(|(old, is_paired)| {
            *is_paired = true;
            *old
        });
        (name, old, Some(score))
    }));
    let mut gone = Vec::from_iter(cases(before).filter(|(name, _)| !earlier[name].1));
    if !gone.is_empty() {
        let new = pairs.iter_mut().filter(|(_, before, _)| before.is_none());
        let mut new = HashMap::<_, _>::from_iter(new.map(|(name, before, _)| (*name, before)));
        gone.retain(|&(name, score)| {
            let renamed = without_entry(name).and_then(|name| new.remove(name.as_str()));
            renamed.map(|before| *before = Some(score)).is_none()
        });
    }
    pairs.extend(gone.into_iter().map(|(name, score)| (name, Some(score), None)));
    pairs
}
