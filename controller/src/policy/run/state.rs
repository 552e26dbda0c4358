//! A run: its journal folded into the state of each task. Applying a fact decides nothing about
//! the fleet, so the same journal always gives the same run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::{AgentName, DeviceName, RunId};
use gfxfarm_jobs::report::{Counts, RunState, SUITE_CASE};
use gfxfarm_jobs::result::{CaseIndex, Outcome};
use gfxfarm_jobs::target::Pool;

use super::attempt::Attempt;
use super::devices::Devices;
use super::news::News;
use super::shard::Shard;
use super::task::{Context, Phase, Task};
use crate::policy::blame::Evidence;
use crate::policy::journal::{
    Close, End, Entry, Event, Execution, Grant, Kept, Purpose, ShardReport,
};
use crate::policy::model::{Listed, Plan, ShardNumber, Subject, TaskIndex, Time};

const MAX_NEWS: usize = 1000;

pub struct Run {
    id: RunId,
    plan: Arc<Plan>,
    submitted: Time,
    dated: Time,
    retry_of: Option<RunId>,
    ending: Option<Ending>,
    tasks: Vec<Task>,
    shards: Vec<Shard>,
    devices: Devices,
    live: BTreeMap<DeviceName, ShardNumber>,
    first_own_shard: ShardNumber,
    news: Vec<News>,
    length: u32,
    /// For each task, those that need it.
    needed_by: Vec<Vec<TaskIndex>>,
    /// The sets below keep the cost of a fact from growing with the number of tasks.
    /// These have been touched by the fact that is being applied.
    changed: BTreeSet<TaskIndex>,
    with_faults: BTreeSet<TaskIndex>,
    unfinished: BTreeSet<TaskIndex>,
    halted_but_running: BTreeSet<TaskIndex>,
}

pub struct Ending {
    pub at: Time,
    pub state: RunState,
    /// Why work was cut short, if it was.
    pub reason: Option<String>,
}

/// A fact that cannot follow those before it, which only a damaged journal holds.
#[derive(Debug, thiserror::Error)]
#[error("entry {position} of its journal {why}")]
pub struct InvalidFact {
    position: u32,
    why: &'static str,
}

/// Queries.
impl Run {
    pub fn id(&self) -> &RunId {
        &self.id
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    pub fn submitted(&self) -> Time {
        self.submitted
    }

    /// Its place among the job's runs: a retry tests an old build, however late it comes.
    pub fn dated(&self) -> Time {
        self.dated
    }

    pub fn retry_of(&self) -> Option<&RunId> {
        self.retry_of.as_ref()
    }

    pub fn ending(&self) -> Option<&Ending> {
        self.ending.as_ref()
    }

    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    pub fn task(&self, index: TaskIndex) -> &Task {
        &self.tasks[index]
    }

    pub fn shards(&self) -> &[Shard] {
        &self.shards
    }

    pub fn shard(&self, number: ShardNumber) -> Option<&Shard> {
        self.shards.get(number as usize)
    }

    /// Whether it has leased anything, apart from what the run that it retries did.
    pub fn has_started(&self) -> bool {
        self.shards.len() > self.first_own_shard() as usize
    }

    /// The shards before this one were copied from the run that this one retries.
    pub fn first_own_shard(&self) -> ShardNumber {
        self.first_own_shard
    }

    pub fn live_shards(&self) -> impl Iterator<Item = &Shard> {
        self.live.values().map(|&number| &self.shards[number as usize])
    }

    pub fn live_shard_on(&self, device: &DeviceName) -> Option<&Shard> {
        self.shard(*self.live.get(device)?)
    }

    pub fn devices(&self) -> &Devices {
        &self.devices
    }

    pub fn news(&self) -> &[News] {
        &self.news
    }

    /// How many entries have been applied.
    pub fn length(&self) -> u32 {
        self.length
    }

    pub fn active_tasks(&self) -> impl Iterator<Item = TaskIndex> {
        self.unfinished.iter().copied().filter(|&task| *self.tasks[task].phase() == Phase::Active)
    }

    pub fn is_every_task_over(&self) -> bool {
        self.unfinished.is_empty()
    }

    pub fn has_shards_of_halted_tasks(&self) -> bool {
        !self.halted_but_running.is_empty()
    }

    pub fn last_served(&self) -> Time {
        self.shards.last().map_or(self.submitted, |shard| shard.began().max(self.submitted))
    }

    pub fn counts_of(&self, tasks: impl IntoIterator<Item = TaskIndex>) -> Counts {
        let mut sum = Counts::default();
        tasks.into_iter().for_each(|task| sum += self.tasks[task].counts());
        sum
    }

    /// One item for each of the subject's attempts.
    pub fn evidence(&self, task: TaskIndex, subject: Subject) -> Vec<Evidence<'_>> {
        let context =
            Context { shards: &self.shards, devices: &self.devices, retry: self.plan.retry };
        self.tasks[task].evidence(subject, &context)
    }

