//! The table of contents of a run's cases. They are numbered through the whole run: for each task
//! its `(suite)` case, its listed cases, and those that its listing skips.

use std::collections::HashMap;
use std::sync::Arc;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::job::KnownIssue;
use gfxfarm_jobs::report::{AttemptReport, CaseReport, SUITE_CASE, Status};
use gfxfarm_jobs::result::CaseIndex;
use gfxfarm_jobs::suite::Listing;
use serde::{Deserialize, Serialize};

use super::case::{AttemptResult, CaseResult};
use super::judged::{Judged, PassedCheck, RunOutline};
use crate::policy::model::TaskIndex;

pub type Listings = HashMap<Digest, Arc<Listing>>;

/// Frozen as JSON, so a field may be added, with a default, but never renamed.
#[derive(Serialize, Deserialize)]
pub struct Contents {
    tasks: Vec<TaskContents>,
    total: u64,
    /// For each shard.
    devices: Vec<DeviceName>,
}

#[derive(Serialize, Deserialize)]
struct TaskContents {
    suite: String,
    variant: Option<String>,
    target: String,
    pool: Option<String>,
    listing: Option<Digest>,
    /// The number of its first case.
    first: u64,
    has_suite_case: bool,
    listed: u32,
    passed_checks: Vec<PassedCheck>,
    /// Those that apply here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    known_issues: Vec<KnownIssue>,
}

impl Contents {
    pub fn of(outline: &RunOutline) -> Contents {
        let (mut tasks, mut first) = (Vec::new(), 0);
        for (index, (task, plan)) in outline.tasks.iter().zip(&outline.plan.tasks).enumerate() {
            let (place, issues) =
                (outline.plan.place(index), &outline.plan.gate.rules.known_issues);
            let issues = issues.iter().filter(|issue| issue.pattern().applies_to(&place));
            tasks.push(TaskContents {
                suite: plan.choice.suite.clone(),
                variant: plan.choice.variant.clone(),
                target: outline.plan.target_of(index).devices.to_string(),
                pool: plan.pool.as_ref().map(ToString::to_string),
                listing: task.listing.as_ref().map(|listed| listed.digest),
                first,
                has_suite_case: task.suite_case.is_some(),
                listed: task.listed(),
                passed_checks: task.passed_checks.clone(),
                known_issues: issues.cloned().collect(),
            });
            first += task.counts.total;
        }
        let devices = outline.shards.iter().map(|shard| shard.summary.device.clone()).collect();
        Contents { tasks, total: first, devices }
    }

    /// How many cases the run has.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// Each task's suite and target.
    pub fn places(&self) -> impl Iterator<Item = (&str, &str)> {
        self.tasks.iter().map(|task| (task.suite.as_str(), task.target.as_str()))
    }

    /// Each shard's device.
    pub fn devices(&self) -> &[DeviceName] {
        &self.devices
    }

    pub fn listings(&self) -> impl Iterator<Item = Digest> {
        self.tasks.iter().filter_map(|task| task.listing)
    }

