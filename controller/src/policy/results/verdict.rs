//! Adds statuses up to verdicts, each with its reasons.

use std::collections::{BTreeMap, BTreeSet};

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::report::{RunState, TargetReport, Verdict};
use gfxfarm_jobs::target::{Pool, Target};
use gfxfarm_jobs::text::{count, list};
use gfxfarm_jobs::wire::RunSummary;

use super::judged::PoolRecord;
use crate::policy::model::TaskIndex;
use crate::policy::plan::no_case_matches;
use crate::policy::run::{Run, Shard, unconfirmed_owners};

/// A target may have this many flaky cases, or this share of its cases if that is more.
const FLAKY_CASES: u64 = 5;
const FLAKY_ONE_IN: u64 = 1000;

pub fn summary(run: &Run) -> RunSummary {
    RunSummary {
        run: run.id().clone(),
        job: run.plan().name.clone(),
        state: run.ending().map_or(RunState::Running, |ending| ending.state),
        verdict: run.ending().map(|_| verdict(run, &target_reports(run, &[])).0),
        queued: run.ending().is_none() && !run.has_started(),
        submitted_at: run.submitted().0,
        counts: run.counts_of(0..run.tasks().len()),
        tags: run.plan().tags.clone(),
    }
}

/// `precedents` are other runs' recent records of the same pools.
pub fn target_reports(run: &Run, precedents: &[PoolRecord]) -> Vec<TargetReport> {
    let mut reports = Vec::new();
    for (index, target) in run.plan().targets.iter().enumerate() {
        let tasks = Vec::from_iter(run.plan().tasks_of(index));
        let counts = run.counts_of(tasks.iter().copied());
        let runtimes = shards_of(run, index).filter_map(|shard| shard.close()?.runtime.clone());
        let mut reasons = doubts(run, index, precedents);
        let verdict = match (counts.failed, reasons.is_empty()) {
            (0, true) => Verdict::Passed,
            (0, false) => Verdict::Inconclusive,
            (failed, _) => {
                reasons.insert(0, format!("{} failed", count(failed, "case")));
                Verdict::Failed
            }
        };
        if let slow @ 1.. = tasks.iter().map(|&it| run.task(it).timings().slow().len()).sum::<u64>()
        {
            reasons.push(format!("{} took far longer than usual", count(slow, "case")));
        }
        let mut unconfirmed: BTreeSet<_> =
            tasks.iter().flat_map(|&task| unconfirmed_owners(run, task)).collect();
        if !unconfirmed.is_empty() {
            let owners = list(&unconfirmed);
            reasons.push(format!("no independent machine could repeat the results from {owners}"));
        }
        unconfirmed.retain(|owner| !run.plan().trust.iter().any(|trusted| trusted == owner));
        reports.push(TargetReport {
            target: target.devices.to_string(),
            required: target.required && !selects_nothing(run, index),
            build: target.build.as_ref().map(|build| build.digest()),
            runtimes: Vec::from_iter(runtimes.collect::<BTreeSet<_>>()),
            unconfirmed: unconfirmed.into_iter().map(String::from).collect(),
            verdict: tasks.iter().all(|&task| run.task(task).is_over()).then_some(verdict),
            reasons,
            counts,
        });
    }
    reports
}

pub fn verdict(run: &Run, targets: &[TargetReport]) -> (Verdict, Vec<String>) {
    let required = targets.iter().filter(|target| target.required);
    let mut verdict = required.map(|target| target.verdict.unwrap_or(Verdict::Inconclusive)).max();
    let mut reasons = run.plan().gaps.clone();
    reasons.extend(unmatched_patterns(run).map(|pattern| no_case_matches(pattern)));
    if !reasons.is_empty() {
        verdict = verdict.max(Some(Verdict::Inconclusive));
    } else if verdict.is_none() {
        reasons.push("there was no required target".to_owned());
    }
    for target in targets {
        let optional = if target.required { "" } else { " (not required)" };
        reasons.extend(
            target.reasons.iter().map(|reason| format!("{}{optional}: {reason}", target.target)),
        );
    }
    (verdict.unwrap_or(Verdict::Inconclusive), reasons)
}

fn selects_nothing(run: &Run, target: usize) -> bool {
    let mut tasks = run.plan().tasks_of(target).peekable();
    tasks.peek().is_some() && tasks.all(|task| run.task(task).selects_nothing())
}

/// The selection's patterns that every listing has been searched for in vain.
fn unmatched_patterns(run: &Run) -> impl Iterator<Item = &String> {
    let mut unmatched = run.tasks().iter().map(|task| {
        let subset = task.listing().and_then(|listed| listed.subset.as_ref());
        subset.map_or(&[][..], |subset| &subset.unmatched)
    });
    let first = unmatched.next().unwrap_or_default();
    first.iter().filter(move |pattern| unmatched.clone().all(|other| other.contains(pattern)))
}

