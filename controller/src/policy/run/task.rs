//! One suite on one target: its listing, its cases, its checks, and the work that they call for.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::Duration;

use gfxfarm_jobs::id::AgentName;
use gfxfarm_jobs::job::Retry;
use gfxfarm_jobs::report::{Counts, Status};
use gfxfarm_jobs::result::CaseIndex;
use roaring::RoaringBitmap;

use super::attempt::{Attempt, Settled, evidence};
use super::cases::Cases;
use super::check::Check;
use super::devices::Devices;
use super::experiments::{Circumstances, Experiments};
use super::faults::Faults;
use super::listers::Listers;
use super::shard::Shard;
use super::timings::Timings;
use crate::policy::blame::{
    Budget, Evidence, FIRST_RUN, Fate, OutcomeClass, Rerun, Rules, audit, fate_of, judge, weigh,
};
use crate::policy::journal::{Grant, Kept, Purpose};
use crate::policy::model::{Listed, ShardNumber, Subject, Subset, SuiteCheck, TaskPlan, Time};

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
    faults: Faults,
    listers: Listers,
    experiments: Experiments,
    /// For each case that has victims in a shard.
    fates: BTreeMap<(ShardNumber, CaseIndex), Fate>,
    phase: Phase,
    live_shards: u32,
    lacks: Option<String>,
    abandoned: Option<String>,
    audits_waived: bool,
    /// Volunteers' agents that passed a case which the lab failed. All their results are audited.
    contradicted: BTreeSet<AgentName>,
    shares_process: bool,
    retry_whole_shard: bool,
    largest_gib: u64,
    enough_failures: Option<u32>,
    /// Among cases that run several times.
    repeated_hangs: u32,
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

    pub fn selects_nothing(&self) -> bool {
        self.listing().is_some_and(Listed::selects_nothing)
    }

    /// If it runs each case several times.
    pub fn rounds(&self) -> Option<&Subset> {
        self.listing()?.rounds()
    }

    /// Whether a case has hung that it is going to run again in a later round.
    pub fn would_repeat_a_hang(&self) -> bool {
        self.repeated_hangs > 0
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

    pub fn faults(&self) -> &Faults {
        &self.faults
    }

    pub fn listers(&self) -> &Listers {
        &self.listers
    }

    pub(super) fn experiments(&self) -> &Experiments {
        &self.experiments
    }

    pub fn budget_left(&self) -> Budget {
        self.budget().after(self.experiments.spent()).unwrap_or(Budget::NOTHING)
    }

    fn budget(&self) -> Budget {
        Budget::of_suite(self.cases.len(), self.are_starts_cheap())
    }

    pub fn are_starts_cheap(&self) -> bool {
        !self.timings.is_start_costly()
    }

    fn may_experiment(&self) -> bool {
        self.are_starts_cheap()
            && self.rounds().is_none()
            && self.experiments.allows_single_cases(self.budget())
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
        if let Some(settled) = self.suite_case() {
            counts.add(settled.map(|it| it.status), 1);
        }
        counts
    }

    /// The `(suite)` case, if there is one: the worst of its checks.
    pub fn suite_case(&self) -> Option<Option<Settled<'_>>> {
        if let Some(lacks) = &self.lacks {
            return Some(Some(Settled::plain(Status::Failed, Some(lacks))));
        }
        let was_never_listed = self.is_over() && self.listing.is_none();
        let shown = self.checks().filter(|&(key, check)| {
            check.has_failure() || (key == SuiteCheck::Listing && was_never_listed)
        });
        let halted = || Some(Settled::plain(Status::NotRun, Some(self.halt_reason()?)));
        shown.map(|(_, check)| check.settled().or_else(halted)).max_by_key(|settled| {
            let status = settled.as_ref().map(|it| it.status);
            (status == Some(Status::Failed), status.is_none(), status)
        })
    }

    /// A `(suite)` that was merely flaky has tested nothing.
    pub fn has_tested_something(&self) -> bool {
        self.cases.has_pass() || self.counts().failed > 0
    }

    pub fn avoids(&self, host: &AgentName, now: Time) -> bool {
        self.avoided.get(host).is_some_and(|&(until, _)| now < until)
    }

    pub fn has_work(&self) -> bool {
        !self.cases.is_queue_empty()
            || self.checks_to_run().next().is_some()
            || self.experiments.next_launches().next().is_some()
    }

    /// Whether audits or experiments are queued.
    pub fn has_optional_work(&self) -> bool {
        let checks = self.checks_to_run().map(|(.., rerun)| rerun);
        self.cases.reruns().keys().chain(checks).any(Rerun::is_optional)
            || self.experiments.next_launches().next().is_some()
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
        demands.extend(self.experiments.next_launches().map(|next| Demand {
            rerun: &next.rerun,
            purpose: Purpose::Repeat(next.of),
            cases: Cow::Borrowed(&next.cases),
        }));
        let sample = self.sample().filter(|sample| !self.cases.unfinished(sample).is_empty());
        let reruns = self.cases.reruns().iter().map(|(rerun, queue)| (rerun, Cow::Borrowed(queue)));
        for (rerun, queue) in reruns.chain(self.fresh_queues()) {
            let cases =
                if let Some(sample) = &sample { Cow::Owned(sample & &*queue) } else { queue };
            let purpose = match rerun {
                Rerun { is_experiment: true, .. } => Purpose::Isolate,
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
            let why = self.checks[&SuiteCheck::Listing].cause().map(|why| format!(": {why}"));
            return Some(format!("the suite could not be listed{}", why.unwrap_or_default()));
        }
        if self.enough_failures.is_some_and(|enough| self.cases.counts().failed >= enough.into()) {
            return Some("enough has failed to answer the question".to_owned());
        }
        if self.repeated_hangs >= self.budget().hangs {
            return Some(format!("stopped after {} hangs", self.repeated_hangs));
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

    /// One item for each of the subject's attempts.
    pub(super) fn evidence<'a>(&'a self, subject: Subject, run: &Context<'a>) -> Vec<Evidence<'a>> {
        let is_start = matches!(subject, Subject::Suite(key) if self.is_of_a_start(key));
        weighed(run, subject, self.attempts(subject), &self.fates, is_start)
    }

    /// Whether a pass has followed a failure of this case in its process.
    pub(super) fn is_harmless(&self, case: CaseIndex, shards: &[Shard]) -> bool {
        self.cases.attempts(case).iter().any(|attempt| {
            let processes = shards[attempt.shard as usize].processes();
            attempt.execution.outcome().is_failure()
                && !processes.is_culprit(case)
                && !processes.is_victim(case)
        })
    }

    fn is_of_a_start(&self, key: SuiteCheck) -> bool {
        key == SuiteCheck::Listing || self.checks.get(&key).and_then(Check::blocked_case).is_some()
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
        (self.cases.fruitless() >= SAMPLE_AFTER
            && cases > SAMPLE_CASES.into()
            && self.rounds().is_none())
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
            faults: Faults::default(),
            listers: Listers::default(),
            experiments: Experiments::default(),
            fates: BTreeMap::new(),
            phase: Phase::Active,
            live_shards: 0,
            lacks: plan.lacks.clone(),
            abandoned: None,
            audits_waived: false,
            contradicted: BTreeSet::new(),
            shares_process: plan.shares_process,
            retry_whole_shard: plan.retry_whole_shard,
            largest_gib: plan.largest_gib,
            enough_failures: plan.fixed.as_ref().and_then(|fixed| fixed.enough_failures),
            repeated_hangs: 0,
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

    pub(super) fn listers_mut(&mut self) -> &mut Listers {
        &mut self.listers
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
        if grant.purpose == Purpose::Relist {
            self.listers.note_lease(grant);
        }
        self.experiments.start_shard(grant, &self.cases, context.shards);
        let taken = match grant.purpose {
            Purpose::Repeat(_) => RoaringBitmap::new(),
            _ => self.cases.lease(&grant.cases.iter().collect()),
        };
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
        let is_fruitless = !shard.has_progressed() && !shard.grant().purpose.is_experiment();
        self.cases.give_back(unfinished, reason.filter(|_| is_fruitless));
        if shard.grant().purpose == Purpose::Relist {
            self.listers.note_end(shard.grant());
        }
        let mut affected = self.experiments.end_shard(shard, &self.cases, context.shards);
        if shard.grant().attempt > 1 {
            // Its versions have only now come, and they tell how one host differs from another.
            let is_flaky = |&case: &CaseIndex| self.cases.status(case) == Some(Status::Flaky);
            affected.extend(shard.answered().iter().filter(is_flaky));
        }
        for case in affected {
            self.judge(Subject::Case(case), context);
        }
        if let Purpose::Suite(key) = shard.grant().purpose {
            self.checks.entry(key).or_default().end_lease(shard.grant().shard, reason);
            self.judge(Subject::Suite(key), context);
        }
    }

    pub(super) fn take_back(&mut self, cases: &RoaringBitmap) {
        self.cases.give_back(cases, None);
    }

    pub(super) fn open_check(&mut self, shard: &Shard) -> SuiteCheck {
        let key = SuiteCheck::FailureIn(shard.grant().shard);
        self.checks.insert(key, Check::of_failure_in(shard));
        key
    }

    pub(super) fn note_finished(&mut self, case: CaseIndex) {
        self.cases.note_finished(case);
    }

    pub(super) fn add_attempt(
        &mut self,
        subject: Subject,
        mut attempt: Attempt,
        context: &Context,
    ) {
        match subject {
            Subject::Case(case) => {
                let Grant { device, profile, .. } = context.shards[attempt.shard as usize].grant();
                if self.cases.attempts(case).is_empty() {
                    attempt.audited |= self.contradicted.contains(&device.agent)
                        && !attempt.execution.outcome().is_failure();
                    self.timings.note_first_attempt(device, case, &attempt.execution);
                }
                self.timings.note_attempt(case, &attempt.execution);
                self.repeated_hangs +=
                    u32::from(attempt.execution.is_hang() && self.rounds().is_some());
                self.cases.add_attempt(case, attempt, profile.volunteer.is_some());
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
            largest_gib: self.largest_gib,
            health: &|pool| context.devices.health(pool),
            are_starts_cheap: self.are_starts_cheap(),
            may_experiment: false,
            has_no_other_witness: self.audits_waived,
            fails_in_order: None,
        };
        match subject {
            Subject::Case(case) => self.judge_case(case, rules, context),
            Subject::Suite(key) => self.judge_check(key, &rules, context),
        }
    }

    fn judge_case(&mut self, case: CaseIndex, rules: Rules, context: &Context) {
        let (subject, fails_in_order) =
            (Subject::Case(case), self.experiments.fails_in_order(case));
        let rules = Rules { may_experiment: self.may_experiment(), fails_in_order, ..rules };
        let attempts = weighed(context, subject, self.cases.attempts(case), &self.fates, false);
        let state = audit::review(&attempts, judge(&attempts, &rules), self.audits_waived);
        self.faults.note(subject, &attempts);
        self.experiments.note_case(case, &attempts, state.status());

        let (fate, mut victims) = (fate_of(&attempts, &state), Vec::new());
        for attempt in attempts.iter().filter(|it| it.has_victims() && it.is_from_this_run()) {
            let earlier = self.fates.insert((attempt.shard, case), fate);
            if earlier.unwrap_or(Fate::Undecided) != fate {
                victims.extend(context.shards[attempt.shard as usize].processes().victims_of(case));
            }
        }
        let contradicted = audit::contradicted(&attempts, &state).cloned();
        self.cases.set_state(case, state);
        victims.into_iter().for_each(|victim| self.judge(Subject::Case(victim), context));
        if let Some(agent) = contradicted.filter(|agent| !self.contradicted.contains(agent)) {
            self.audit_all_from(agent, context);
        }
    }

    fn audit_all_from(&mut self, agent: AgentName, context: &Context) {
        let simple = (0..self.cases.len()).filter(|&case| self.cases.is_simple(case));
        let mut simple =
            Vec::from_iter(simple.map(|case| (case, self.cases.attempts(case)[0].shard)));
        simple.retain(|&(_, shard)| context.shards[shard as usize].grant().device.agent == agent);
        self.contradicted.insert(agent);
        for (case, shard) in simple {
            self.cases.draw_for_audit(case, shard);
            self.judge(Subject::Case(case), context);
        }
    }

    fn judge_check(&mut self, key: SuiteCheck, rules: &Rules, context: &Context) {
        let (subject, is_start) = (Subject::Suite(key), self.is_of_a_start(key));
        let check = self.checks.entry(key).or_default();
        let attempts = weighed(context, subject, check.attempts(), &self.fates, is_start);
        self.faults.note(subject, &attempts);
        let state = judge(&attempts, rules);
        check.set_state(state);
        if let Some(case) = check.blocked_case().filter(|_| check.is_exhausted()) {
            let why = "the program failed before this case began";
            self.cases.give_up(&RoaringBitmap::from([case]), why);
        }
    }

    pub(super) fn judge_faults(&mut self, context: &Context) {
        for subject in Vec::from_iter(self.faults.subjects()) {
            self.judge(subject, context);
        }
    }

    /// Queues the experiments that are due, and drops those that can no longer be afforded.
    pub(super) fn plan_experiments(&mut self, context: &Context) {
        if !self.may_experiment() {
            let queued = self.cases.reruns().iter().filter(|(rerun, _)| rerun.is_experiment);
            for case in Vec::from_iter(queued.flat_map(|(_, cases)| cases)) {
                self.judge(Subject::Case(case), context);
            }
        }
        // Repeats are an experiment already.
        if self.rounds().is_some() {
            return;
        }
        let now = Circumstances {
            cases: &self.cases,
            shards: context.shards,
            devices: context.devices,
            are_starts_cheap: self.are_starts_cheap(),
            shares_process: self.shares_process,
            retry_whole_shard: self.retry_whole_shard,
        };
        self.experiments.plan(self.budget(), &now);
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

    pub(super) fn waive_optional_work(&mut self, context: &Context) {
        let checks = self.checks_to_run().map(|(.., rerun)| rerun);
        let queued = Vec::from_iter(self.cases.reruns().keys().chain(checks));
        let has_audits = queued.iter().any(|rerun| rerun.auditing.is_some());
        let has_experiments = queued.iter().any(|rerun| rerun.is_experiment);
        self.audits_waived |= has_audits;
        self.experiments.waive(has_experiments);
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
            check.reopen(result.copied());
        }
        self.cases.reopen(kept);
        self.faults = Faults::default();
        self.experiments = Experiments::default();
        self.abandoned = None;
        self.audits_waived = false;
        self.avoided.clear();
        self.judge_all(context);
    }
}

fn weighed<'a>(
    context: &Context<'a>,
    subject: Subject,
    attempts: &'a [Attempt],
    fates: &BTreeMap<(ShardNumber, CaseIndex), Fate>,
    is_start: bool,
) -> Vec<Evidence<'a>> {
    let fate_of = |shard, culprit| fates.get(&(shard, culprit)).copied().unwrap_or(Fate::Undecided);
    let mut all = evidence(context.shards, subject, attempts, fate_of);
    // A program that would not start has computed nothing, right or wrong.
    let wrong = all.iter_mut().filter(|it| is_start && it.class == OutcomeClass::Wrong);
    wrong.for_each(|attempt| attempt.class = OutcomeClass::Crash);
    weigh(&mut all, context.retry);
    all
}
