//! What a case's attempts add up to: a status, or what its next attempt must be.

use std::collections::BTreeSet;

use gfxfarm_jobs::device::version_differences;
use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::job::Retry;
use gfxfarm_jobs::report::Answer::{Build, Intermittent, Machine, NotKnown};
use gfxfarm_jobs::report::{Blame, Status};
use gfxfarm_jobs::result::CaseIndex;
use gfxfarm_jobs::target::Pool;
use gfxfarm_jobs::text::{count, list};

use super::evidence::{Evidence, OutcomeClass, Weight, sole_volunteer, witnesses};
use super::pool::PoolHealth;
use super::process::{Fate, Place};
use super::state::{Batch, CULPRIT, CaseState, Reason, Rerun, Ruling, devices, rerun};

/// How the experiment of every such case begins.
pub const ORDER_DEPENDENT: &str = "order-dependent: it passes alone and fails after";
/// This many failures on one device, and no pass there, are that device's.
const FAILURES_ON_ONE_HOST: usize = 3;
/// A failure is order-dependent once it has come in its launch and in two repeats of that.
const FAILURES_IN_ORDER: usize = 3;
/// Enough to try other hosts, and to outlive an agent that is killed twice.
const FRUITLESS_ATTEMPTS: usize = 3;

pub struct Rules<'a> {
    pub retry: Retry,
    pub largest_gib: u64,
    pub health: &'a dyn Fn(&Pool) -> PoolHealth,
    pub are_starts_cheap: bool,
    pub may_experiment: bool,
    /// No device will come that is independent of a volunteer.
    pub has_no_other_witness: bool,
    /// A repeat of its launch failed it on two devices; with the case that causes that, if found.
    pub fails_in_order: Option<Option<CaseIndex>>,
}

/// The attempts must have been [weighed](super::weigh).
pub fn judge(attempts: &[Evidence], rules: &Rules) -> CaseState {
    let broke = || attempts.iter().filter(|attempt| attempt.broke);
    if devices(broke()).len() >= 2
        && (sole_volunteer(broke()).is_none() || rules.has_no_other_witness)
    {
        let why = format!("was running when {} broke", list(devices(broke())));
        return stated(Status::Failed, Build.because(why));
    }
    // A pass in another pool clears nothing, so each pool with a failure is judged by itself.
    let pools: BTreeSet<_> = attempts
        .iter()
        .filter(|attempt| attempt.is_unexcused_failure())
        .map(|attempt| attempt.pool)
        .collect();
    let states = pools.into_iter().map(|pool| PoolEvidence::new(attempts, pool, rules).state());
    let worst = states.max_by_key(|state| match state.status() {
        Some(Status::Failed) => (2, None),
        None => (1, None),
        status => (0, status),
    });
    let state = worst.unwrap_or_else(|| with_no_failure(attempts, rules));
    let mut fruitless = attempts.iter().filter_map(|attempt| match attempt.weight {
        Weight::Fruitless(reason) => Some(reason),
        _ => None,
    });
    match (state.status(), fruitless.nth(FRUITLESS_ATTEMPTS - 1)) {
        (None, Some(why)) => {
            CaseState::settled(Status::NotRun, Reason::Stated(Some(why.into())), None)
        }
        _ => state,
    }
}

/// What a case means for the failures that followed its own.
pub fn fate_of(attempts: &[Evidence], state: &CaseState) -> Fate {
    match state.status() {
        Some(Status::Failed) => Fate::Failed,
        None if !attempts.iter().any(Evidence::is_pass) => Fate::Undecided,
        _ => Fate::Cleared,
    }
}

fn with_no_failure(attempts: &[Evidence], rules: &Rules) -> CaseState {
    if attempts.iter().any(Evidence::is_pass) {
        if let Some(broke) = attempts.iter().find(|it| it.broke && it.volunteer.is_none()) {
            let why = format!("was running when {} broke, then passed", broke.device);
            return stated(Status::Flaky, NotKnown.because(why));
        }
        let excused = attempts.iter().find(|attempt| attempt.class.is_failure());
        return excused
            .and_then(despite)
            .unwrap_or_else(|| CaseState::settled(Status::Passed, Reason::Stated(None), None));
    }
    let is_final_skip = |attempt: &Evidence| match attempt.class {
        OutcomeClass::TooBig => attempt.pool.memory_gib >= rules.largest_gib,
        class => class == OutcomeClass::Skip,
    };
    match attempts.iter().position(|attempt| attempt.counts() && is_final_skip(attempt)) {
        Some(skip) => CaseState::settled(Status::Skipped, Reason::Attempt(skip), None),
        None => CaseState::open(rerun(attempts, None)),
    }
}

