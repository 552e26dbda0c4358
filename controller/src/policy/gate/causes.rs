//! Sorts a run's new failures by cause.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use gfxfarm_jobs::report::causes::{Heading, without_values};
use gfxfarm_jobs::report::{Answer, Status};
use serde::Serialize;

use crate::policy::blame::ORDER_DEPENDENT;
use crate::policy::results::{DeviceIndex, Failure, Score};

/// Any others get no control, and stay failed.
const MAX_CAUSES: usize = 10_000;
const SAMPLED_CASES: usize = 3;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct CauseKey {
    /// A task of the run.
    pub task: usize,
    /// Its counterpart in the baseline, if a control can say more than the run has.
    pub baseline_task: Option<usize>,
    answer: Answer,
    pattern: String,
}

pub struct Cause {
    pub key: CauseKey,
    /// That of its first case.
    pub failure: Failure,
    pub heading: Heading,
    pub first_case: String,
    pub cases: u64,
    /// For each device, a few of its cases that failed there.
    pub samples: BTreeMap<DeviceIndex, BTreeSet<String>>,
}

#[derive(Default)]
pub struct Causes(BTreeMap<CauseKey, Cause>);

impl CauseKey {
    /// `before` is the baseline's task, and its score of the same case.
    pub fn of(task: usize, before: Option<(usize, &Score)>, failure: &Failure) -> CauseKey {
        // A few cases alone would show neither of these, with either build.
        let is_elusive = failure.blame.answer == Answer::Intermittent
            || failure.blame.experiment.starts_with(ORDER_DEPENDENT);
        let has_passed = |score: &Score| matches!(score.status, Status::Passed | Status::Flaky);
        let passed = before.filter(|(_, score)| has_passed(score) && !is_elusive);
        let (baseline_task, answer) = (passed.map(|(task, _)| task), failure.blame.answer);
        CauseKey { task, baseline_task, answer, pattern: without_values(&failure.cause) }
    }

    pub fn matches(&self, failure: &Failure) -> bool {
        self.pattern == without_values(&failure.cause)
    }
}

impl Causes {
    pub fn add(&mut self, key: CauseKey, name: &str, failure: &Failure, failed_on: &[DeviceIndex]) {
        if self.0.len() >= MAX_CAUSES && !self.0.contains_key(&key) {
            return;
        }
        let cause = self.0.entry(key).or_insert_with_key(|key| Cause {
            key: key.clone(),
            failure: failure.clone(),
            heading: Heading::new(&failure.cause),
            first_case: name.to_owned(),
            cases: 0,
            samples: BTreeMap::new(),
        });
        cause.cases += 1;
        cause.heading.add(&failure.cause);
        for &device in failed_on {
            let sample = cause.samples.entry(device).or_default();
            if sample.len() < if failure.is_hang { 1 } else { SAMPLED_CASES } {
                sample.insert(name.to_owned());
            }
        }
    }

    pub fn largest_first(self) -> Vec<Cause> {
        let mut causes = Vec::from_iter(self.0.into_values());
        causes.sort_by_key(|cause| Reverse(cause.cases));
        causes
    }
}