    /// What the task's phase should be, given those of the tasks before it.
    pub fn due_phase(&self, index: TaskIndex) -> Phase {
        let (task, needs) = (&self.tasks[index], &self.plan.tasks[index].needs);
        if let Some(reason) = task.own_halt_reason() {
            return Phase::Halted(reason);
        }
        if !task.is_running() && !task.has_work() {
            return Phase::Done;
        }
        let mut phase = Phase::Active;
        let suite_of = |task: TaskIndex| &self.plan.tasks[task].choice.suite;
        for suite in needs.iter().map(|&need| suite_of(need)).collect::<BTreeSet<_>>() {
            let parts = || needs.iter().copied().filter(|&need| suite_of(need) == suite);
            if parts().all(|part| self.tasks[part].selects_nothing()) {
                continue;
            }
            let counts = self.counts_of(parts());
            if !parts().all(|part| self.tasks[part].is_over()) {
                phase = Phase::Needs(suite.clone());
            } else if counts.failed + counts.not_run > 0
                || !parts().any(|part| self.tasks[part].has_tested_something())
            {
                return Phase::Halted(format!("needs the suite {suite}, which did not pass"));
            }
        }
        match self.ending.as_ref().and_then(|ending| ending.reason.clone()) {
            Some(reason) => Phase::Halted(reason),
            None => phase,
        }
    }
}

/// Applying facts.
impl Run {
    /// Takes the first entry of a journal.
    pub fn begin(id: RunId, first: &Entry) -> Result<Run, InvalidFact> {
        let invalid = |why| InvalidFact { position: 0, why };
        let Event::Submitted(plan) = &first.event else {
            return Err(invalid("is not a submission"));
        };
        let mut needed_by = vec![Vec::new(); plan.tasks.len()];
        for (index, task) in plan.tasks.iter().enumerate() {
            if task.target >= plan.targets.len() || task.needs.iter().any(|&need| need >= index) {
                return Err(invalid("has a plan that is out of order"));
            }
            task.needs.iter().for_each(|&need| needed_by[need].push(index));
        }
        let mut run = Run {
            id,
            plan: Arc::clone(plan),
            submitted: first.at,
            dated: first.at,
            retry_of: None,
            ending: None,
            tasks: plan.tasks.iter().map(Task::new).collect(),
            shards: Vec::new(),
            devices: Devices::default(),
            live: BTreeMap::new(),
            first_own_shard: 0,
            news: Vec::new(),
            length: 1,
            needed_by,
            changed: (0..plan.tasks.len()).collect(),
            with_faults: BTreeSet::new(),
            unfinished: BTreeSet::new(),
            halted_but_running: BTreeSet::new(),
        };
        run.update_phases();
        Ok(run)
    }

