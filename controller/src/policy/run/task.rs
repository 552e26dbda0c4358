//! One suite on one target: its listing, its cases, its checks, and the work that they call for.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use gfxfarm_jobs::id::AgentName;
use gfxfarm_jobs::job::Retry;
use gfxfarm_jobs::report::{Counts, Status};
use gfxfarm_jobs::result::CaseIndex;
use roaring::RoaringBitmap;

use super::attempt::{Attempt, evidence};
use super::cases::Cases;
use super::check::Check;
use super::devices::Devices;
use super::shard::Shard;
use super::timings::Timings;
use crate::policy::blame::{FIRST_RUN, OutcomeClass, Rerun, Rules, audit, judge};
use crate::policy::journal::{Grant, Kept, Purpose};
use crate::policy::model::{Listed, Subject, SuiteCheck, TaskPlan, Time};

/// This many failures with no pass stop a suite.
const FAILURES_TO_STOP: usize = 20;
/// After a few failures and no pass, this many cases from all over the suite go first, to learn
/// whether anything works. It allows for some of them to skip.
pub const SAMPLE_CASES: u32 = 24;
const SAMPLE_AFTER: usize = 3;
/// How long other hosts go first after one could not start the work. It doubles each time.
const FIRST_AVOIDANCE: Duration = Duration::from_secs(60);

pub struct Task {
    listing: Option<Listed>,
    cases: Cases,
    /// The listing is there from the start.
    checks: BTreeMap<SuiteCheck, Check>,
    timings: Timings,
    phase: Phase,
    live_shards: u32,
    lacks: Option<String>,
    abandoned: Option<String>,
    audits_waived: bool,
    retry_whole_shard: bool,
    largest_gib: u64,
    /// Hosts that could not start the work: until when others go first, and how often it happened.
    avoided: BTreeMap<AgentName, (Time, u32)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Until the suite of this name has passed.
    Needs(String),
    Active,
    Done,
    /// What has not run will not, for this reason.
    Halted(String),
}

/// Queued work with the same constraints.
pub struct Demand<'a> {
    pub rerun: &'a Rerun,
    pub purpose: Purpose,
    pub cases: Cow<'a, RoaringBitmap>,
}

/// What judging needs from the rest of the run.
pub struct Context<'a> {
    pub shards: &'a [Shard],
    pub devices: &'a Devices,
    pub retry: Retry,
}

/// Queries.
impl Task {
    pub fn listing(&self) -> Option<&Listed> {
        self.listing.as_ref()
    }

    pub fn cases(&self) -> &Cases {
        &self.cases
    }

    pub fn checks(&self) -> impl Iterator<Item = (SuiteCheck, &Check)> {
        self.checks.iter().map(|(&key, check)| (key, check))
    }

