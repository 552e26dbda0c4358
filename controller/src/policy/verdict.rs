//! Adds statuses up to verdicts, each with its reasons.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::report::{Counts, RunState, Status, TargetReport, Verdict};
use gfxfarm_jobs::target::{Pool, Target};
use gfxfarm_jobs::text::{count, list};
use gfxfarm_jobs::wire::RunSummary;

use super::Run;
use super::event::TaskIndex;
use super::ledger::Shard;
use super::task::{LISTING, Phase};

/// A target may have this many flaky cases, or this share of its cases if that is more.
const FLAKY_CASES: u64 = 5;
const FLAKY_ONE_IN: u64 = 1000;

/// How a pool behaved under one build in one run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolRecord {
    pub pool: String,
    pub build: Option<Digest>,
    pub moved: u32,
}

impl Run {
    pub fn summary(&self) -> RunSummary {
        RunSummary {
            run: self.id.clone(),
            job: self.plan.name.clone(),
            state: self.ending.as_ref().map_or(RunState::Running, |ending| ending.state),
            verdict: self.ending.as_ref().map(|_| self.verdict(&self.target_reports(&[])).0),
            submitted_at: self.submitted.0,
            counts: self.counts_of(0..self.tasks.len()),
        }
    }

    pub(super) fn counts_of(&self, tasks: impl IntoIterator<Item = TaskIndex>) -> Counts {
        let mut sum = Counts::default();
        for index in tasks {
            let task = &self.tasks[index];
            let mut counts = task.cases.counts;
            if task.is_over() {
                counts.not_run += counts.total - counts.settled();
            }
            counts.add(
                Some(Status::Skipped),
                task.listing.as_ref().map_or(0, |listed| listed.skipped.into()),
            );
            if let Some((status, _)) = self.suite_case(index) {
                counts.add(status, 1);
            }
            sum += counts;
        }
        sum
    }

    /// The status and reason of the task's `(suite)` case, if it has one.
    pub(super) fn suite_case(
        &self,
        index: TaskIndex,
    ) -> Option<(Option<Status>, Option<Cow<'_, str>>)> {
        if let Some(lacks) = &self.plan.tasks[index].lacks {
            return Some((Some(Status::Failed), Some(lacks.into())));
        }
        let task = &self.tasks[index];
        let never_listed = task.is_over() && task.listing.is_none();
        let incidents = task.incidents.iter().enumerate();
        let charged =
            incidents.filter(|&(index, it)| it.is_charged() || (index == LISTING && never_listed));
        let rulings = charged.map(|(_, incident)| match (incident.ruling(), &task.phase) {
            (Some((status, reason)), _) => (Some(status), reason),
            (None, Phase::Halted(reason)) => (Some(Status::NotRun), Some(reason.into())),
            (None, _) => (None, None),
        });
        rulings
            .max_by_key(|&(status, _)| (status == Some(Status::Failed), status.is_none(), status))
    }

    /// `precedents` are other runs' recent records of the same pools.
    pub(super) fn target_reports(&self, precedents: &[PoolRecord]) -> Vec<TargetReport> {
        let mut reports = Vec::new();
        for (index, target) in self.plan.targets.iter().enumerate() {
            let tasks = Vec::from_iter(
                (0..self.tasks.len()).filter(|&task| self.plan.tasks[task].target == index),
            );
            let counts = self.counts_of(tasks.iter().copied());
            let runtimes =
                self.shards_of(index).filter_map(|shard| shard.close.as_ref()?.runtime.clone());
            let mut reasons = self.doubts(index, &tasks, counts, precedents);
            let verdict = match (counts.failed, reasons.is_empty()) {
                (0, true) => Verdict::Passed,
                (0, false) => Verdict::Inconclusive,
                (failed, _) => {
                    reasons.insert(0, format!("{} failed", count(failed, "case")));
                    Verdict::Failed
                }
            };
            let mut unconfirmed: BTreeSet<_> =
                tasks.iter().flat_map(|&task| self.unconfirmed(task)).collect();
            if !unconfirmed.is_empty() {
                let owners = list(&unconfirmed);
                reasons
                    .push(format!("no independent machine could repeat the results from {owners}"));
            }
            unconfirmed.retain(|owner| !self.plan.trust.iter().any(|trusted| trusted == owner));
            reports.push(TargetReport {
                target: target.devices.to_string(),
                required: target.required,
                build: target.build.as_ref().map(|build| build.digest()),
                runtimes: Vec::from_iter(runtimes.collect::<BTreeSet<_>>()),
                unconfirmed: unconfirmed.into_iter().map(String::from).collect(),
                verdict: tasks.iter().all(|&task| self.tasks[task].is_over()).then_some(verdict),
                reasons,
                counts,
            });
        }
        reports
    }

