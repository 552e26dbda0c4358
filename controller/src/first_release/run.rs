//! How the first release folded a journal into a run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gfxfarm_jobs::id::{DeviceName, RunId};
use gfxfarm_jobs::report::RunState;
use gfxfarm_jobs::result::Outcome;
use gfxfarm_jobs::target::Pool;

use super::evidence::{Attempt, Evidence, Reported, Shard, Subject, evidence};
use super::judge::{PoolHealth, is_drawn};
use super::task::{Context, Task};
use crate::policy::journal::{Close, End, Entry, Event, Execution, Purpose, ShardReport};
use crate::policy::model::{Listed, Plan, ShardNumber, TaskIndex, Time};

const STEADY_WITHIN: usize = 3;

pub struct Run {
    id: RunId,
    plan: Arc<Plan>,
    submitted: Time,
    dated: Time,
    /// The run that it retries, and how many shards it took over.
    retry_of: Option<(RunId, ShardNumber)>,
    ending: Option<(Time, RunState, Option<String>)>,
    tasks: Vec<Task>,
    shards: Vec<Shard>,
    devices: BTreeMap<DeviceName, DeviceRecord>,
    pools: BTreeMap<Pool, PoolHealth>,
}

struct DeviceRecord {
    pool: Pool,
    failed_since_pass: Option<BTreeSet<(TaskIndex, Subject)>>,
    was_excused: bool,
}

impl Run {
    pub fn new(id: RunId, plan: Arc<Plan>, submitted: Time) -> Run {
        let tasks = plan.tasks.iter().map(Task::new).collect();
        let (retry_of, ending, shards, devices, pools) = Default::default();
        Run {
            id,
            plan,
            submitted,
            dated: submitted,
            retry_of,
            ending,
            tasks,
            shards,
            devices,
            pools,
        }
    }

    pub fn id(&self) -> &RunId {
        &self.id
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    pub fn submitted(&self) -> Time {
        self.submitted
    }

    pub fn dated(&self) -> Time {
        self.dated
    }

    pub fn retry_of(&self) -> Option<&(RunId, ShardNumber)> {
        self.retry_of.as_ref()
    }

    /// When, how, and why work was cut short if it was.
    pub fn ending(&self) -> Option<&(Time, RunState, Option<String>)> {
        self.ending.as_ref()
    }

    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    pub fn shards(&self) -> &[Shard] {
        &self.shards
    }

    pub fn health(&self, pool: &Pool) -> PoolHealth {
        self.pools.get(pool).copied().unwrap_or_default()
    }

    pub fn evidence(&self, task: TaskIndex, subject: Subject) -> Vec<Evidence<'_>> {
        evidence(&self.shards, subject, self.tasks[task].attempts(subject))
    }

    pub fn apply(&mut self, Entry { at, event }: &Entry) {
        match event {
            // The first release never took cases back from a running shard.
            Event::Submitted(_) | Event::Released { .. } => {}
            Event::Leased(grant) => {
                let pending = self.change(grant.task, |task, run| task.start_shard(grant, run));
                let pool = grant.profile.pool.clone();
                self.pools.entry(pool.clone()).or_default();
                let record = DeviceRecord { pool, failed_since_pass: None, was_excused: false };
                self.devices.entry(grant.device.clone()).or_insert(record);
                let reported = Reported { pending, ..Reported::default() };
                self.shards.push(Shard { grant: *grant.clone(), began: *at, reported });
                return;
            }
            Event::Reported(report) => self.take_report(report, *at),
            Event::Revoked { shard, reason, lost } => {
                let outcome = if *lost { Outcome::Lost } else { Outcome::Interrupted };
                self.end_case_in_flight(*shard as usize, outcome, reason);
                self.end_shard(*shard as usize, lost.then_some(reason), *at);
            }
            Event::Quarantined { device, reason, .. } => {
                if let Some(record) = self.devices.get_mut(device).filter(|it| !it.was_excused) {
                    record.was_excused = true;
                    for shard in self.shards.iter_mut().filter(|it| it.grant.device == *device) {
                        shard.reported.excuse =
                            Some(format!("the device was quarantined: {reason}").into());
                    }
                }
                self.change_all(Task::judge_all);
            }
            Event::Suspended { agent, reason } => {
                for shard in self.shards.iter_mut().filter(|it| it.grant.device.agent == *agent) {
                    shard.reported.suspension =
                        Some(format!("the agent was suspended: {reason}").into());
                }
                for shard in self.shards.iter().filter(|it| it.reported.suspension.is_some()) {
                    self.tasks[shard.grant.task].doubt(&shard.reported.answered);
                }
                self.change_all(Task::judge_all);
            }
            Event::AuditsWaived { task } => self.change(*task, Task::waive_audits),
            Event::Abandoned { task, reason } => self.tasks[*task].abandon(reason),
            Event::Ended { state, reason } => self.ending = Some((*at, *state, reason.clone())),
            Event::Reopened { from, .. } => {
                self.submitted = *at;
                self.dated.0 += 1;
                self.retry_of = Some((from.clone(), self.shards.len() as ShardNumber));
                self.ending = None;
                self.devices.clear();
                self.pools.clear();
                self.change_all(Task::reopen);
            }
        }
        self.count_moved_faults();
    }

