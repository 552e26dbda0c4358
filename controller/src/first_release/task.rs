//! One task's cases and suite checks, as the first release kept them.

use std::collections::{BTreeMap, BTreeSet};

use gfxfarm_jobs::job::Retry;
use gfxfarm_jobs::report::{Counts, Status};
use gfxfarm_jobs::result::{CaseIndex, Outcome};
use gfxfarm_jobs::target::Pool;
use roaring::RoaringBitmap;

use super::evidence::{Attempt, OutcomeClass, Shard, Subject, evidence};
use super::judge::{CaseState, PoolHealth, Rules, judge, review};
use crate::policy::journal::{Grant, Purpose};
use crate::policy::model::{Listed, SuiteCheck, TaskPlan};

const MAX_GIVE_BACKS: u8 = 5;
const FAILURES_TO_STOP: usize = 20;
const SAMPLE_CASES: u32 = 24;
const SAMPLE_AFTER: usize = 3;

#[derive(Default)]
pub struct Task {
    listing: Option<Listed>,
    /// The one attempt of each case that simply passed or skipped.
    simple: Vec<Option<Attempt>>,
    records: BTreeMap<CaseIndex, Record>,
    faulted: BTreeSet<CaseIndex>,
    queued: RoaringBitmap,
    leased: RoaringBitmap,
    given_up: BTreeMap<String, RoaringBitmap>,
    give_backs: Vec<u8>,
    counts: Counts,
    has_pass: bool,
    has_findings: bool,
    /// The listing comes first.
    checks: Vec<Check>,
    live_shards: u32,
    abandoned: Option<String>,
    audits_waived: bool,
    retry_whole_shard: bool,
    largest_gib: u64,
}

#[derive(Default)]
struct Record {
    attempts: Vec<Attempt>,
    state: CaseState,
    is_kept: bool,
}

pub struct Check {
    key: SuiteCheck,
    blocked_case: Option<CaseIndex>,
    record: Record,
    give_backs: u8,
    give_back_reason: String,
}

/// A status, or none while it is undecided, and the reason.
pub type Ruling = (Option<Status>, Option<String>);

pub struct Context<'a> {
    pub shards: &'a [Shard],
    pub pools: &'a BTreeMap<Pool, PoolHealth>,
    pub retry: Retry,
}

impl Record {
    fn add(&mut self, mut attempt: Attempt) {
        self.attempts.retain(|earlier| earlier.shard != attempt.shard);
        if let Some(earlier) = self.attempts.last() {
            attempt.execution.share_details_with(&earlier.execution);
        }
        self.attempts.push(attempt);
        self.is_kept = false;
    }

    fn reopen(&mut self) {
        self.is_kept = self.state.status().is_some_and(|status| status < Status::NotRun);
        if !self.is_kept {
            self.attempts.iter_mut().for_each(|attempt| attempt.inherited = true);
        }
    }
}

impl Check {
    fn new(key: SuiteCheck, blocked_case: Option<CaseIndex>) -> Check {
        let (record, give_backs, give_back_reason) = Default::default();
        Check { key, blocked_case, record, give_backs, give_back_reason }
    }

    pub fn key(&self) -> SuiteCheck {
        self.key
    }

    pub fn ruling(&self) -> Ruling {
        match &self.record.state {
            CaseState::Settled(status, reason) => (Some(*status), reason.clone()),
            CaseState::Open if self.give_backs >= MAX_GIVE_BACKS => {
                let why = format!("given back {MAX_GIVE_BACKS} times: {}", self.give_back_reason);
                (Some(Status::NotRun), Some(why))
            }
            CaseState::Open => (None, None),
        }
    }

    pub fn has_failure(&self) -> bool {
        self.record.attempts.iter().any(|attempt| attempt.execution.outcome().is_failure())
    }

    fn is_exhausted(&self) -> bool {
        self.ruling().0 >= Some(Status::NotRun)
    }
}

/// Queries.
impl Task {
    pub fn listing(&self) -> Option<&Listed> {
        self.listing.as_ref()
    }

    pub fn checks(&self) -> &[Check] {
        &self.checks
    }

