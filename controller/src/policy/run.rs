//! A run: its journal folded into the state of each task. Applying an entry decides nothing about
//! the fleet and cannot fail, so the same journal always gives the same run.

use std::collections::{BTreeMap, BTreeSet};

use gfxfarm_jobs::id::{DeviceName, RunId};
use gfxfarm_jobs::report::RunState;
use gfxfarm_jobs::result::{Details, Outcome};
use gfxfarm_jobs::target::Pool;
use gfxfarm_jobs::wire::{Close, End, Execution, Progress};

use super::cases::Cases;
use super::event::{Entry, Event, Grant, Purpose, ShardNumber, TaskIndex};
use super::ledger::{Ledger, Subject};
use super::task::{Incident, Phase, Task};
use super::{Listed, News, Plan, Time};

const MAX_NEWS: usize = 1000;

pub struct Run {
    pub id: RunId,
    pub plan: Plan,
    pub submitted: Time,
    /// Its place among the job's runs: a retry tests an old build, however late it comes.
    pub dated: Time,
    pub retry_of: Option<RunId>,
    pub ending: Option<Ending>,
    pub(super) tasks: Vec<Task>,
    pub(super) ledger: Ledger,
    /// The shard that each device is running.
    pub(super) live: BTreeMap<DeviceName, ShardNumber>,
    /// The shards before this one are inherited.
    pub(super) first_shard: ShardNumber,
    pub(super) news: Vec<News>,
    /// How many entries have been applied.
    pub(super) length: u32,
}

pub struct Ending {
    pub at: Time,
    pub state: RunState,
    pub reason: Option<String>,
}

impl Run {
    /// Applies the entries to the run so far. With none so far, they must be a journal's first.
    pub fn replay(id: &RunId, so_far: Option<Run>, entries: &[Entry]) -> Option<Run> {
        let mut run = so_far.or_else(|| Run::begin(id, entries.first()?))?;
        entries.iter().for_each(|entry| run.apply(entry));
        Some(run)
    }

    fn begin(id: &RunId, first: &Entry) -> Option<Run> {
        let Event::Submitted(plan) = &first.event else { return None };
        Some(Run {
            id: id.clone(),
            plan: Plan::clone(plan),
            submitted: first.at,
            dated: first.at,
            retry_of: None,
            ending: None,
            tasks: plan.tasks.iter().map(Task::new).collect(),
            ledger: Ledger { retry: plan.retry, audit_seed: plan.audit_seed, ..Ledger::default() },
            live: BTreeMap::new(),
            first_shard: 0,
            news: Vec::new(),
            length: 0,
        })
    }

    pub(super) fn active_tasks(&self) -> impl Iterator<Item = TaskIndex> {
        (0..self.tasks.len()).filter(|&task| self.tasks[task].phase == Phase::Active)
    }

    pub(super) fn last_served(&self) -> Time {
        self.ledger.shards.last().map_or(self.submitted, |shard| shard.began.max(self.submitted))
    }