    pub(super) fn verdict(&self, targets: &[TargetReport]) -> (Verdict, Vec<String>) {
        let required = targets.iter().filter(|target| target.required);
        let mut verdict =
            required.map(|target| target.verdict.unwrap_or(Verdict::Inconclusive)).max();
        let mut reasons = self.plan.gaps.clone();
        if !reasons.is_empty() {
            verdict = verdict.max(Some(Verdict::Inconclusive));
        } else if verdict.is_none() {
            reasons.push("there was no required target".to_owned());
        }
        for target in targets {
            let optional = if target.required { "" } else { " (not required)" };
            reasons.extend(
                target
                    .reasons
                    .iter()
                    .map(|reason| format!("{}{optional}: {reason}", target.target)),
            );
        }
        (verdict.unwrap_or(Verdict::Inconclusive), reasons)
    }

    /// All that keeps a target with no failure from passing.
    pub(super) fn doubts(
        &self,
        target: usize,
        tasks: &[TaskIndex],
        counts: Counts,
        precedents: &[PoolRecord],
    ) -> Vec<String> {
        let build = self.plan.targets[target].build.as_ref().map(|build| build.digest());
        let sick = self
            .pools_of(target)
            .into_iter()
            .filter(|pool| self.ledger.health(pool).is_sick(self.plan.retry));
        let mut doubts =
            Vec::from_iter(sick.map(|pool| self.describe_sickness(pool, build, precedents)));

        let mut suites: BTreeMap<_, Vec<TaskIndex>> = BTreeMap::new();
        for &task in tasks {
            let choice = &self.plan.tasks[task].choice;
            suites.entry((&choice.suite, &choice.variant)).or_default().push(task);
        }
        for ((suite, variant), parts) in suites {
            let name = variant
                .as_ref()
                .map_or_else(|| suite.clone(), |variant| format!("{suite}[{variant}]"));
            let counts = self.counts_of(parts.iter().copied());
            if counts.not_run > 0 {
                let halt = parts.iter().find_map(|&part| match &self.tasks[part].phase {
                    Phase::Halted(reason) => Some(format!(": {reason}")),
                    _ => None,
                });
                doubts.push(format!(
                    "{} of {name} did not run{}",
                    count(counts.not_run, "case"),
                    halt.unwrap_or_default()
                ));
            } else if !parts.iter().any(|&it| self.has_evidence(it)) {
                let is_over = parts.iter().all(|&part| self.tasks[part].is_over());
                doubts.extend(is_over.then(|| format!("{name} has neither a pass nor a failure")));
            }
        }

        let allowed = self
            .plan
            .retry
            .max_flaky
            .map_or(FLAKY_CASES.max(counts.total / FLAKY_ONE_IN), u64::from);
        if counts.flaky > allowed {
            doubts.push(format!(
                "{} flaky, more than the {allowed} allowed",
                count(counts.flaky, "case")
            ));
        }
        doubts
    }

    /// A `(suite)` that was merely flaky has tested nothing.
    pub(super) fn has_evidence(&self, task: TaskIndex) -> bool {
        self.tasks[task].cases.has_pass || self.counts_of([task]).failed > 0
    }

    /// An unstable build looks just like a sick pool, and only other builds can tell them apart.
    fn describe_sickness(
        &self,
        pool: &Pool,
        build: Option<Digest>,
        precedents: &[PoolRecord],
    ) -> String {
        let others =
            precedents.iter().filter(|it| it.pool == pool.to_string() && it.build != build);
        let (faulted, clean): (Vec<_>, Vec<_>) = others.partition(|record| record.moved > 0);
        let context = match (faulted.len(), clean.len()) {
            (0, 0) => {
                "no other build has run there recently, so an unstable build would look the same"
                    .to_owned()
            }
            (0, clean) => format!(
                "other builds recently ran clean there ({}), so this one may be unstable",
                count(clean, "run")
            ),
            (faulted, clean) => format!(
                "other builds recently faulted there too ({faulted} of {})",
                count(faulted + clean, "run")
            ),
        };
        let (moved, budget) = (self.ledger.health(pool).moved, self.plan.retry.fault_budget);
        format!(
            "the pool {pool} is sick: {} moved between cases, over the budget of {budget}; {context}",
            count(moved, "GPU fault")
        )
    }

    pub fn pool_records(&self) -> Vec<PoolRecord> {
        let mut records = Vec::new();
        for (index, target) in self.plan.targets.iter().enumerate() {
            for pool in
                self.pools_of(index).into_iter().filter(|pool| self.ledger.health(pool).passes > 0)
            {
                let build = target.build.as_ref().map(|build| build.digest());
                records.push(PoolRecord {
                    pool: pool.to_string(),
                    build,
                    moved: self.ledger.health(pool).moved,
                });
            }
        }
        records
    }

    fn shards_of(&self, target: usize) -> impl Iterator<Item = &Shard> {
        self.ledger
            .shards
            .iter()
            .filter(move |shard| self.plan.tasks[shard.grant.task].target == target)
    }

    /// Checks that need no GPU say nothing about the pool that they happened to run in.
    fn pools_of(&self, target: usize) -> BTreeSet<&Pool> {
        let uses_gpus = self.plan.targets[target].devices != Target::default();
        self.shards_of(target)
            .filter(|_| uses_gpus)
            .map(|shard| &shard.grant.profile.pool)
            .collect()
    }
}