    pub fn timings(&self) -> &Timings {
        &self.timings
    }

    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    pub fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Done | Phase::Halted(_))
    }

    pub fn halt_reason(&self) -> Option<&str> {
        match &self.phase {
            Phase::Halted(reason) => Some(reason),
            _ => None,
        }
    }

    pub fn is_running(&self) -> bool {
        self.live_shards > 0
    }

    pub fn attempts(&self, subject: Subject) -> &[Attempt] {
        match subject {
            Subject::Case(case) => self.cases.attempts(case),
            Subject::Suite(check) => self.checks.get(&check).map_or(&[], Check::attempts),
        }
    }

    pub fn counts(&self) -> Counts {
        let mut counts = self.cases.counts();
        if self.is_over() {
            counts.not_run += counts.total - counts.settled();
        }
        counts.add(Some(Status::Skipped), self.listing().map_or(0, |it| it.skipped.into()));
        if let Some((status, _)) = self.suite_case() {
            counts.add(status, 1);
        }
        counts
    }

    /// The status and reason of the `(suite)` case, if there is one: the worst of its checks'.
    pub fn suite_case(&self) -> Option<(Option<Status>, Option<Cow<'_, str>>)> {
        if let Some(lacks) = &self.lacks {
            return Some((Some(Status::Failed), Some(lacks.into())));
        }
        let was_never_listed = self.is_over() && self.listing.is_none();
        let shown = self.checks().filter(|&(key, check)| {
            check.has_failure() || (key == SuiteCheck::Listing && was_never_listed)
        });
        let states = shown.map(|(_, check)| match (check.settled(), self.halt_reason()) {
            (Some((status, reason)), _) => (Some(status), reason),
            (None, Some(reason)) => (Some(Status::NotRun), Some(reason.into())),
            (None, None) => (None, None),
        });
        states.max_by_key(|&(status, _)| (status == Some(Status::Failed), status.is_none(), status))
    }

    /// A `(suite)` that was merely flaky has tested nothing.
    pub fn has_tested_something(&self) -> bool {
        self.cases.has_pass() || self.counts().failed > 0
    }

    pub fn avoids(&self, host: &AgentName, now: Time) -> bool {
        self.avoided.get(host).is_some_and(|&(until, _)| now < until)
    }

    pub fn has_work(&self) -> bool {
        !self.cases.is_queue_empty() || self.checks_to_run().next().is_some()
    }

    pub fn awaits_audits(&self) -> bool {
        self.cases.reruns().keys().any(|rerun| rerun.auditing.is_some())
    }

    /// What may be leased now, in the order that it should be: retries go before fresh work.
    pub fn demands(&self) -> Vec<Demand<'_>> {
        let unleased = self.checks_to_run().filter(|(_, check, _)| !check.is_leased());
        let mut demands = Vec::from_iter(unleased.map(|(key, check, rerun)| {
            let cases = Cow::Owned(check.cases().iter().collect());
            Demand { rerun, purpose: Purpose::Suite(key), cases }
        }));
        // While the program fails to start, more shards would only fail in the same way.
        if self.checks_to_run().any(|(_, check, _)| check.blocked_case().is_some()) {
            return demands;
        }
        let sample = self.sample().filter(|sample| !self.cases.unfinished(sample).is_empty());
        let reruns = self.cases.reruns().iter().map(|(rerun, queue)| (rerun, Cow::Borrowed(queue)));
        for (rerun, queue) in reruns.chain(self.fresh_queues()) {
            let cases =
                if let Some(sample) = &sample { Cow::Owned(sample & &*queue) } else { queue };
            let purpose = match rerun {
                Rerun { replay: Some(_), .. } => Purpose::Replay,
                Rerun { auditing: Some(_), .. } => Purpose::Audit,
                _ => Purpose::Cases,
            };
            if !cases.is_empty() {
                demands.push(Demand { rerun, purpose, cases });
            }
        }
        demands
    }

    /// Why the task cannot go on, whatever the rest of the run does.
    pub(super) fn own_halt_reason(&self) -> Option<String> {
        if let Some(reason) = self.lacks.as_ref().or(self.abandoned.as_ref()) {
            return Some(reason.clone());
        }
        if self.listing.is_none() && self.checks[&SuiteCheck::Listing].is_exhausted() {
            return Some("the suite could not be listed".to_owned());
        }
        let checks = self.checks.values();
        let failed_starts = checks.filter(|it| it.blocked_case().is_some() && it.is_exhausted());
        if failed_starts.count() >= if self.cases.has_pass() { FAILURES_TO_STOP } else { 1 } {
            return Some("the suite's program does not start".to_owned());
        }
        let sample = self.sample().filter(|sample| self.cases.unfinished(sample).is_empty())?;
        let has_failed = |&case: &CaseIndex| self.cases.status(case) == Some(Status::Failed);
        let failed = sample.iter().filter(has_failed).count();
        (failed >= FAILURES_TO_STOP).then(|| {
            format!("stopped early: {failed} cases spread over the suite failed and none passed")
        })
    }

    pub(super) fn has_faults(&self) -> bool {
        !self.cases.faulted().is_empty() || self.checks.values().any(Check::has_faulted)
    }

    /// What may be judged differently once its pool behaves differently.
    pub(super) fn faulted(&self) -> impl Iterator<Item = Subject> {
        self.cases.faulted().iter().map(Subject::Case).chain(self.failed_checks())
    }

    /// What may have failed on one device and passed on another.
    pub(super) fn mixed(&self) -> impl Iterator<Item = Subject> {
        self.cases.mixed().map(Subject::Case).chain(self.failed_checks())
    }

    fn failed_checks(&self) -> impl Iterator<Item = Subject> {
        let failed = self.checks().filter(|(_, check)| check.has_failure() && !check.is_kept());
        failed.map(|(key, _)| Subject::Suite(key))
    }

    /// Once `(suite)` has failed, running whole shards again for it would show no more.
    fn checks_to_run(&self) -> impl Iterator<Item = (SuiteCheck, &Check, &Rerun)> {
        let has_failed = self.checks.values().any(|check| check.status() == Some(Status::Failed));
        let useful =
            self.checks().filter(move |(_, it)| it.blocked_case().is_some() || !has_failed);
        useful.filter_map(|(key, check)| Some((key, check, check.next_attempt()?)))
    }

    /// The cases that hung in an earlier run, and the others.
    fn fresh_queues(&self) -> [(&Rerun, Cow<'_, RoaringBitmap>); 2] {
        static HAS_HUNG: LazyLock<Rerun> =
            LazyLock::new(|| Rerun { has_hung: true, ..FIRST_RUN.clone() });
        let fresh = self.cases.fresh();
        let hung = self.timings.forecast().into_iter().flat_map(|forecast| forecast.hung.iter());
        let hung: RoaringBitmap = hung.filter(|&case| fresh.contains(case)).collect();
        let others = if hung.is_empty() { Cow::Borrowed(fresh) } else { Cow::Owned(fresh - &hung) };
        [(&HAS_HUNG, Cow::Owned(hung)), (&FIRST_RUN, others)]
    }

    /// See [`SAMPLE_CASES`].
    fn sample(&self) -> Option<RoaringBitmap> {
        let cases = u64::from(self.cases.len());
        let spread = |nth: u32| (u64::from(nth) * cases / u64::from(SAMPLE_CASES)) as CaseIndex;
        (self.cases.fruitless() >= SAMPLE_AFTER && cases > SAMPLE_CASES.into())
            .then(|| (0..SAMPLE_CASES).map(spread).collect())
    }
}