    pub(super) fn apply(&mut self, Entry { at, event }: &Entry) {
        match event {
            Event::Submitted(_) => {}
            Event::Leased(grant) => self.lease(grant, *at),
            Event::Reported { progress, listed } => {
                self.take_report(progress, listed.as_ref(), *at)
            }
            Event::Revoked { shard, reason, lost } => {
                let outcome = if *lost { Outcome::Lost } else { Outcome::Interrupted };
                self.charge_in_flight(*shard, outcome, reason);
                self.end_shard(*shard, lost.then_some(reason), *at);
            }
            Event::Blamed { device, reason, outlier } => {
                self.ledger.outliers.extend(outlier.then(|| device.clone()));
                self.ledger.excuse(device, reason);
                self.tasks.iter_mut().for_each(|task| task.rehear_all(&self.ledger));
                self.announce(None, format!("{device} is quarantined: {reason}"));
            }
            Event::Distrusted { agent, reason } => {
                self.ledger.distrust(agent, reason);
                for shard in self.ledger.shards.iter().filter(|shard| shard.distrust.is_some()) {
                    let cases = &mut self.tasks[shard.grant.task].cases;
                    shard.answered.iter().for_each(|case| cases.trouble(case).kept = false);
                }
                self.tasks.iter_mut().for_each(|task| task.rehear_all(&self.ledger));
                self.announce(None, format!("{agent} is suspended: {reason}"));
            }
            Event::AuditsWaived { task } => {
                self.tasks[*task].audits_waived = true;
                self.tasks[*task].rehear_all(&self.ledger);
            }
            Event::Abandoned { task, reason } => self.tasks[*task].abandoned = Some(reason.clone()),
            Event::Ended { state, reason } => {
                self.ending = Some(Ending { at: *at, state: *state, reason: reason.clone() });
            }
            Event::Reopened { from } => self.reopen(from, *at),
        }
        self.length += 1;
        if !matches!(event, Event::Leased(_)) {
            self.weigh_faults();
        }
        for task in 0..self.tasks.len() {
            self.tasks[task].phase = self.phase_of(task);
        }
    }

    fn lease(&mut self, grant: &Grant, now: Time) {
        let task = &mut self.tasks[grant.task];
        if let Purpose::Incident(incident) = grant.purpose {
            task.incidents[incident].out = true;
        }
        task.live_shards += 1;
        let owed = task.cases.claim(&grant.cases.iter().collect());
        if grant.profile.pool.memory_gib > task.largest_gib {
            task.largest_gib = grant.profile.pool.memory_gib;
            task.rehear_all(&self.ledger);
        }
        self.live.insert(grant.device.clone(), self.ledger.shards.len() as ShardNumber);
        self.ledger.open_shard(grant.clone(), owed, now);
    }

    fn take_report(&mut self, progress: &Progress, listed: Option<&Listed>, now: Time) {
        let number = progress.lease.number;
        let shard = self.ledger.shard_mut(number);
        shard.heard = now;
        if shard.sequences.max() < Some(progress.sequence) {
            shard.in_flight = progress.in_flight;
        }
        shard.sequences.insert(progress.sequence);
        for (case, execution) in &progress.results {
            if self.ledger.shard_mut(number).answered.insert(*case) {
                self.record(number, Subject::Case(*case), execution.clone());
            }
        }
        if let Some(close) =
            progress.close.as_ref().filter(|_| self.ledger.shard(number).close.is_none())
        {
            self.close(number, close, listed, now);
        }
    }

    fn record(&mut self, number: ShardNumber, subject: Subject, execution: Execution) {
        let shard = self.ledger.shard_mut(number);
        let (index, outcome) = (shard.grant.task, execution.outcome);
        let task = &mut self.tasks[index];
        let finished = !matches!(outcome, Outcome::Lost | Outcome::Interrupted);
        if let Subject::Case(case) = subject {
            // One that did not finish goes back with the rest when the shard ends.
            if finished && shard.owed.remove(case) {
                shard.progressed = true;
                task.cases.out.remove(case);
            }
            if task.cases.attempts(case).is_empty() {
                task.stopwatch.note(&shard.grant.device, case, &execution, task.listing.as_ref());
            }
        }
        if outcome.is_failure() || outcome == Outcome::Lost {
            let (device, reason) =
                (shard.grant.device.clone(), execution.reason().unwrap_or_default());
            let outcome = outcome.to_string().replace('_', " ");
            let text = format!("{outcome} on {device} ({}): {reason}", self.plan.describe(index));
            self.announce(Some((index, subject)), text);
        }
        let task = &mut self.tasks[index];
        let is_new_pass =
            task.attempts(subject).iter().all(|it| it.execution.outcome != Outcome::Passed);
        let attempt = self.ledger.witness(number, subject, execution, is_new_pass);
        task.record(subject, attempt, &self.ledger);
    }