/// All that keeps a target with no failure from passing.
pub fn doubts(run: &Run, target: usize, precedents: &[PoolRecord]) -> Vec<String> {
    if selects_nothing(run, target) {
        return vec!["none of its cases is selected".to_owned()];
    }
    let build = run.plan().targets[target].build.as_ref().map(|build| build.digest());
    let sick = pools_of(run, target)
        .into_iter()
        .filter(|pool| run.devices().health(pool).is_sick(run.plan().retry));
    let mut doubts =
        Vec::from_iter(sick.map(|pool| describe_sickness(run, pool, build, precedents)));

    let mut suites: BTreeMap<_, Vec<TaskIndex>> = BTreeMap::new();
    for task in run.plan().tasks_of(target).filter(|&task| !run.task(task).selects_nothing()) {
        let choice = &run.plan().tasks[task].choice;
        suites.entry((&choice.suite, &choice.variant)).or_default().push(task);
    }
    for ((suite, variant), parts) in suites {
        let name =
            variant.as_ref().map_or_else(|| suite.clone(), |variant| format!("{suite}[{variant}]"));
        let counts = run.counts_of(parts.iter().copied());
        let disagreement = parts.iter().find_map(|&part| run.task(part).listers().disagreement());
        doubts.extend(disagreement.map(|how| format!("{name} {how}")));
        if counts.not_run > 0 {
            let halt = parts.iter().find_map(|&part| run.task(part).halt_reason());
            let halt = halt.map(|reason| format!(": {reason}"));
            doubts.push(format!(
                "{} of {name} did not run{}",
                count(counts.not_run, "case"),
                halt.unwrap_or_default()
            ));
        } else if parts
            .iter()
            .map(|&it| run.task(it))
            .all(|it| it.is_over() && !it.has_tested_something())
        {
            doubts.push(format!("{name} has neither a pass nor a failure"));
        }
    }

    let counts = run.counts_of(run.plan().tasks_of(target));
    let allowed =
        run.plan().retry.max_flaky.map_or(FLAKY_CASES.max(counts.total / FLAKY_ONE_IN), u64::from);
    if counts.flaky > allowed {
        doubts.push(format!(
            "{} flaky, more than the {allowed} allowed",
            count(counts.flaky, "case")
        ));
    }
    doubts
}

/// An unstable build looks just like a sick pool, and only other builds can tell them apart.
fn describe_sickness(
    run: &Run,
    pool: &Pool,
    build: Option<Digest>,
    precedents: &[PoolRecord],
) -> String {
    let others = precedents.iter().filter(|it| it.pool == pool.to_string() && it.build != build);
    let (faulted, clean): (Vec<_>, Vec<_>) = others.partition(|record| record.moved > 0);
    let context = match (faulted.len(), clean.len()) {
        (0, 0) => "no other build has run there recently, so an unstable build would look the same"
            .to_owned(),
        (0, clean) => format!(
            "other builds recently ran clean there ({}), so this one may be unstable",
            count(clean, "run")
        ),
        (faulted, clean) => format!(
            "other builds recently faulted there too ({faulted} of {})",
            count(faulted + clean, "run")
        ),
    };
    let health = run.devices().health(pool);
    let (moved, budget) = (health.moved, health.budget(run.plan().retry));
    format!(
        "the pool {pool} is sick: {} moved between cases, over the budget of {budget}; {context}",
        count(moved, "GPU fault")
    )
}

pub fn pool_records(run: &Run) -> Vec<PoolRecord> {
    let mut records = Vec::new();
    for (index, target) in run.plan().targets.iter().enumerate() {
        for pool in
            pools_of(run, index).into_iter().filter(|pool| run.devices().health(pool).passes > 0)
        {
            let build = target.build.as_ref().map(|build| build.digest());
            records.push(PoolRecord {
                pool: pool.to_string(),
                build,
                moved: run.devices().health(pool).moved,
            });
        }
    }
    records
}

fn shards_of(run: &Run, target: usize) -> impl Iterator<Item = &Shard> {
    run.shards().iter().filter(move |shard| run.plan().tasks[shard.grant().task].target == target)
}

/// Checks that need no GPU say nothing about the pool that they happened to run in.
fn pools_of(run: &Run, target: usize) -> BTreeSet<&Pool> {
    let uses_gpus = run.plan().targets[target].devices != Target::default();
    shards_of(run, target).filter(|_| uses_gpus).map(|shard| &shard.grant().profile.pool).collect()
}
