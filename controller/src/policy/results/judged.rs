//! What judging a run yields. Reports, frozen pages and scorecards are made from this alone, so they
//! work the same whether today's rules or the first release's did the judging.

use std::sync::Arc;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::report::{Counts, Report, Status};
use gfxfarm_jobs::result::CaseIndex;
use gfxfarm_jobs::wire::{RunSummary, ShardSummary};
use serde::{Deserialize, Serialize};

use super::case::CaseResult;
use crate::policy::blame::Budget;
use crate::policy::journal::{Close, End, Grant};
use crate::policy::model::{Listed, Plan, SuiteCheck, TaskIndex, Time};

pub trait Judged: Send + Sync {
    /// `precedents` are other runs' recent records of the same pools.
    fn outline(&self, precedents: &[PoolRecord], now: Time) -> RunOutline;

    /// Gives the result of any of the task's listed cases.
    fn cases(&self, task: TaskIndex) -> Box<dyn Fn(CaseIndex) -> CaseResult + '_>;

    /// The task's cases that did more than simply pass or skip, which the report lists, in order.
    fn notable(&self, task: TaskIndex) -> Box<dyn Iterator<Item = CaseIndex> + '_>;
}

/// All of a run's results but those of its listed cases.
pub struct RunOutline {
    pub plan: Arc<Plan>,
    pub summary: RunSummary,
    /// Its place among the job's runs.
    pub dated: Time,
    /// With no cases.
    pub report: Report,
    /// For each target, all but its failures that keeps it from passing.
    pub doubts: Vec<Vec<String>>,
    pub tasks: Vec<TaskOutline>,
    pub shards: Vec<ShardOutline>,
}

pub struct TaskOutline {
    pub listing: Option<Listed>,
    pub counts: Counts,
    pub has_pass: bool,
    /// The `(suite)` case.
    pub suite_case: Option<CaseResult>,
    pub passed_checks: Vec<PassedCheck>,
    /// For experiments. The first release made none, and so kept no account.
    pub budget_left: Option<Budget>,
}

/// A suite check that a retry need not run again.
#[derive(Clone, Serialize, Deserialize)]
pub struct PassedCheck {
    pub check: SuiteCheck,
    pub status: Status,
    pub reason: Option<String>,
}

pub struct ShardOutline {
    pub summary: ShardSummary,
    pub attempt: u32,
    /// How many cases it gave a result for.
    pub results: u64,
    /// From the run that this one retries.
    pub is_inherited: bool,
    /// Its agent never closed it, or did so only after a restart.
    pub was_lost: bool,
    /// Its device was quarantined.
    pub was_excused: bool,
    pub has_failure: bool,
    pub has_hang: bool,
    /// Taken by the cases that hung or faulted.
    pub fault_seconds: f64,
    pub task: TaskIndex,
}

/// How a pool behaved under one build in one run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolRecord {
    pub pool: String,
    pub build: Option<Digest>,
    pub moved: u32,
}

impl RunOutline {
    pub fn listings(&self) -> impl Iterator<Item = Digest> {
        self.tasks.iter().filter_map(|task| Some(task.listing.as_ref()?.digest))
    }
}

impl TaskOutline {
    /// How many cases there are to run.
    pub fn listed(&self) -> u32 {
        self.listing.as_ref().map_or(0, |listed| listed.cases)
    }
}

impl ShardOutline {
    /// Fills in what the journal says outright. The times are seconds since the run was submitted.
    pub fn new(
        plan: &Plan,
        grant: &Grant,
        listed: Option<&Listed>,
        close: Option<&Close>,
        (began, ended): (f64, Option<f64>),
    ) -> ShardOutline {
        let summary = ShardSummary {
            number: grant.shard,
            name: plan.describe(grant.task),
            job: plan.job,
            choice: plan.tasks[grant.task].choice.clone().into(),
            build: plan.target_of(grant.task).build.as_ref().map(|build| build.digest()),
            listing: listed.filter(|_| !grant.cases.is_empty()).map(Listed::programs_digest),
            device: grant.device.clone(),
            pool: Some(grant.profile.pool.clone()),
            volunteer: grant.profile.volunteer.clone(),
            cases: grant.cases.len(),
            began,
            ended,
            log: close.and_then(|close| close.log),
            outputs: close.and_then(|close| close.outputs),
            versions: close.map(|close| close.versions.clone()).unwrap_or_default(),
        };
        ShardOutline {
            summary,
            attempt: grant.attempt,
            results: 0,
            is_inherited: false,
            was_lost: ended.is_some() && close.is_none_or(|it| matches!(it.end, End::Lost(_))),
            was_excused: false,
            fault_seconds: 0.0,
            task: grant.task,
            has_failure: false,
            has_hang: false,
        }
    }
}
