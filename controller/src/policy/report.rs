//! A run in the words and shapes that people and programs read.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::report::{self, AttemptReport, CaseReport, Report, SUITE_CASE, Status};
use gfxfarm_jobs::result::{CaseIndex, Outcome};
use gfxfarm_jobs::suite::Listing;
use gfxfarm_jobs::wire::ShardSummary;

use super::event::TaskIndex;
use super::judge::{Standing, Trial, Weight};
use super::ledger::{Attempt, Subject};
use super::task::{Phase, Task};
use super::{PoolRecord, Run, Time};

pub type Listings = HashMap<Digest, Arc<Listing>>;

/// Something that a person watching the run should hear of at once.
#[derive(Clone, Debug)]
pub struct News {
    case: Option<(Digest, CaseIndex)>,
    text: String,
}

impl News {
    pub(super) fn new(about: Option<(&Task, Subject)>, text: String) -> News {
        match about {
            Some((Task { listing: Some(listed), .. }, Subject::Case(case))) => {
                News { case: Some((listed.digest, case)), text }
            }
            Some(_) => News { case: None, text: format!("{SUITE_CASE} {text}") },
            None => News { case: None, text },
        }
    }

    pub fn listing(&self) -> Option<Digest> {
        self.case.map(|(listing, _)| listing)
    }

    pub fn render(&self, listings: &Listings) -> String {
        match self.case.and_then(|(listing, case)| listings.get(&listing)?.names.get(case as usize))
        {
            Some(name) => format!("{name} {}", self.text),
            None => self.text.clone(),
        }
    }
}

impl Run {
    pub fn listings(&self) -> impl Iterator<Item = Digest> {
        self.tasks.iter().filter_map(|task| Some(task.listing.as_ref()?.digest))
    }

    pub fn news(&self) -> &[News] {
        &self.news
    }

    pub fn report(&self, listings: &Listings, precedents: &[PoolRecord], now: Time) -> Report {
        let (summary, targets) = (self.summary(), self.target_reports(precedents));
        let mut reasons = if self.ending.is_some() { self.verdict(&targets).1 } else { Vec::new() };
        let excuses = self.ledger.excuses().into_iter();
        reasons.extend(excuses.map(|(device, why)| format!("{device}: {why}")));
        reasons.extend(self.plan.notes.iter().cloned());
        Report {
            version: report::VERSION,
            run: summary.run,
            job: summary.job,
            retry_of: self.retry_of.clone(),
            state: summary.state,
            drill: self.plan.tasks.iter().any(|task| task.drill),
            verdict: summary.verdict,
            reasons,
            seconds: self
                .ending
                .as_ref()
                .map_or(now, |ending| ending.at)
                .since(self.submitted)
                .as_secs_f64(),
            counts: summary.counts,
            targets,
            cases: self.cases(listings, |_, is_notable| is_notable).collect(),
        }
    }