    /// Takes the next entry. An invalid one changes nothing.
    pub fn apply(&mut self, Entry { at, event }: &Entry) -> Result<(), InvalidFact> {
        if !self.has_all_named_by(event) {
            let why = "names a task, shard or case that the run does not have";
            return Err(InvalidFact { position: self.length, why });
        }
        match event {
            Event::Submitted(_) => {}
            Event::Leased(grant) => self.lease(grant, *at),
            Event::Reported(report) => self.take_report(report, *at),
            Event::Revoked { shard, reason, lost } => {
                let outcome = if *lost { Outcome::Lost } else { Outcome::Interrupted };
                self.end_case_in_flight(*shard, outcome, reason);
                self.end_shard(*shard, lost.then_some(reason), *at);
                self.review_outputs(*shard, Some(reason));
            }
            Event::Released { shard } => {
                let shard = &mut self.shards[*shard as usize];
                let (cases, task) = (shard.release(), shard.grant().task);
                self.change(task, |task, _| task.take_back(&cases));
            }
            Event::Quarantined { device, reason, outlier } => self.excuse(device, reason, *outlier),
            Event::Suspended { agent, reason } => self.void_results_of(agent, reason),
            Event::AuditsWaived { task } => self.change(*task, Task::waive_optional_work),
            Event::Abandoned { task, reason } => self.change(*task, |it, _| it.abandon(reason)),
            Event::Ended { state, reason } => {
                self.ending = Some(Ending { at: *at, state: *state, reason: reason.clone() });
                self.changed.extend(0..self.tasks.len());
            }
            Event::Reopened { from, kept } => self.reopen(from, kept, *at),
        }
        self.length += 1;
        if !matches!(event, Event::Leased(_)) {
            self.count_moved_faults();
        }
        self.update_phases();
        Ok(())
    }

    fn has_all_named_by(&self, event: &Event) -> bool {
        let has_cases = |task: TaskIndex, last: Option<CaseIndex>| {
            self.tasks.get(task).is_some_and(|task| last < Some(task.cases().len()))
        };
        match event {
            Event::Submitted(_) => false,
            Event::Leased(grant) => {
                let is_its = |of| self.shard(of).is_some_and(|it| it.grant().task == grant.task);
                grant.shard as usize == self.shards.len()
                    && !matches!(grant.purpose, Purpose::Repeat(of) if !is_its(of))
                    && has_cases(grant.task, grant.cases.iter().last())
            }
            Event::Reported(report) => self.shard(report.shard).is_some_and(|shard| {
                let last = report.cases.iter().copied().max().max(report.in_flight);
                has_cases(shard.grant().task, last)
            }),
            Event::Revoked { shard, .. } | Event::Released { shard } => {
                self.shard(*shard).is_some()
            }
            Event::AuditsWaived { task } | Event::Abandoned { task, .. } => has_cases(*task, None),
            Event::Reopened { kept, .. } => {
                kept.iter().all(|kept| has_cases(kept.task, kept.cases.iter().last()))
            }
            Event::Quarantined { .. } | Event::Suspended { .. } | Event::Ended { .. } => true,
        }
    }

    /// The one way to change a task, so that its phase is always worked out afterwards.
    fn change<T>(&mut self, task: TaskIndex, change: impl FnOnce(&mut Task, &Context) -> T) -> T {
        self.changed.insert(task);
        let context =
            Context { shards: &self.shards, devices: &self.devices, retry: self.plan.retry };
        change(&mut self.tasks[task], &context)
    }

    fn judge_all(&mut self) {
        (0..self.tasks.len()).for_each(|task| self.change(task, Task::judge_all));
    }

    fn lease(&mut self, grant: &Grant, now: Time) {
        let taken = self.change(grant.task, |task, context| task.start_shard(grant, context));
        self.live.insert(grant.device.clone(), grant.shard);
        self.devices.note_lease(grant);
        self.shards.push(Shard::new(grant.clone(), taken, now));
    }

    fn take_report(&mut self, report: &ShardReport, now: Time) {
        let number = report.shard as usize;
        self.shards[number].note_report(report.sequence, report.in_flight, now);
        let mut new_processes = report.new_processes.iter().peekable();
        for (case, execution) in report.results() {
            if new_processes.next_if_eq(&&case).is_some() {
                self.shards[number].processes_mut().start_another();
            }
            if !self.shards[number].answered().contains(case) {
                self.shards[number].note_answered(case);
                self.add_attempt(report.shard, Subject::Case(case), execution.clone());
            }
        }
        if let Some(close) = report.close.as_ref().filter(|_| self.shards[number].close().is_none())
        {
            self.close(report.shard, close, report.listed.as_ref(), now);
        }
        self.review_outputs(report.shard, None);
    }