    /// Of the listed cases that have a status.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub fn has_pass(&self) -> bool {
        self.has_pass
    }

    pub fn attempts(&self, subject: Subject) -> &[Attempt] {
        match subject {
            Subject::Check(check) => &self.checks[check].record.attempts,
            Subject::Case(case) => match (&self.simple[case as usize], self.records.get(&case)) {
                (None, Some(record)) => &record.attempts,
                (simple, _) => simple.as_slice(),
            },
        }
    }

    pub fn ruling(&self, case: CaseIndex) -> Ruling {
        match (&self.simple[case as usize], self.records.get(&case).map(|it| &it.state)) {
            (Some(only), _) => (simple_status(only), only.execution.reason().map(String::from)),
            (None, Some(CaseState::Settled(status, reason))) => (Some(*status), reason.clone()),
            _ => (None, None),
        }
    }

    pub fn why_given_up(&self, case: CaseIndex) -> Option<&str> {
        self.given_up.iter().find(|(_, cases)| cases.contains(case)).map(|(why, _)| why.as_str())
    }

    pub fn settled_audits(&self) -> impl Iterator<Item = CaseIndex> {
        let settled = self.records.iter().filter(|(_, record)| record.state.status().is_some());
        settled.filter(|(_, it)| it.attempts.iter().any(|it| it.audited)).map(|(&case, _)| case)
    }

    pub fn faulted(&self) -> impl Iterator<Item = Subject> {
        self.faulted.iter().map(|&case| Subject::Case(case)).chain(self.failed_checks())
    }

    pub fn is_done(&self) -> bool {
        let has_failed = self.checks.iter().any(|check| check.ruling().0 == Some(Status::Failed));
        let is_due =
            |it: &Check| it.ruling().0.is_none() && (it.blocked_case.is_some() || !has_failed);
        self.live_shards == 0 && self.queued.is_empty() && !self.checks.iter().any(is_due)
    }

    pub fn own_halt_reason(&self) -> Option<String> {
        if self.abandoned.is_some() {
            return self.abandoned.clone();
        }
        if self.listing.is_none() && self.checks[0].is_exhausted() {
            return Some("the suite could not be listed".to_owned());
        }
        let failed_starts =
            self.checks.iter().filter(|it| it.blocked_case.is_some() && it.is_exhausted());
        if failed_starts.count() >= if self.has_pass { FAILURES_TO_STOP } else { 1 } {
            return Some("the suite's program does not start".to_owned());
        }
        let cases = self.simple.len() as u64;
        if self.has_pass
            || self.has_findings
            || self.records.len() < SAMPLE_AFTER
            || cases <= SAMPLE_CASES.into()
        {
            return None;
        }
        let sample = (0..SAMPLE_CASES.into()).map(|nth: u64| nth * cases / u64::from(SAMPLE_CASES));
        let sample = RoaringBitmap::from_iter(sample.map(|case| case as CaseIndex));
        let is_over = sample.is_disjoint(&self.queued) && sample.is_disjoint(&self.leased);
        let failed = sample.iter().filter(|&it| self.ruling(it).0 == Some(Status::Failed)).count();
        (is_over && failed >= FAILURES_TO_STOP).then(|| {
            format!("stopped early: {failed} cases spread over the suite failed and none passed")
        })
    }

    pub fn position_of(&self, key: SuiteCheck) -> usize {
        self.checks.iter().position(|check| check.key == key).unwrap_or_default()
    }

    fn failed_checks(&self) -> impl Iterator<Item = Subject> {
        let is_open =
            |&index: &usize| self.checks[index].has_failure() && !self.checks[index].record.is_kept;
        (0..self.checks.len()).filter(is_open).map(Subject::Check)
    }
}

/// Changes.
impl Task {
    pub fn new(plan: &TaskPlan) -> Task {
        Task {
            checks: vec![Check::new(SuiteCheck::Listing, None)],
            retry_whole_shard: plan.retry_whole_shard,
            largest_gib: plan.largest_gib,
            ..Task::default()
        }
    }

    pub fn set_listing(&mut self, listed: &Listed) {
        self.simple.resize_with(listed.cases as usize, || None);
        self.give_backs = vec![0; listed.cases as usize];
        self.queued.insert_range(0..listed.cases);
        self.counts.total = listed.cases.into();
        self.listing = Some(listed.clone());
    }

    pub fn start_shard(&mut self, grant: &Grant, context: &Context) -> RoaringBitmap {
        self.live_shards += 1;
        let taken = &self.queued & RoaringBitmap::from_iter(grant.cases.iter());
        self.queued -= &taken;
        self.leased |= &taken;
        if grant.profile.pool.memory_gib > self.largest_gib {
            self.largest_gib = grant.profile.pool.memory_gib;
            self.judge_all(context);
        }
        taken
    }

    pub fn end_shard(
        &mut self,
        shard: &Shard,
        pending: &RoaringBitmap,
        reason: Option<&str>,
        context: &Context,
    ) {
        self.live_shards -= 1;
        self.leased -= pending;
        let fruitless = reason.filter(|_| !shard.reported.has_progressed);
        for case in pending {
            let count = &mut self.give_backs[case as usize];
            *count = if fruitless.is_some() { count.saturating_add(1) } else { 0 };
            let is_exhausted = *count >= MAX_GIVE_BACKS;
            self.enqueue(case);
            if let Some(reason) = fruitless.filter(|_| is_exhausted) {
                let why =
                    format!("given back {MAX_GIVE_BACKS} times with no case finished: {reason}");
                self.give_up(case, why);
            }
        }
        if let Purpose::Suite(key) = shard.grant.purpose {
            let index = self.position_of(key);
            let check = &mut self.checks[index];
            let has_result = check.record.attempts.iter().any(|it| it.shard == shard.grant.shard);
            if let Some(reason) = reason {
                check.give_backs = if has_result { 0 } else { check.give_backs + 1 };
                check.give_back_reason = reason.to_owned();
            }
            self.judge(Subject::Check(index), context);
        }
    }