/// Changes, which only the run makes.
impl Task {
    pub(super) fn new(plan: &TaskPlan) -> Task {
        Task {
            listing: None,
            cases: Cases::default(),
            checks: BTreeMap::from([(SuiteCheck::Listing, Check::default())]),
            timings: Timings::default(),
            phase: Phase::Active,
            live_shards: 0,
            lacks: plan.lacks.clone(),
            abandoned: None,
            audits_waived: false,
            retry_whole_shard: plan.retry_whole_shard,
            largest_gib: plan.largest_gib,
            avoided: BTreeMap::new(),
        }
    }

    pub(super) fn set_phase(&mut self, phase: Phase) {
        self.phase = phase;
    }

    pub(super) fn set_listing(&mut self, listed: &Listed) {
        self.cases = Cases::new(listed.cases);
        self.timings.expect(listed);
        self.listing = Some(listed.clone());
    }

    pub(super) fn note_start(&mut self, seconds: f32) {
        self.timings.note_start(seconds);
    }

    /// Gives the cases that it takes from the queue.
    pub(super) fn start_shard(&mut self, grant: &Grant, context: &Context) -> RoaringBitmap {
        self.live_shards += 1;
        if let Purpose::Suite(key) = grant.purpose {
            self.checks.entry(key).or_default().lease();
        }
        let taken = self.cases.lease(&grant.cases.iter().collect());
        if grant.profile.pool.memory_gib > self.largest_gib {
            self.largest_gib = grant.profile.pool.memory_gib;
            self.judge_all(context);
        }
        taken
    }

    /// With no reason, the shard was stopped on purpose and its cases are none the worse for it.
    pub(super) fn end_shard(
        &mut self,
        shard: &Shard,
        unfinished: &RoaringBitmap,
        reason: Option<&str>,
        context: &Context,
    ) {
        self.live_shards -= 1;
        self.cases.give_back(unfinished, reason.filter(|_| !shard.has_progressed()));
        if let Purpose::Suite(key) = shard.grant().purpose {
            self.checks.entry(key).or_default().end_lease(shard.grant().shard, reason);
            self.judge(Subject::Suite(key), context);
        }
    }