    /// A shard's files come with its last report, and its passes do not count without them. That
    /// report may yet come after the lease has been `revoked`.
    fn review_outputs(&mut self, number: ShardNumber, revoked: Option<&str>) {
        let shard = &mut self.shards[number as usize];
        let (task, was_lost) = (shard.grant().task, shard.lost_outputs().map(String::from));
        let why_lost = |why: &str| format!("its outputs were lost: {why}");
        let lost = match shard.close().map(|close| (&close.end, close.outputs)) {
            Some((End::Lost(why), None)) => Some(why_lost(why)),
            Some(_) => None,
            None => revoked.map(why_lost).or(was_lost.clone()),
        };
        if !self.plan.tasks[task].has_outputs || (lost.is_none() && was_lost.is_none()) {
            return;
        }
        shard.set_lost_outputs(lost);
        let cases = shard.answered().clone();
        self.change(task, |task, context| {
            task.doubt(&cases);
            cases.iter().for_each(|case| task.judge(Subject::Case(case), context));
        });
    }

    fn add_attempt(&mut self, number: ShardNumber, subject: Subject, execution: Execution) {
        let (shard, outcome) = (&mut self.shards[number as usize], execution.outcome());
        let task = shard.grant().task;
        let audited = shard.note_result(subject, &execution, self.plan.audit_seed);
        let finished_case = match (subject, outcome) {
            // It goes back to the queue with the rest when the shard ends.
            (_, Outcome::Lost | Outcome::Interrupted) | (Subject::Suite(_), _) => None,
            (Subject::Case(case), _) => Some(case),
        };
        if let Some(case) = finished_case {
            let was_pending = shard.note_finished(case);
            if was_pending {
                self.tasks[task].note_finished(case);
            }
        }
        let mut earlier = self.tasks[task].attempts(subject).iter();
        let had_passed = earlier.any(|it| it.execution.outcome() == Outcome::Passed);
        self.devices.note_result(shard.grant(), subject, outcome, had_passed);
        let says_nothing_new = match (subject, outcome) {
            (Subject::Case(case), Outcome::Passed | Outcome::Skipped) => {
                shard.is_extra(case) && self.tasks[task].cases().is_simple(case)
            }
            (Subject::Case(case), Outcome::Interrupted) => {
                shard.is_extra(case) || shard.is_released(case)
            }
            _ => false,
        };
        let affected = finished_case.map(|case| self.place_in_process(number, case, outcome));
        if outcome.is_failure() || outcome == Outcome::Lost {
            self.announce_attempt(number, subject, &execution);
        }
        let attempt = Attempt { shard: number, execution, audited, inherited: false };
        self.change(task, |task, context| {
            if !says_nothing_new {
                task.add_attempt(subject, attempt, context);
            }
            for case in affected.into_iter().flatten() {
                task.judge(Subject::Case(case), context);
            }
        });
    }

    /// Gives the earlier failures of the process that this result bears on.
    fn place_in_process(
        &mut self,
        number: ShardNumber,
        case: CaseIndex,
        outcome: Outcome,
    ) -> Vec<CaseIndex> {
        let task = self.shards[number as usize].grant().task;
        let is_harmless = outcome.is_failure() && self.tasks[task].is_harmless(case, &self.shards);
        let processes = self.shards[number as usize].processes_mut();
        match outcome {
            _ if !self.plan.tasks[task].shares_process => Vec::new(),
            Outcome::Passed => processes.note_pass(),
            _ if outcome.is_failure() => Vec::from_iter(processes.note_failure(case, is_harmless)),
            _ => Vec::new(),
        }
    }

    fn end_case_in_flight(&mut self, number: ShardNumber, outcome: Outcome, reason: &str) {
        if let Some(case) = self.shards[number as usize].unanswered_in_flight() {
            self.add_attempt(number, Subject::Case(case), Execution::because(outcome, reason));
        }
    }