    pub fn open_check(&mut self, Shard { grant, reported, .. }: &Shard) -> usize {
        let blocked_case = grant.cases.iter().next().filter(|_| reported.answered.is_empty());
        self.checks.push(Check::new(SuiteCheck::FailureIn(grant.shard), blocked_case));
        self.checks.len() - 1
    }

    pub fn note_finished(&mut self, case: CaseIndex) {
        self.leased.remove(case);
    }

    pub fn add_attempt(&mut self, subject: Subject, attempt: Attempt, context: &Context) {
        match subject {
            Subject::Check(check) => self.checks[check].record.add(attempt),
            Subject::Case(case) => {
                self.has_pass |= attempt.execution.outcome() == Outcome::Passed;
                self.has_findings |=
                    attempt.execution.details().is_some_and(|it| !it.findings.is_empty());
                self.queued.remove(case);
                for cases in self.given_up.values_mut() {
                    cases.remove(case);
                }
                match simple_status(&attempt).filter(|_| self.attempts(subject).is_empty()) {
                    Some(status) => {
                        *self.counts.of(status) += 1;
                        self.simple[case as usize] = Some(attempt);
                    }
                    None => self.record_of(case).add(attempt),
                }
            }
        }
        self.judge(subject, context);
    }

    pub fn judge(&mut self, subject: Subject, &Context { shards, pools, retry }: &Context) {
        let Task { retry_whole_shard, largest_gib, .. } = *self;
        let rules = Rules { retry, retry_whole_shard, largest_gib, pools };
        match subject {
            Subject::Case(case) => {
                let Some(record) = self.records.get_mut(&case).filter(|it| !it.is_kept) else {
                    return;
                };
                let attempts = evidence(shards, subject, &record.attempts);
                if attempts.iter().any(|attempt| attempt.class.is_fault()) {
                    self.faulted.insert(case);
                }
                let state = review(&attempts, judge(&attempts, &rules), self.audits_waived);
                if let Some(status) = record.state.status() {
                    *self.counts.of(status) -= 1;
                }
                if let Some(status) = state.status() {
                    *self.counts.of(status) += 1;
                }
                record.state = state;
                self.queued.remove(case);
                if !self.leased.contains(case) && self.why_given_up(case).is_none() {
                    self.enqueue(case);
                }
            }
            Subject::Check(index) => {
                let check = &mut self.checks[index];
                let mut attempts = evidence(shards, subject, &check.record.attempts);
                if index == 0 || check.blocked_case.is_some() {
                    let wrong = attempts.iter_mut().filter(|it| it.class == OutcomeClass::Wrong);
                    wrong.for_each(|attempt| attempt.class = OutcomeClass::Crash);
                }
                check.record.state = judge(&attempts, &rules);
                if let Some(case) = check.blocked_case.filter(|_| check.is_exhausted()) {
                    self.give_up(case, "the program failed before this case began".to_owned());
                }
            }
        }
    }

    pub fn judge_all(&mut self, context: &Context) {
        let cases = self.records.keys().map(|&case| Subject::Case(case));
        for subject in Vec::from_iter(cases.chain(self.failed_checks())) {
            self.judge(subject, context);
        }
    }

    pub fn doubt(&mut self, cases: &RoaringBitmap) {
        cases.iter().for_each(|case| self.record_of(case).is_kept = false);
    }

    pub fn waive_audits(&mut self, context: &Context) {
        self.audits_waived = true;
        self.judge_all(context);
    }

    pub fn abandon(&mut self, reason: &str) {
        self.abandoned = Some(reason.to_owned());
    }

    pub fn reopen(&mut self, context: &Context) {
        for check in &mut self.checks {
            check.record.reopen();
            check.give_backs = 0;
        }
        self.records.values_mut().for_each(Record::reopen);
        self.faulted.clear();
        for case in std::mem::take(&mut self.given_up).into_values().flatten() {
            self.enqueue(case);
        }
        self.give_backs.fill(0);
        self.abandoned = None;
        self.audits_waived = false;
        self.judge_all(context);
    }

    fn record_of(&mut self, case: CaseIndex) -> &mut Record {
        let record = self.records.entry(case).or_default();
        let only = self.simple[case as usize].take();
        if let Some((status, only)) = only.and_then(|it| Some((simple_status(&it)?, it))) {
            *self.counts.of(status) -= 1;
            record.add(only);
        }
        record
    }

    fn enqueue(&mut self, case: CaseIndex) {
        let is_settled = self.records.get(&case).is_some_and(|it| it.state.status().is_some());
        if !is_settled && self.simple[case as usize].is_none() {
            self.queued.insert(case);
        }
    }

    fn give_up(&mut self, case: CaseIndex, why: String) {
        if self.queued.contains(case) {
            self.queued.remove(case);
            self.given_up.entry(why).or_default().insert(case);
        }
    }
}

fn simple_status(attempt: &Attempt) -> Option<Status> {
    match attempt.execution.outcome() {
        _ if attempt.audited => None,
        Outcome::Passed => Some(Status::Passed),
        Outcome::Skipped if !attempt.execution.is_too_big() => Some(Status::Skipped),
        _ => None,
    }
}