    fn change<T>(&mut self, task: TaskIndex, change: impl FnOnce(&mut Task, &Context) -> T) -> T {
        let context = Context { shards: &self.shards, pools: &self.pools, retry: self.plan.retry };
        change(&mut self.tasks[task], &context)
    }

    fn change_all(&mut self, change: fn(&mut Task, &Context)) {
        (0..self.tasks.len()).for_each(|task| self.change(task, change));
    }

    fn take_report(&mut self, report: &ShardReport, now: Time) {
        let number = report.shard as usize;
        let reported = &mut self.shards[number].reported;
        if reported.last_sequence < Some(report.sequence) {
            reported.last_sequence = Some(report.sequence);
            reported.in_flight = report.in_flight;
        }
        for (case, execution) in report.results() {
            let is_new = self.shards[number].reported.answered.insert(case);
            if is_new {
                self.add_attempt(number, Subject::Case(case), execution.clone());
            }
        }
        if let Some(close) =
            report.close.as_ref().filter(|_| self.shards[number].reported.close.is_none())
        {
            self.close(number, close, report.listed.as_ref(), now);
        }
    }

    fn add_attempt(&mut self, number: usize, subject: Subject, execution: Execution) {
        let (Shard { grant, reported, .. }, outcome) =
            (&mut self.shards[number], execution.outcome());
        let (task, mut audited, mut steady) = (grant.task, false, false);
        if let Subject::Case(case) = subject {
            if !matches!(outcome, Outcome::Lost | Outcome::Interrupted)
                && reported.pending.contains(case)
            {
                reported.pending.remove(case);
                reported.has_progressed = true;
                self.tasks[task].note_finished(case);
            }
            audited = grant.audit_share > 0.0
                && matches!(outcome, Outcome::Passed | Outcome::Skipped)
                && (!reported.has_audit || is_drawn(self.plan.audit_seed, case, grant.audit_share));
        }
        reported.has_audit |= audited;
        reported.has_failure |= outcome.is_failure();
        reported.has_hang |= execution.is_hang();
        reported.latest = Some((subject, outcome.is_failure()));
        if let Some(record) = self.devices.get_mut(&grant.device) {
            if let Some(since) = &mut record.failed_since_pass {
                steady =
                    since.iter().filter(|&&other| other != (task, subject)).count() < STEADY_WITHIN;
                if outcome.is_failure() && since.len() <= STEADY_WITHIN {
                    since.insert((task, subject));
                }
            }
            if outcome == Outcome::Passed && matches!(subject, Subject::Case(_)) {
                record.failed_since_pass = Some(BTreeSet::new());
                let mut earlier = self.tasks[task].attempts(subject).iter();
                let is_first = earlier.all(|it| it.execution.outcome() != Outcome::Passed);
                self.pools.entry(record.pool.clone()).or_default().passes += u64::from(is_first);
            }
        }
        let attempt = Attempt { shard: grant.shard, execution, steady, audited, inherited: false };
        self.change(task, |task, run| task.add_attempt(subject, attempt, run));
    }