    /// `wanted` is given each case's name, and whether it did more than simply pass or skip.
    pub fn cases<'a>(
        &'a self,
        listings: &'a Listings,
        wanted: impl Fn(&str, bool) -> bool + Copy + 'a,
    ) -> impl Iterator<Item = CaseReport> + 'a {
        self.tasks.iter().enumerate().flat_map(move |(index, task)| {
            let own = self.suite_case(index).filter(|_| wanted(SUITE_CASE, true)).map(
                |(status, reason)| {
                    let incidents =
                        (0..task.incidents.len()).filter(|&it| task.incidents[it].is_charged());
                    self.case(
                        index,
                        SUITE_CASE,
                        status,
                        reason.map(String::from),
                        incidents.map(Subject::Incident),
                    )
                },
            );
            let listing = task.listing.as_ref().and_then(|listed| listings.get(&listed.digest));
            let unconfirmed = self.unconfirmed(index);
            let names =
                listing.into_iter().flat_map(|listing| (0..task.cases.len()).zip(&listing.names));
            let listed = names
                .filter(move |&(case, name)| wanted(name, is_notable(task, case)))
                .map(move |(case, name)| self.listed_case(index, case, name, &unconfirmed));
            let skipped = listing
                .into_iter()
                .flat_map(|listing| &listing.skipped)
                .filter(move |(name, _)| wanted(name, false));
            let skipped = skipped.map(move |(name, why)| {
                self.case(index, name, Some(Status::Skipped), Some(why.clone()), [])
            });
            own.into_iter().chain(listed).chain(skipped)
        })
    }

    /// `unconfirmed` is the task's [`Run::unconfirmed`].
    pub(super) fn listed_case(
        &self,
        task: TaskIndex,
        case: CaseIndex,
        name: &str,
        unconfirmed: &BTreeSet<&str>,
    ) -> CaseReport {
        let (status, reason) = ruling(&self.tasks[task], case);
        let owner =
            |attempt: &Attempt| self.ledger.shard(attempt.shard).grant.profile.volunteer.as_deref();
        let mut owners = self.tasks[task].cases.attempts(case).iter().map(owner);
        let only =
            owners.next().flatten().filter(|&first| owners.all(|other| other == Some(first)));
        let unconfirmed = only.is_some_and(|owner| unconfirmed.contains(owner));
        CaseReport { unconfirmed, ..self.case(task, name, status, reason, [Subject::Case(case)]) }
    }

    fn case(
        &self,
        task: TaskIndex,
        name: &str,
        status: Option<Status>,
        reason: Option<String>,
        subjects: impl IntoIterator<Item = Subject>,
    ) -> CaseReport {
        let plan = &self.plan.tasks[task];
        let mut case = CaseReport {
            suite: plan.choice.suite.clone(),
            variant: plan.choice.variant.clone(),
            target: self.plan.target_of(task).devices.to_string(),
            pool: plan.pool.as_ref().map(ToString::to_string),
            name: name.to_owned(),
            status,
            reason,
            unconfirmed: false,
            findings: Vec::new(),
            measurements: Default::default(),
            attempts: Vec::new(),
        };
        for subject in subjects {
            let attempts = self.tasks[task].attempts(subject);
            for (attempt, trial) in attempts.iter().zip(self.ledger.trials(subject, attempts)) {
                case.attempts.push(attempt_report(attempt, &trial));
                let Some(details) = attempt.execution.details() else { continue };
                if !details.measurements.is_empty() {
                    case.measurements.clone_from(&details.measurements);
                }
                if trial.counts() && !details.findings.is_empty() {
                    case.findings.clone_from(&details.findings);
                }
            }
        }
        case
    }

    pub fn shards(&self) -> Vec<ShardSummary> {
        let seconds = |time: Time| time.since(self.submitted).as_secs_f64();
        let summaries = (0..).zip(&self.ledger.shards).map(|(number, shard)| {
            let (grant, close) = (&shard.grant, shard.close.as_ref());
            let listing =
                self.tasks[grant.task].listing.as_ref().filter(|_| !grant.cases.is_empty());
            ShardSummary {
                number,
                name: self.plan.describe(grant.task),
                job: self.plan.job,
                choice: self.plan.tasks[grant.task].choice.clone(),
                build: self.plan.target_of(grant.task).build.as_ref().map(|build| build.digest()),
                listing: listing.map(|listed| listed.digest),
                device: grant.device.clone(),
                pool: Some(grant.profile.pool.clone()),
                volunteer: grant.profile.volunteer.clone(),
                cases: grant.cases.len(),
                began: seconds(shard.began),
                ended: shard.ended.map(seconds),
                log: close.and_then(|close| close.log),
                outputs: close.and_then(|close| close.outputs),
            }
        });
        summaries.collect()
    }
}

fn is_notable(task: &Task, case: CaseIndex) -> bool {
    let is_simple =
        |attempt: &Attempt| matches!(attempt.execution.outcome, Outcome::Passed | Outcome::Skipped);
    !task.cases.attempts(case).iter().all(is_simple)
        || (task.is_over() && task.cases.status(case).is_none())
}

pub(super) fn ruling(task: &Task, case: CaseIndex) -> (Option<Status>, Option<String>) {
    let attempts = task.cases.attempts(case);
    match (
        task.cases.troubles().get(&case).map(|trouble| &trouble.standing),
        task.cases.status(case),
    ) {
        (Some(Standing::Settled(status, reason)), _) => (Some(*status), reason.clone()),
        (_, Some(status)) => (
            Some(status),
            attempts.first().and_then(|only| only.execution.reason()).map(String::from),
        ),
        _ if !task.is_over() => (None, None),
        _ => {
            let halt = if let Phase::Halted(reason) = &task.phase {
                reason.as_str()
            } else {
                "it was never run"
            };
            let why = task.cases.why_stranded(case).unwrap_or(halt);
            let failure = attempts.iter().rfind(|attempt| attempt.execution.outcome.is_failure());
            let reason = match failure.and_then(|failure| failure.execution.reason()) {
                Some(failure) => format!("{failure} (not judged: {why})"),
                None => why.to_owned(),
            };
            (Some(Status::NotRun), Some(reason))
        }
    }
}

fn attempt_report(Attempt { execution, .. }: &Attempt, trial: &Trial) -> AttemptReport {
    let caveat = match trial.weight {
        Weight::Excused(why) => Some(format!("not counted, since {why}")),
        Weight::Inherited => Some("from the run that this one retries".to_owned()),
        Weight::Counts | Weight::Early => None,
    };
    let reason = match (execution.reason(), caveat) {
        (Some(reason), Some(caveat)) => Some(format!("{reason} ({caveat})")),
        (reason, caveat) => reason.map(String::from).or(caveat),
    };
    AttemptReport {
        agent: trial.device.agent.clone(),
        device: trial.device.id.clone(),
        shard: trial.shard,
        seconds: execution.seconds,
        outcome: execution.outcome,
        fault: execution.fault(),
        counted: trial.counts(),
        reason,
        evidence: execution.notes.as_ref().and_then(|notes| notes.evidence),
    }
}
