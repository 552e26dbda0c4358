//! One suite on one target: its listing, its cases, and the failures that no case accounts for.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use gfxfarm_jobs::id::AgentName;
use gfxfarm_jobs::report::Status;
use gfxfarm_jobs::result::CaseIndex;
use gfxfarm_jobs::selection::Selection;
use roaring::RoaringBitmap;

use super::cases::{Cases, MAX_GIVE_BACKS, Trouble};
use super::event::Purpose;
use super::judge::{FIRST_RUN, Rerun, Rules, Sign, Standing, Trial, judge};
use super::ledger::{Attempt, Ledger, Subject};
use super::plan::TaskPlan;
use super::sizing::Stopwatch;
use super::{Listed, Time, audit};

/// The incident that stands for listing. It is open from the start, with no attempt against it.
pub const LISTING: usize = 0;
/// This many failures with no pass stop a suite.
const HOPELESS: usize = 20;
/// The cases, evenly spread, that go first once a suite looks hopeless. A few may skip.
pub const SCOUTS: u32 = 24;
const SCOUT_AFTER: usize = 3;
const FIRST_SHUNNING: Duration = Duration::from_secs(60);

pub struct Task {
    pub listing: Option<Listed>,
    pub cases: Cases,
    pub incidents: Vec<Incident>,
    pub stopwatch: Stopwatch,
    pub phase: Phase,
    pub live_shards: u32,
    pub abandoned: Option<String>,
    pub audits_waived: bool,
    retry_whole_shard: bool,
    pub largest_gib: u64,
    /// Hosts that could not start the work: until when others go first, and how often it happened.
    shunned: BTreeMap<AgentName, (Time, u32)>,
}

/// A failure with no case in flight, retried like a case.
#[derive(Default)]
pub struct Incident {
    /// What to run to see it again.
    pub cases: Selection,
    /// The case that was to come first, if the program failed while starting.
    pub blocks: Option<CaseIndex>,
    pub trouble: Trouble,
    pub out: bool,
    pub give_backs: u8,
    /// Why it last came back with nothing to show.
    pub gave_back: String,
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

impl Incident {
    pub fn ruling(&self) -> Option<(Status, Option<Cow<'_, str>>)> {
        match &self.trouble.standing {
            Standing::Settled(status, reason) => Some((*status, reason.as_deref().map(Cow::from))),
            Standing::Open(_) => (self.give_backs >= MAX_GIVE_BACKS).then(|| {
                let reason = format!("given back {MAX_GIVE_BACKS} times: {}", self.gave_back);
                (Status::NotRun, Some(reason.into()))
            }),
        }
    }

    pub fn status(&self) -> Option<Status> {
        self.ruling().map(|(status, _)| status)
    }

    pub fn is_charged(&self) -> bool {
        self.trouble.attempts.iter().any(|attempt| attempt.execution.outcome.is_failure())
    }

    fn is_lost_cause(&self) -> bool {
        self.status() >= Some(Status::NotRun)
    }
}

impl Task {
    pub fn new(plan: &TaskPlan) -> Task {
        Task {
            listing: None,
            cases: Cases::default(),
            incidents: vec![Incident::default()],
            stopwatch: Stopwatch::default(),
            phase: Phase::Active,
            live_shards: 0,
            abandoned: None,
            audits_waived: false,
            retry_whole_shard: plan.retry_whole_shard,
            largest_gib: plan.largest_gib,
            shunned: BTreeMap::new(),
        }
    }