/// A pass, in spite of this failure that was set aside.
fn despite(failure: &Evidence) -> Option<CaseState> {
    let passed = |blame| Some(stated(Status::Passed, blame));
    match (failure.weight, failure.place) {
        (Weight::Spoiled, Place::Victim { culprit, .. }) => {
            let why = format!("failed only after {CULPRIT} had failed in its process");
            passed(Build.because(why)).map(|state| naming(Some(culprit), state))
        }
        (Weight::Overruled, _) => passed(Machine.because(format!(
            "failed only on {}, a volunteer's, and passed in the lab",
            failure.device
        ))),
        (Weight::Excused(_), _) => passed(
            Machine.because(format!("failed only on {}, which was quarantined", failure.device)),
        ),
        _ => None,
    }
}

/// The attempts in one pool, at least one of which is an unexcused failure.
struct PoolEvidence<'a> {
    all: &'a [Evidence<'a>],
    pool: &'a Pool,
    rules: &'a Rules<'a>,
    failures: Vec<&'a Evidence<'a>>,
    passes: usize,
    /// Attempts that count and did not pass, experiments apart.
    spent: usize,
}

impl<'a> PoolEvidence<'a> {
    fn new(all: &'a [Evidence<'a>], pool: &'a Pool, rules: &'a Rules<'a>) -> Self {
        let here = || all.iter().filter(|attempt| attempt.pool == pool);
        let passes = here().filter(|attempt| attempt.is_pass()).map(|it| it.repeats as usize).sum();
        let spent = here().filter(|it| it.counts() && !it.is_pass() && !it.is_experiment).count();
        let failures = here().filter(|attempt| attempt.is_unexcused_failure()).collect();
        let mut evidence = PoolEvidence { all, pool, rules, failures, passes, spent };
        let unrelated =
            evidence.failures_that(|it| it.counts() && evidence.is_unrelated(it)).count();
        evidence.spent = spent.saturating_sub(unrelated.min(rules.retry.attempts as usize));
        evidence
    }

    /// Whether the case was a victim then, and has failed by itself only in other ways.
    fn is_unrelated(&self, failure: &Evidence) -> bool {
        let mut own = self.failures_that(|it| !it.is_victim()).peekable();
        failure.is_victim() && own.peek().is_some() && own.all(|it| it.class != failure.class)
    }

    fn state(&self) -> CaseState {
        if self.passes > 0 { self.after_a_pass() } else { self.with_no_pass() }
    }

    fn with_no_pass(&self) -> CaseState {
        if self.lone_volunteer().is_some() {
            return CaseState::open(self.again());
        }
        let recent = Vec::from_iter(self.failures_that(Evidence::is_from_this_run));
        let (pool, attempts) = (self.pool, self.rules.retry.attempts as usize);
        if recent.is_empty() {
            return self.again_or(Status::Failed, NotKnown.because("then skipped"));
        }
        if self.is_bad_luck(recent.len()) {
            if (self.rules.health)(pool).is_sick(self.rules.retry) && self.is_bad_luck(attempts) {
                let why = format!("not judged, since the pool {pool} is sick");
                return self.settle(Status::NotRun, NotKnown.because(why));
            }
            let why = format!("not judged, since faults move between cases on {pool}");
            return self.again_or(Status::NotRun, NotKnown.because(why));
        }
        if recent.last().is_some_and(|last| last.is_victim()) && self.spent < attempts.max(2) {
            return CaseState::open(self.again());
        }
        if recent.iter().all(|failure| failure.is_victim()) {
            if self.rules.may_experiment && !self.all.iter().any(|it| it.is_experiment) {
                let alone = Rerun { batch: Batch::Alone, is_experiment: true, ..self.again() };
                return CaseState::open(alone);
            }
            let why = "it always followed another failure in its process, and was not tried alone";
            return self.settle(Status::Failed, NotKnown.because(why));
        }
        if self.failures.iter().all(|failure| failure.weight == Weight::Early) {
            return self.again_or(Status::NotRun, NotKnown.because("then skipped"));
        }
        if let hosts @ 2.. = witnesses(recent.iter().copied().filter(|it| !self.is_unrelated(it))) {
            return self.settle(Status::Failed, Build.because(format!("failed on {hosts} hosts")));
        }
        let why = format!("{}{}", count(recent.len().max(self.spent), "attempt"), self.one_host());
        // A start of its own would be dear, and its victims must have one without it.
        if !self.rules.are_starts_cheap && self.failures_that(Evidence::has_victims).count() >= 2 {
            return self.settle(Status::Failed, NotKnown.because(why));
        }
        self.again_or(Status::Failed, NotKnown.because(why))
    }

    fn after_a_pass(&self) -> CaseState {
        if let Some(spoiler) = self.rules.fails_in_order
            && !self.is_bad_luck(FAILURES_IN_ORDER)
        {
            let others = if spoiler.is_some() { CULPRIT } else { "the others in its launch" };
            let blame = Build.because(format!("{ORDER_DEPENDENT} {others}"));
            return naming(spoiler, self.settle(Status::Failed, blame));
        }
        let own = || self.failures_that(|failure| !failure.is_victim());
        let wrong = || own().filter(|failure| failure.class == OutcomeClass::Wrong);
        let is_seen =
            self.lone_volunteer_of(wrong()).is_none() && self.only_device(wrong()).is_none();
        if is_seen && wrong().count() >= 2 && wrong().any(Evidence::counts) {
            let (wrong, runs) = (wrong().count(), self.failures.len() + self.passes);
            let why = format!("wrong in {wrong} of {runs} attempts{}", self.one_host());
            return self.settle(Status::Failed, Intermittent.because(why));
        }
        if let hosts @ 2.. = witnesses(own().filter(|it| it.counts() && !it.class.is_fault())) {
            let why = format!("failed on {hosts} hosts, and also passed");
            return self.settle(Status::Failed, Intermittent.because(why));
        }
        // While its culprit is undecided, a victim may yet be excused, and needs no confirming.
        let is_unconfirmed = |it: &&Evidence| {
            it.class == OutcomeClass::Wrong
                && !matches!(it.place, Place::Victim { fate: Fate::Undecided, .. })
        };
        let confirm = self.rules.retry.confirm;
        if self.failures.iter().any(is_unconfirmed) && self.passes <= confirm as usize {
            if self.spent >= (self.rules.retry.attempts + confirm) as usize {
                let why = "a later pass could not be confirmed";
                return self.settle(Status::NotRun, NotKnown.because(why));
            }
            let passes_wanted = confirm + 1 - self.passes as u32;
            return CaseState::open(Rerun { passes_wanted, batch: Batch::Rest, ..self.again() });
        }
        let passes = format!("then passed {}", count(self.passes, "time"));
        match self.only_device(self.failures.iter().copied()) {
            Some(device) => self.on_one_device(device, &passes),
            None => self.settle(Status::Flaky, Intermittent.because(passes)),
        }
    }

    /// For a case that has failed on this device alone, and passed on others alone.
    fn on_one_device(&self, device: &DeviceName, passes: &str) -> CaseState {
        let there = || self.all.iter().filter(|attempt| attempt.device == device);
        let failures = self.failures_that(|it| it.counts() && !it.is_victim()).count();
        let is_answerable = failures > 0 && !self.is_bad_luck(FAILURES_ON_ONE_HOST);
        if is_answerable && failures >= FAILURES_ON_ONE_HOST {
            let why =
                format!("fails only on {device}, in {failures} attempts{}", self.differences());
            return self.settle(Status::Flaky, Machine.because(why));
        }
        let again = self.again();
        let is_safe = !again.has_hung && again.auditing.is_none();
        if is_answerable
            && is_safe
            && self.rules.may_experiment
            && there().filter(|it| it.is_from_this_run()).count() < FAILURES_ON_ONE_HOST
        {
            let confined_to = BTreeSet::from([device.clone()]);
            return CaseState::open(Rerun { confined_to, is_experiment: true, ..again });
        }
        let why = format!("{passes} elsewhere, and was not repeated on {device}");
        self.settle(Status::Flaky, NotKnown.because(why))
    }

    fn differences(&self) -> String {
        let own = self.failures.iter().find_map(|failure| failure.versions);
        let pass = self.all.iter().find(|it| it.is_pass() && it.pool == self.pool);
        let Some((own, (pass, other))) = own.zip(pass.and_then(|it| Some((it, it.versions?))))
        else {
            return String::new();
        };
        match version_differences(own, other) {
            none if none.is_empty() => format!("; no version differs from {}", pass.device),
            found => format!("; it differs from {}: {}", pass.device, list(found)),
        }
    }

    /// The device of all these failures, if the case has never passed there.
    fn only_device(
        &self,
        mut failures: impl Iterator<Item = &'a Evidence<'a>>,
    ) -> Option<&'a DeviceName> {
        let device = failures.next()?.device;
        let has_passed = self.all.iter().any(|it| it.is_pass() && it.device == device);
        (!has_passed && failures.all(|it| it.device == device)).then_some(device)
    }

    fn lone_volunteer(&self) -> Option<&'a str> {
        self.lone_volunteer_of(self.failures.iter().copied())
    }

    /// The volunteer who alone has seen these failures, while another witness may yet try the case.
    fn lone_volunteer_of(
        &self,
        failures: impl Iterator<Item = &'a Evidence<'a>>,
    ) -> Option<&'a str> {
        sole_volunteer(failures).filter(|_| !self.rules.has_no_other_witness)
    }

    /// Whether it has only had GPU faults, and the pool's rate of them would explain so many.
    fn is_bad_luck(&self, faults: usize) -> bool {
        self.failures.iter().all(|failure| failure.class.is_fault())
            && faults <= (self.rules.health)(self.pool).explained_faults()
    }

    fn failures_that(
        &self,
        test: impl Fn(&Evidence<'a>) -> bool,
    ) -> impl Iterator<Item = &'a Evidence<'a>> {
        self.failures.iter().copied().filter(move |failure| test(failure))
    }

    fn again(&self) -> Rerun {
        let batch = match self.failures.last().map(|failure| failure.place) {
            Some(Place::Victim { .. }) => Batch::Victims,
            _ if !self.rules.are_starts_cheap => Batch::Rest,
            _ => self.failures.iter().map(|it| batch_after(it.place)).min().unwrap_or(Batch::Rest),
        };
        let auditing = self.lone_volunteer().map(String::from);
        Rerun { batch, auditing, ..rerun(self.all, Some(self.pool)) }
    }

    fn again_or(&self, status: Status, blame: Blame) -> CaseState {
        let has_run_alone = self.failures.iter().filter(|it| it.is_experiment).count();
        match self.spent + has_run_alone >= self.rules.retry.attempts as usize {
            true => self.settle(status, blame),
            false => CaseState::open(self.again()),
        }
    }

    fn settle(&self, status: Status, blame: Blame) -> CaseState {
        let failures = self.all.iter().enumerate();
        let failures = failures.filter(|(_, it)| it.pool == self.pool && it.is_unexcused_failure());
        let telling = failures
            .max_by_key(|(_, it)| (!it.is_victim(), it.class == OutcomeClass::Wrong, it.counts()));
        let reason = telling.map_or(Reason::Stated(None), |(index, _)| Reason::Attempt(index));
        CaseState::settled(status, reason, Some(blame))
    }

    fn one_host(&self) -> String {
        let host = &self.failures[0].device.agent;
        match self.failures.iter().all(|failure| failure.device.agent == *host) {
            true => format!(", seen on only one host: {host}"),
            false => String::new(),
        }
    }
}

fn batch_after(place: Place) -> Batch {
    match place {
        Place::Culprit { victims: 1.. } => Batch::Alone,
        Place::Culprit { .. } | Place::First => Batch::Firsts,
        Place::Sound | Place::Victim { .. } => Batch::Rest,
    }
}

/// The experiment is the whole of the reason.
fn stated(status: Status, blame: Blame) -> CaseState {
    CaseState::settled(status, Reason::Stated(Some(blame.experiment.as_str().into())), Some(blame))
}

fn naming(culprit: Option<CaseIndex>, state: CaseState) -> CaseState {
    match state {
        CaseState::Settled(ruling) => CaseState::Settled(Ruling { culprit, ..ruling }),
        open => open,
    }
}