    fn charge_in_flight(&mut self, number: ShardNumber, outcome: Outcome, reason: &str) {
        let shard = self.ledger.shard(number);
        if let Some(case) = shard.in_flight.filter(|&case| !shard.answered.contains(case)) {
            self.record(
                number,
                Subject::Case(case),
                Execution::new(outcome, 0.0, Details::because(reason).into()),
            );
        }
    }

    fn close(&mut self, number: ShardNumber, close: &Close, listed: Option<&Listed>, now: Time) {
        let shard = self.ledger.shard_mut(number);
        shard.close = Some(close.clone());
        let Grant { task: index, purpose, device, profile, cases, .. } = shard.grant.clone();
        let seconds = now.since(shard.began).as_secs_f32();
        let ran_to_its_end = cases.iter().last().is_some_and(|last| shard.answered.contains(last));
        let task = &mut self.tasks[index];
        let known = self.plan.known_listing(index, &profile.pool).filter(|_| listed.is_some());
        task.stopwatch
            .note_startup(close.startup_seconds.or(known.and_then(|it| it.start_seconds)));
        if let Some(listed) = listed.filter(|_| task.listing.is_none()) {
            let listed = self.plan.samples.get(index).map_or(listed, |sample| &sample.listed);
            task.cases = Cases::new(listed.cases);
            task.stopwatch.expect(listed);
            task.listing = Some(listed.clone());
        }
        let passed = Execution { outcome: Outcome::Passed, seconds, notes: None };
        let (verdict, reason) = match &close.end {
            End::Listed(_) => (Some(passed), "it was listed"),
            End::Ran => (ran_to_its_end.then_some(passed), "the program did not run it"),
            End::SuiteFailed(failure) => {
                let is_charged = failure.outcome.is_failure();
                (is_charged.then(|| failure.clone()), failure.reason().unwrap_or_default())
            }
            End::GaveBack(reason) => (None, reason.as_str()),
            End::Lost(reason) => {
                self.charge_in_flight(number, Outcome::Lost, reason);
                (None, reason.as_str())
            }
        };
        match (purpose, verdict) {
            (Purpose::Incident(incident), Some(verdict)) => {
                self.ledger.shard_mut(number).progressed = true;
                self.record(number, Subject::Incident(incident), verdict);
            }
            (_, Some(failure)) if failure.outcome.is_failure() => {
                let incident = self.open_incident(number);
                self.record(number, Subject::Incident(incident), failure);
            }
            _ => {}
        }
        let (shard, task) = (self.ledger.shard(number), &mut self.tasks[index]);
        match close.end {
            End::SuiteFailed(_) | End::GaveBack(_) if shard.answered.is_empty() => {
                task.shun(&device.agent, now)
            }
            _ => task.pardon(&device.agent),
        }
        if close.broke.is_some() {
            shard.latest.inspect(|&(suspect, _)| task.rehear(suspect, &self.ledger));
            self.ledger.broken.entry(profile.pool).or_default().insert(device);
        }
        self.end_shard(number, Some(reason), now);
    }

    /// Any case that had run may have caused the failure, and so may the set-up of the next.
    fn open_incident(&mut self, number: ShardNumber) -> usize {
        let shard = self.ledger.shard(number);
        let next = shard.grant.cases.iter().find(|&case| !shard.answered.contains(case));
        let blocks = next.filter(|_| shard.answered.is_empty());
        let cases = shard.answered.iter().chain(next).collect();
        let incidents = &mut self.tasks[shard.grant.task].incidents;
        incidents.push(Incident { cases, blocks, ..Incident::default() });
        incidents.len() - 1
    }