    fn end_case_in_flight(&mut self, number: usize, outcome: Outcome, reason: &str) {
        let reported = &self.shards[number].reported;
        if let Some(case) = reported.in_flight.filter(|&case| !reported.answered.contains(case)) {
            self.add_attempt(number, Subject::Case(case), Execution::because(outcome, reason));
        }
    }

    fn close(&mut self, number: usize, close: &Close, listed: Option<&Listed>, now: Time) {
        let Shard { grant, began, reported } = &mut self.shards[number];
        reported.close = Some(close.clone());
        let (task, purpose) = (grant.task, grant.purpose);
        let passed = Execution::passed(now.since(*began).as_secs_f32());
        let ran_to_its_end =
            grant.cases.iter().last().is_some_and(|it| reported.answered.contains(it));
        if let Some(listed) = listed.filter(|_| self.tasks[task].listing().is_none()) {
            let fixed = self.plan.tasks[task].fixed.as_ref();
            self.tasks[task].set_listing(fixed.and_then(|it| it.listed.as_ref()).unwrap_or(listed));
        }
        let (result, reason) = match &close.end {
            End::Listed(_) => (Some(passed), "it was listed"),
            End::Ran => (ran_to_its_end.then_some(passed), "the program did not run it"),
            End::SuiteFailed(it) => {
                (it.outcome().is_failure().then(|| it.clone()), it.reason().unwrap_or_default())
            }
            End::GaveBack(reason) => (None, reason.as_str()),
            End::Lost(reason) => {
                self.end_case_in_flight(number, Outcome::Lost, reason);
                (None, reason.as_str())
            }
        };
        match (purpose, result) {
            (Purpose::Suite(key), Some(result)) => {
                self.shards[number].reported.has_progressed = true;
                self.add_attempt(number, Subject::Check(self.tasks[task].position_of(key)), result);
            }
            (_, Some(result)) if result.outcome().is_failure() => {
                let check = self.tasks[task].open_check(&self.shards[number]);
                self.add_attempt(number, Subject::Check(check), result);
            }
            _ => {}
        }
        if let Some((suspect, _)) =
            self.shards[number].reported.latest.filter(|_| close.broke.is_some())
        {
            self.change(task, |task, run| task.judge(suspect, run));
        }
        self.end_shard(number, Some(reason), now);
    }

    fn end_shard(&mut self, number: usize, reason: Option<&str>, now: Time) {
        let Shard { grant, reported, .. } = &mut self.shards[number];
        if reported.ended.is_none() {
            reported.ended = Some(now);
            let (task, pending) = (grant.task, std::mem::take(&mut reported.pending));
            self.change(task, |task, run| {
                task.end_shard(&run.shards[number], &pending, reason, run)
            });
        }
    }

    fn count_moved_faults(&mut self) {
        let tasks = self.tasks.iter().enumerate();
        let faulted =
            Vec::from_iter(tasks.flat_map(|(at, it)| it.faulted().map(move |it| (at, it))));
        let mut moved: BTreeMap<Pool, u32> = BTreeMap::new();
        for &(task, subject) in &faulted {
            let attempts = self.evidence(task, subject);
            let faults = attempts.iter().filter(|it| it.class.is_fault());
            for fault in faults.filter(|it| it.is_unexcused_failure() && it.is_from_this_run()) {
                let has_moved = attempts.iter().any(|it| it.is_pass() && it.pool == fault.pool);
                *moved.entry(fault.pool.clone()).or_default() += u32::from(has_moved);
            }
        }
        for (pool, health) in &mut self.pools {
            health.moved = moved.get(pool).copied().unwrap_or(0);
        }
        for (task, subject) in faulted {
            self.change(task, |task, run| task.judge(subject, run));
        }
    }
}