    pub fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Done | Phase::Halted(_))
    }

    pub fn attempts(&self, subject: Subject) -> &[Attempt] {
        match subject {
            Subject::Case(case) => self.cases.attempts(case),
            Subject::Incident(incident) => &self.incidents[incident].trouble.attempts,
        }
    }

    /// Every subject with a story that this run may still change.
    pub fn troubled(&self) -> impl Iterator<Item = Subject> {
        let cases = self.cases.troubles().iter().filter(|(_, trouble)| !trouble.kept);
        cases.map(|(&case, _)| Subject::Case(case)).chain(self.charged_incidents())
    }

    /// Those whose standing may depend on how their pool behaves.
    pub fn faulted(&self) -> impl Iterator<Item = Subject> {
        self.cases.faulted.iter().map(|&case| Subject::Case(case)).chain(self.charged_incidents())
    }

    fn charged_incidents(&self) -> impl Iterator<Item = Subject> {
        let incidents = self.incidents.iter().enumerate();
        incidents
            .filter(|(_, it)| it.is_charged() && !it.trouble.kept)
            .map(|(index, _)| Subject::Incident(index))
    }

    pub fn record(&mut self, subject: Subject, attempt: Attempt, ledger: &Ledger) {
        match subject {
            Subject::Case(case) => self.cases.record(case, attempt),
            Subject::Incident(incident) => self.incidents[incident].trouble.add(attempt),
        }
        self.rehear(subject, ledger);
    }

    pub fn rehear(&mut self, subject: Subject, ledger: &Ledger) {
        let health = |pool: &_| ledger.health(pool);
        let Task { retry_whole_shard, largest_gib, audits_waived, .. } = *self;
        let rules = Rules { retry: ledger.retry, retry_whole_shard, largest_gib, health: &health };
        match subject {
            Subject::Case(case) => self.cases.rehear(case, |attempts| {
                let trials = ledger.trials(subject, attempts);
                let standing = audit::review(&trials, judge(&trials, &rules), audits_waived);
                (standing, trials.iter().any(|trial| trial.sign.is_fault()))
            }),
            Subject::Incident(index) => {
                let incident = &mut self.incidents[index];
                let mut trials = ledger.trials(subject, &incident.trouble.attempts);
                if index == LISTING || incident.blocks.is_some() {
                    // A program that would not start has computed nothing, right or wrong.
                    let is_wrong = |trial: &&mut Trial| trial.sign == Sign::Wrong;
                    trials.iter_mut().filter(is_wrong).for_each(|trial| trial.sign = Sign::Crash);
                }
                incident.trouble.standing = judge(&trials, &rules);
                if let Some(case) = incident.blocks.filter(|_| incident.is_lost_cause()) {
                    self.cases.strand(
                        &RoaringBitmap::from([case]),
                        "the program failed before this case began",
                    );
                }
            }
        }
    }

    pub fn rehear_all(&mut self, ledger: &Ledger) {
        for subject in Vec::from_iter(self.troubled()) {
            self.rehear(subject, ledger);
        }
    }

    pub fn reopen(&mut self, ledger: &Ledger) {
        for incident in &mut self.incidents {
            incident.trouble.reopen();
            incident.give_backs = 0;
        }
        self.cases.reopen();
        (self.abandoned, self.audits_waived) = (None, false);
        self.shunned.clear();
        self.rehear_all(ledger);
    }

    pub fn shun(&mut self, host: &AgentName, now: Time) {
        let (until, times) = self.shunned.entry(host.clone()).or_default();
        (*until, *times) = (now + FIRST_SHUNNING * (1 << (*times).min(6)), *times + 1);
    }

    pub fn pardon(&mut self, host: &AgentName) {
        self.shunned.remove(host);
    }

    pub fn shuns(&self, host: &AgentName, now: Time) -> bool {
        self.shunned.get(host).is_some_and(|&(until, _)| now < until)
    }

    /// Why the task's own results make it pointless to go on.
    pub fn halt(&self) -> Option<String> {
        if self.listing.is_none() && self.incidents[LISTING].is_lost_cause() {
            return Some("the suite could not be listed".to_owned());
        }
        let stuck =
            self.incidents.iter().filter(|it| it.blocks.is_some() && it.is_lost_cause()).count();
        if stuck >= if self.cases.has_pass { HOPELESS } else { 1 } {
            return Some("the suite's program does not start".to_owned());
        }
        let scouts = self.scouts().filter(|scouts| self.pending(scouts).is_empty())?;
        let failed =
            scouts.iter().filter(|&case| self.cases.status(case) == Some(Status::Failed)).count();
        (failed >= HOPELESS).then(|| {
            format!("stopped early: {failed} cases spread over the suite failed and none passed")
        })
    }

    pub fn has_work(&self) -> bool {
        !self.cases.is_queue_empty() || self.incidents_to_retry().next().is_some()
    }

    /// Changes whenever a report may have freed work for an idle device, here or in a later suite.
    pub fn backlog(&self) -> (bool, u64) {
        (self.is_over(), self.demands().iter().map(|demand| demand.cases.len().max(1)).sum())
    }

    /// What may be leased now, in the order that it should be: retries go before fresh work.
    pub fn demands(&self) -> Vec<Demand<'_>> {
        let mut demands = Vec::new();
        for (index, rerun) in
            self.incidents_to_retry().filter(|&(index, _)| !self.incidents[index].out)
        {
            let cases = Cow::Owned(self.incidents[index].cases.iter().collect());
            demands.push(Demand { rerun, purpose: Purpose::Incident(index), cases });
        }
        // More shards would only run into the same wall.
        if self.incidents_to_retry().any(|(index, _)| self.incidents[index].blocks.is_some()) {
            return demands;
        }
        let scouts = self.scouts().filter(|scouts| !self.pending(scouts).is_empty());
        let reruns = self.cases.reruns.iter().map(|(rerun, queue)| (rerun, Cow::Borrowed(queue)));
        for (rerun, queue) in reruns.chain(self.fresh_queues()) {
            let cases =
                if let Some(scouts) = &scouts { Cow::Owned(scouts & &*queue) } else { queue };
            let purpose = match rerun {
                Rerun { replay: Some(_), .. } => Purpose::Replay,
                Rerun { auditing: Some(_), .. } => Purpose::Audit,
                _ => Purpose::Cases,
            };
            demands.extend((!cases.is_empty()).then_some(Demand { rerun, purpose, cases }));
        }
        demands
    }

    /// The cases that hung in an earlier run, and the others.
    fn fresh_queues(&self) -> [(&Rerun, Cow<'_, RoaringBitmap>); 2] {
        static HAS_HUNG: LazyLock<Rerun> =
            LazyLock::new(|| Rerun { has_hung: true, ..FIRST_RUN.clone() });
        let (fresh, forecast) =
            (&self.cases.fresh, self.listing.as_ref().and_then(|it| it.forecast.as_ref()));
        let hung: RoaringBitmap = forecast
            .iter()
            .flat_map(|it| it.hung.iter())
            .filter(|&case| fresh.contains(case))
            .collect();
        let others = if hung.is_empty() { Cow::Borrowed(fresh) } else { Cow::Owned(fresh - &hung) };
        [(&HAS_HUNG, Cow::Owned(hung)), (&FIRST_RUN, others)]
    }

    pub fn awaits_audits(&self) -> bool {
        self.cases.reruns.keys().any(|rerun| rerun.auditing.is_some())
    }

    /// Once the suite's own case has failed, running whole shards again for it would show no more.
    fn incidents_to_retry(&self) -> impl Iterator<Item = (usize, &Rerun)> {
        let has_failed =
            self.incidents.iter().any(|incident| incident.status() == Some(Status::Failed));
        self.incidents.iter().enumerate().filter_map(move |(index, incident)| {
            match &incident.trouble.standing {
                Standing::Open(rerun)
                    if incident.status().is_none()
                        && (incident.blocks.is_some() || !has_failed) =>
                {
                    Some((index, rerun))
                }
                _ => None,
            }
        })
    }

    fn scouts(&self) -> Option<RoaringBitmap> {
        let Cases { has_pass, has_findings, .. } = self.cases;
        let looks_hopeless =
            !has_pass && !has_findings && self.cases.troubles().len() >= SCOUT_AFTER;
        let spread = |scout| {
            (u64::from(scout) * u64::from(self.cases.len()) / u64::from(SCOUTS)) as CaseIndex
        };
        (looks_hopeless && self.cases.len() > SCOUTS).then(|| (0..SCOUTS).map(spread).collect())
    }

    fn pending(&self, cases: &RoaringBitmap) -> RoaringBitmap {
        let places = self.cases.reruns.values().chain([&self.cases.fresh, &self.cases.out]);
        places.fold(RoaringBitmap::new(), |pending, place| pending | (cases & place))
    }
}