    fn close(&mut self, number: ShardNumber, close: &Close, listed: Option<&Listed>, now: Time) {
        let index = number as usize;
        self.shards[index].set_close(close.clone());
        let grant = self.shards[index].grant().clone();
        self.note_start_and_listing(&grant, close, listed);
        if let End::Lost(reason) = &close.end {
            self.end_case_in_flight(number, Outcome::Lost, reason);
        }
        let (suite_result, reason) = read_end(&self.shards[index], &close.end, now);
        let has_failed = suite_result.as_ref().is_some_and(|it| it.outcome().is_failure());
        let ran_nothing = matches!(close.end, End::Ran) && !self.shards[index].has_result();
        if (has_failed || ran_nothing) && !grant.purpose.is_listing() {
            self.change(grant.task, |task, _| task.listers_mut().doubt());
        }
        match (grant.purpose, suite_result) {
            (Purpose::Relist, _) => {}
            (Purpose::Suite(check), Some(result)) => {
                self.shards[index].note_progress();
                self.add_attempt(number, Subject::Suite(check), result);
            }
            (_, Some(result)) if result.outcome().is_failure() => {
                let check = self.change(grant.task, |it, run| it.open_check(&run.shards[index]));
                self.add_attempt(number, Subject::Suite(check), result);
            }
            _ => {}
        }
        let could_not_start = self.shards[index].answered().is_empty()
            && matches!(close.end, End::SuiteFailed(_) | End::GaveBack(_));
        self.change(grant.task, |task, _| match could_not_start {
            true => task.avoid(&grant.device.agent, now),
            false => task.stop_avoiding(&grant.device.agent),
        });
        if close.broke.is_some() {
            if let Some(suspect) = self.shards[index].latest() {
                self.change(grant.task, |task, context| task.judge(suspect, context));
            }
            self.devices.note_broken(&grant);
        }
        self.end_shard(number, Some(reason), now);
    }

    fn note_start_and_listing(&mut self, grant: &Grant, close: &Close, listed: Option<&Listed>) {
        let plan = Arc::clone(&self.plan);
        let known = listed.and(plan.known_listing(grant.task, &grant.profile.pool));
        if let Some(seconds) = close.startup_seconds.or(known.and_then(|it| it.start_seconds)) {
            self.change(grant.task, |task, _| task.note_start(seconds));
        }
        let End::Listed(digest) = close.end else { return };
        self.change(grant.task, |task, _| match (task.listing(), listed) {
            (None, Some(listed)) => {
                let was_stored = known.is_some_and(|it| it.digest == digest) && grant.attempt == 1;
                let cases = listed.subset.as_ref().map_or(listed.cases, |subset| subset.whole);
                task.listers_mut().note_first(grant, cases, was_stored);
                let fixed = plan.tasks[grant.task].fixed.as_ref();
                task.set_listing(fixed.and_then(|it| it.listed.as_ref()).unwrap_or(listed));
            }
            (Some(own), other) if grant.purpose == Purpose::Relist => {
                let other = other.filter(|other| other.digest != own.programs_digest());
                task.listers_mut().note_another(grant, other.map(|it| it.cases));
            }
            _ => {}
        });
    }

    /// With no reason, the shard was stopped on purpose.
    fn end_shard(&mut self, number: ShardNumber, reason: Option<&str>, now: Time) {
        let shard = &mut self.shards[number as usize];
        if shard.ended().is_some() {
            return;
        }
        let (unfinished, task) = (shard.end(now), shard.grant().task);
        self.live.remove(&shard.grant().device);
        self.change(task, |task, context| {
            task.end_shard(&context.shards[number as usize], &unfinished, reason, context);
        });
    }

    fn excuse(&mut self, device: &DeviceName, reason: &str, is_proven_bad: bool) {
        if self.devices.contains(device) && (is_proven_bad || !self.devices.was_excused(device)) {
            let excuse = Arc::<str>::from(format!("the device was quarantined: {reason}"));
            for shard in self.shards.iter_mut().filter(|it| it.grant().device == *device) {
                shard.set_excuse(Arc::clone(&excuse));
                if self.plan.tasks[shard.grant().task].is_tuning {
                    shard.set_suspension(Arc::clone(&excuse));
                    self.tasks[shard.grant().task].doubt(shard.answered());
                }
            }
        }
        self.devices.note_quarantine(device, is_proven_bad);
        self.judge_all();
        self.announce(None, format!("{device} is quarantined: {reason}"));
    }