    pub(super) fn open_check(&mut self, shard: &Shard) -> SuiteCheck {
        let key = SuiteCheck::FailureIn(shard.grant().shard);
        self.checks.insert(key, Check::of_failure_in(shard));
        key
    }

    pub(super) fn note_finished(&mut self, case: CaseIndex) {
        self.cases.note_finished(case);
    }

    pub(super) fn add_attempt(&mut self, subject: Subject, attempt: Attempt, context: &Context) {
        match subject {
            Subject::Case(case) => {
                if self.cases.attempts(case).is_empty() {
                    let device = &context.shards[attempt.shard as usize].grant().device;
                    self.timings.note_first_attempt(device, case, &attempt.execution);
                }
                self.cases.add_attempt(case, attempt);
            }
            Subject::Suite(key) => self.checks.entry(key).or_default().add_attempt(attempt),
        }
        self.judge(subject, context);
    }

    pub(super) fn judge(&mut self, subject: Subject, context: &Context) {
        if matches!(subject, Subject::Case(case) if !self.cases.may_judge(case)) {
            return;
        }
        let rules = Rules {
            retry: context.retry,
            retry_whole_shard: self.retry_whole_shard,
            largest_gib: self.largest_gib,
            health: &|pool| context.devices.health(pool),
        };
        let mut attempts = evidence(context.shards, subject, self.attempts(subject));
        let has_faulted = attempts.iter().any(|attempt| attempt.class.is_fault());
        match subject {
            Subject::Case(case) => {
                let state = audit::review(&attempts, judge(&attempts, &rules), self.audits_waived);
                self.cases.set_state(case, state, has_faulted);
            }
            Subject::Suite(key) => {
                let blocked_case = self.checks.get(&key).and_then(Check::blocked_case);
                if key == SuiteCheck::Listing || blocked_case.is_some() {
                    // A program that would not start has computed nothing, right or wrong.
                    let wrong = attempts.iter_mut().filter(|it| it.class == OutcomeClass::Wrong);
                    wrong.for_each(|attempt| attempt.class = OutcomeClass::Crash);
                }
                let state = judge(&attempts, &rules);
                let check = self.checks.entry(key).or_default();
                check.set_state(state, has_faulted);
                if let Some(case) = blocked_case.filter(|_| check.is_exhausted()) {
                    let why = "the program failed before this case began";
                    self.cases.give_up(&RoaringBitmap::from([case]), why);
                }
            }
        }
    }

    pub(super) fn judge_all(&mut self, context: &Context) {
        let cases = self.cases.open_to_judgement().map(Subject::Case);
        for subject in Vec::from_iter(cases.chain(self.failed_checks())) {
            self.judge(subject, context);
        }
    }

    /// Lets these cases be judged again, even if they had simply passed.
    pub(super) fn doubt(&mut self, cases: &RoaringBitmap) {
        cases.iter().for_each(|case| self.cases.doubt(case));
    }

    pub(super) fn waive_audits(&mut self, context: &Context) {
        self.audits_waived = true;
        self.judge_all(context);
    }

    pub(super) fn abandon(&mut self, reason: &str) {
        self.abandoned = Some(reason.to_owned());
    }

    pub(super) fn avoid(&mut self, host: &AgentName, now: Time) {
        let (until, times) = self.avoided.entry(host.clone()).or_default();
        *until = now + FIRST_AVOIDANCE * (1 << (*times).min(6));
        *times += 1;
    }

    pub(super) fn stop_avoiding(&mut self, host: &AgentName) {
        self.avoided.remove(host);
    }

    /// Starts a retry, which keeps these results and runs the rest again.
    pub(super) fn reopen(&mut self, kept: &[&Kept], context: &Context) {
        for (key, check) in &mut self.checks {
            let result = kept.iter().find(|kept| kept.checks.contains(key));
            check.reopen(result.map(|kept| (kept.status, kept.reason.as_deref())));
        }
        self.cases.reopen(kept);
        self.abandoned = None;
        self.audits_waived = false;
        self.avoided.clear();
        self.judge_all(context);
    }
}