    /// With no reason, the shard was stopped on purpose and its cases are none the worse for it.
    fn end_shard(&mut self, number: ShardNumber, reason: Option<impl AsRef<str>>, now: Time) {
        let shard = self.ledger.shard_mut(number);
        if shard.ended.is_some() {
            return;
        }
        shard.ended = Some(now);
        self.live.remove(&shard.grant.device);
        let task = &mut self.tasks[shard.grant.task];
        task.live_shards -= 1;
        let fruitless = reason.as_ref().map(AsRef::as_ref).filter(|_| !shard.progressed);
        task.cases.give_back(&std::mem::take(&mut shard.owed), fruitless);
        if let Purpose::Incident(index) = shard.grant.purpose {
            let incident = &mut task.incidents[index];
            let was_heard = incident.trouble.attempts.iter().any(|attempt| attempt.shard == number);
            incident.out = false;
            if let Some(reason) = reason {
                incident.give_backs = if was_heard { 0 } else { incident.give_backs + 1 };
                reason.as_ref().clone_into(&mut incident.gave_back);
            }
            task.rehear(Subject::Incident(index), &self.ledger);
        }
    }

    /// Counts each pool's moved faults, which bear on every case that has faulted there.
    fn weigh_faults(&mut self) {
        let mut moved: BTreeMap<Pool, u32> = BTreeMap::new();
        let mut faulted = Vec::new();
        for (index, task) in self.tasks.iter().enumerate() {
            for subject in task.faulted() {
                let trials = self.ledger.trials(subject, task.attempts(subject));
                for fault in
                    trials.iter().filter(|it| it.sign.is_fault() && it.is_mark() && it.is_recent())
                {
                    let has_moved =
                        trials.iter().any(|trial| trial.is_pass() && trial.pool == fault.pool);
                    *moved.entry(fault.pool.clone()).or_default() += u32::from(has_moved);
                }
                faulted.push((index, subject));
            }
        }
        for (pool, health) in &mut self.ledger.pools {
            health.moved = moved.get(pool).copied().unwrap_or(0);
        }
        for (task, subject) in faulted {
            self.tasks[task].rehear(subject, &self.ledger);
        }
    }

    fn phase_of(&self, index: TaskIndex) -> Phase {
        let (task, plan) = (&self.tasks[index], &self.plan.tasks[index]);
        if let Some(reason) =
            plan.lacks.clone().or_else(|| task.abandoned.clone()).or_else(|| task.halt())
        {
            return Phase::Halted(reason);
        }
        if task.live_shards == 0 && !task.has_work() {
            return Phase::Done;
        }
        let mut phase = Phase::Active;
        let suite_of = |task: TaskIndex| &self.plan.tasks[task].choice.suite;
        for suite in plan.needs.iter().map(|&need| suite_of(need)).collect::<BTreeSet<_>>() {
            let parts = || plan.needs.iter().copied().filter(|&need| suite_of(need) == suite);
            let counts = self.counts_of(parts());
            if !parts().all(|part| self.tasks[part].is_over()) {
                phase = Phase::Needs(suite.clone());
            } else if counts.failed + counts.not_run > 0
                || !parts().any(|part| self.has_evidence(part))
            {
                return Phase::Halted(format!("needs the suite {suite}, which did not pass"));
            }
        }
        match self.ending.as_ref().and_then(|ending| ending.reason.clone()) {
            Some(reason) => Phase::Halted(reason),
            None => phase,
        }
    }

    fn reopen(&mut self, from: &RunId, now: Time) {
        (self.submitted, self.retry_of, self.ending) = (now, Some(from.clone()), None);
        self.dated.0 += 1;
        self.first_shard = self.ledger.shards.len() as ShardNumber;
        self.news.clear();
        self.ledger.devices.clear();
        self.ledger.pools.clear();
        self.ledger.broken.clear();
        self.ledger.outliers.clear();
        self.tasks.iter_mut().for_each(|task| task.reopen(&self.ledger));
    }

    fn announce(&mut self, about: Option<(TaskIndex, Subject)>, text: String) {
        if self.news.len() < MAX_NEWS {
            self.news
                .push(News::new(about.map(|(task, subject)| (&self.tasks[task], subject)), text));
        }
    }
}