    fn void_results_of(&mut self, agent: &AgentName, reason: &str) {
        let suspension = Arc::<str>::from(format!("the agent was suspended: {reason}"));
        for shard in self.shards.iter_mut().filter(|it| it.grant().device.agent == *agent) {
            shard.set_suspension(Arc::clone(&suspension));
            self.tasks[shard.grant().task].doubt(shard.answered());
        }
        self.judge_all();
        self.announce(None, format!("{agent} is suspended: {reason}"));
    }

    fn reopen(&mut self, from: &RunId, kept: &[Kept], now: Time) {
        self.submitted = now;
        self.dated.0 += 1;
        self.retry_of = Some(from.clone());
        self.ending = None;
        self.first_own_shard = self.shards.len() as ShardNumber;
        self.news.clear();
        self.devices = Devices::default();
        let mut kept_by_task = vec![Vec::new(); self.tasks.len()];
        kept.iter().for_each(|kept| kept_by_task[kept.task].push(kept));
        for (task, kept) in kept_by_task.iter().enumerate() {
            self.change(task, |task, context| task.reopen(kept, context));
        }
    }

    /// The count bears on every case that has faulted in the pool.
    fn count_moved_faults(&mut self) {
        let tasks = Vec::from_iter(self.with_faults.union(&self.changed).copied());
        let moved = |pool: &Pool| {
            tasks.iter().filter_map(|&task| self.tasks[task].faults().moved().get(pool)).sum()
        };
        let has_changed = self.devices.set_moved_faults(moved, self.plan.retry);
        if has_changed {
            tasks.into_iter().for_each(|task| self.change(task, Task::judge_faults));
        }
    }

    /// A task comes after those that it needs, so going in order settles each just once.
    fn update_phases(&mut self) {
        while let Some(index) = self.changed.pop_first() {
            let (shards, devices) = (&self.shards, &self.devices);
            self.tasks[index].plan_experiments(&Context {
                shards,
                devices,
                retry: self.plan.retry,
            });
            let (phase, task) = (self.due_phase(index), &mut self.tasks[index]);
            let was_over = task.is_over();
            task.set_phase(phase);
            if was_over || task.is_over() {
                self.changed.extend(&self.needed_by[index]);
            }
            let is_halted_but_running = task.halt_reason().is_some() && task.is_running();
            for (set, belongs) in [
                (&mut self.unfinished, !task.is_over()),
                (&mut self.with_faults, task.faults().subjects().next().is_some()),
                (&mut self.halted_but_running, is_halted_but_running),
            ] {
                if belongs {
                    set.insert(index);
                } else {
                    set.remove(&index);
                }
            }
        }
    }

    fn announce_attempt(&mut self, number: ShardNumber, subject: Subject, execution: &Execution) {
        if self.news.len() >= MAX_NEWS {
            return;
        }
        let Grant { task, device, .. } = self.shards[number as usize].grant();
        let outcome = execution.outcome().to_string().replace('_', " ");
        let (place, reason) = (self.plan.describe(*task), execution.reason().unwrap_or_default());
        let text = format!("{outcome} on {device} ({place}): {reason}");
        match (subject, self.tasks[*task].listing()) {
            (Subject::Case(case), Some(listed)) => self.announce(Some((listed.digest, case)), text),
            _ => self.announce(None, format!("{SUITE_CASE} {text}")),
        }
    }

    fn announce(&mut self, case: Option<(Digest, CaseIndex)>, text: String) {
        if self.news.len() < MAX_NEWS {
            self.news.push(News { case, text });
        }
    }
}

/// What a shard's end shows of the suite as a whole, if anything, and why any of its cases are left.
fn read_end<'a>(shard: &Shard, end: &'a End, now: Time) -> (Option<Execution>, &'a str) {
    let passed = Execution::passed(now.since(shard.began()).as_secs_f32());
    match end {
        End::Listed(_) => (Some(passed), "it was listed"),
        End::Ran => {
            let last = shard.grant().cases.iter().last();
            let ran_to_its_end = last.is_some_and(|last| shard.answered().contains(last));
            (ran_to_its_end.then_some(passed), "the program did not run it")
        }
        End::SuiteFailed(result) => {
            let failure = result.outcome().is_failure().then(|| result.clone());
            (failure, result.reason().unwrap_or_default())
        }
        End::GaveBack(reason) | End::Lost(reason) => (None, reason),
    }
}