    /// Every case's number, task and name, in order.
    pub fn names<'a>(
        &'a self,
        listings: &'a Listings,
    ) -> impl Iterator<Item = (u64, TaskIndex, &'a str)> {
        self.tasks.iter().enumerate().flat_map(|(index, task)| {
            let listing = task.listing.and_then(|digest| listings.get(&digest));
            let listed = listing.into_iter().flat_map(|listing| listing.all_names());
            let names = task.has_suite_case.then_some(SUITE_CASE).into_iter().chain(listed);
            (task.first..).zip(names).map(move |(number, name)| (number, index, name))
        })
    }

    /// The number and task of each case of this name, given where it is in each listing.
    pub fn find(
        &self,
        name: &str,
        positions: &HashMap<Digest, Vec<usize>>,
    ) -> Vec<(u64, TaskIndex)> {
        let mut found = Vec::new();
        for (index, task) in self.tasks.iter().enumerate() {
            if task.has_suite_case && name == SUITE_CASE {
                found.push((task.first, index));
            }
            let own = task.listing.and_then(|digest| positions.get(&digest)).into_iter().flatten();
            found.extend(own.map(|&position| (task.first_listed() + position as u64, index)));
        }
        found
    }

    /// The number, task and index of each case that there was to run, in order.
    pub fn listed(&self) -> impl Iterator<Item = (u64, TaskIndex, CaseIndex)> {
        self.tasks.iter().enumerate().flat_map(|(index, task)| {
            (0..task.listed).map(move |case| (task.first_listed() + u64::from(case), index, case))
        })
    }

    pub(super) fn passed_checks(&self) -> impl Iterator<Item = (TaskIndex, &PassedCheck)> {
        let tasks = self.tasks.iter().enumerate();
        tasks.flat_map(|(index, task)| task.passed_checks.iter().map(move |check| (index, check)))
    }

    /// A case with no index is `(suite)`. One whose listing is not among these is left out.
    pub fn reports(
        &self,
        cases: impl Iterator<Item = (TaskIndex, Option<CaseIndex>, CaseResult)>,
        listings: &Listings,
    ) -> impl Iterator<Item = CaseReport> {
        cases.filter_map(|(task, case, result)| {
            let Some(case) = case else { return Some(self.report(task, SUITE_CASE, result)) };
            let listing = listings.get(&self.tasks[task].listing?)?;
            Some(self.report(task, listing.names.get(case as usize)?, result.named(Some(listing))))
        })
    }

    pub fn report(&self, task: TaskIndex, name: &str, result: CaseResult) -> CaseReport {
        let TaskContents { suite, variant, target, pool, known_issues, .. } = &self.tasks[task];
        let issue = known_issues
            .iter()
            .find(|it| result.status == Some(Status::Failed) && it.case.matches(name));
        let details =
            || result.attempts.iter().filter_map(|it| Some((it, it.execution.details()?)));
        // A case that passed is described by the pass that counted.
        let is_telling = |it: &AttemptResult| {
            result.status < Some(Status::NotRun)
                && !it.uncounted
                && !it.execution.outcome().is_failure()
        };
        let measured = details().filter(|(_, details)| !details.measurements.is_empty());
        let measured = measured.max_by_key(|(attempt, _)| is_telling(attempt));
        let found = details().rfind(|(it, details)| !it.uncounted && !details.findings.is_empty());
        CaseReport {
            suite: suite.clone(),
            variant: variant.clone(),
            target: target.clone(),
            pool: pool.clone(),
            name: name.to_owned(),
            findings: found.map(|(_, details)| details.findings.clone()).unwrap_or_default(),
            measurements: measured.map(|(_, it)| it.measurements.clone()).unwrap_or_default(),
            attempts: result.attempts.iter().filter_map(|it| self.attempt_report(it)).collect(),
            status: result.status,
            reason: result.reason,
            blame: result.blame,
            known_issue: issue.map(|issue| issue.link.to_string()),
            unconfirmed: result.unconfirmed,
        }
    }

    fn attempt_report(&self, attempt: &AttemptResult) -> Option<AttemptReport> {
        let AttemptResult { shard, execution, uncounted, caveat } = attempt;
        let device = self.devices.get(*shard as usize)?;
        let reason = match (execution.reason(), caveat.as_deref()) {
            (Some(reason), Some(caveat)) => Some(format!("{reason} ({caveat})")),
            (reason, caveat) => reason.or(caveat).map(String::from),
        };
        Some(AttemptReport {
            agent: device.agent.clone(),
            device: device.id.clone(),
            shard: *shard,
            seconds: execution.seconds(),
            outcome: execution.outcome(),
            fault: execution.fault(),
            counted: !uncounted,
            reason,
            evidence: execution.evidence(),
        })
    }
}

impl TaskContents {
    fn first_listed(&self) -> u64 {
        self.first + u64::from(self.has_suite_case)
    }
}

/// Every case's result, in the order of their numbers.
pub fn every_case<'a>(
    run: &'a dyn Judged,
    outline: &'a RunOutline,
    listings: &'a Listings,
) -> impl Iterator<Item = CaseResult> {
    outline.tasks.iter().enumerate().flat_map(|(index, task)| {
        let listing = task.listing.as_ref().and_then(|listed| listings.get(&listed.digest));
        let skipped = listing.into_iter().flat_map(|listing| &listing.skipped);
        let listed = (0..task.listed()).map(run.cases(index));
        let listed = listed.map(move |case| case.named(listing.map(|it| &**it)));
        let skipped = skipped.map(|(_, why)| CaseResult::skipped(why));
        task.suite_case.clone().into_iter().chain(listed).chain(skipped)
    })
}
