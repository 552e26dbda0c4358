//! A listing's cases: the attempts of each, and whether it is queued, leased or settled.

use std::collections::BTreeMap;

use gfxfarm_jobs::report::{Counts, Status};
use gfxfarm_jobs::result::{CaseIndex, Outcome};
use roaring::RoaringBitmap;

use super::attempt::{Attempt, Record, Settled};
use crate::policy::blame::{CaseState, Rerun};
use crate::policy::journal::Kept;
use crate::policy::model::ShardNumber;

/// Work that comes back this often in a row with nothing done is given up.
pub const MAX_GIVE_BACKS: u8 = 5;

#[derive(Default)]
pub struct Cases {
    /// The one attempt of each case that simply passed or skipped. Nearly all do, so this is lean.
    simple: Vec<Option<Attempt>>,
    /// Every other case that has been attempted.
    records: BTreeMap<CaseIndex, Record>,
    /// Those of `records` that a volunteer has attempted, so that the rules about them need not
    /// look through all the rest.
    volunteered: RoaringBitmap,
    /// Queued and never attempted.
    fresh: RoaringBitmap,
    /// Queued for another attempt.
    reruns: BTreeMap<Rerun, RoaringBitmap>,
    leased: RoaringBitmap,
    /// Taken off the queue for good, by reason.
    given_up: BTreeMap<String, RoaringBitmap>,
    give_backs: Vec<u8>,
    counts: Counts,
    has_pass: bool,
    has_findings: bool,
}

impl Cases {
    pub(super) fn new(count: u32) -> Cases {
        Cases {
            simple: vec![None; count as usize],
            give_backs: vec![0; count as usize],
            fresh: every_case(count),
            counts: Counts { total: count.into(), ..Counts::default() },
            ..Cases::default()
        }
    }

    pub fn len(&self) -> u32 {
        self.simple.len() as u32
    }

    pub fn attempts(&self, case: CaseIndex) -> &[Attempt] {
        match &self.simple[case as usize] {
            Some(only) => std::slice::from_ref(only),
            None => self.records.get(&case).map_or(&[], Record::attempts),
        }
    }

    pub fn status(&self, case: CaseIndex) -> Option<Status> {
        match &self.simple[case as usize] {
            Some(only) => simple_status(only),
            None => self.records.get(&case)?.state().status(),
        }
    }

    pub fn settled(&self, case: CaseIndex) -> Option<Settled<'_>> {
        match &self.simple[case as usize] {
            Some(only) => Some(Settled::plain(simple_status(only)?, only.execution.reason())),
            None => self.records.get(&case)?.settled(),
        }
    }

    /// Whether it has passed or skipped, and nothing more has happened to it.
    pub fn is_simple(&self, case: CaseIndex) -> bool {
        self.simple[case as usize].is_some()
    }

    /// The cases from this one on that have passed at their only attempt, or once audited.
    pub fn passed_from(&self, first: CaseIndex) -> impl Iterator<Item = CaseIndex> {
        let is_pass = |it: &Attempt| it.execution.outcome() == Outcome::Passed;
        (first..self.len()).filter(move |&case| {
            self.status(case) == Some(Status::Passed) && self.attempts(case).iter().all(is_pass)
        })
    }

    pub fn why_given_up(&self, case: CaseIndex) -> Option<&str> {
        let found = self.given_up.iter().find(|(_, cases)| cases.contains(case));
        found.map(|(reason, _)| reason.as_str())
    }

    /// Whether any attempt has passed, even one that settles nothing yet.
    pub fn has_pass(&self) -> bool {
        self.has_pass
    }

    /// The cases that have been attempted, and did not simply pass or skip at once.
    pub fn with_records(&self) -> impl Iterator<Item = CaseIndex> {
        self.records.keys().copied()
    }

    pub fn leased(&self) -> &RoaringBitmap {
        &self.leased
    }

    pub(super) fn counts(&self) -> Counts {
        self.counts
    }

    pub(super) fn volunteered(&self) -> &RoaringBitmap {
        &self.volunteered
    }

    pub fn fresh(&self) -> &RoaringBitmap {
        &self.fresh
    }

    pub(super) fn reruns(&self) -> &BTreeMap<Rerun, RoaringBitmap> {
        &self.reruns
    }

    pub(super) fn is_queue_empty(&self) -> bool {
        self.fresh.is_empty() && self.reruns.is_empty()
    }

    /// Those of these cases that are queued or leased.
    pub(super) fn unfinished(&self, cases: &RoaringBitmap) -> RoaringBitmap {
        let places = self.reruns.values().chain([&self.fresh, &self.leased]);
        places.fold(RoaringBitmap::new(), |found, place| found | (cases & place))
    }

    /// How many cases have gone wrong while none has passed or named a finding; otherwise 0.
    pub(super) fn fruitless(&self) -> usize {
        if self.has_pass || self.has_findings { 0 } else { self.records.len() }
    }

    /// The cases that are not simple, and that this run may still change.
    pub(super) fn open_to_judgement(&self) -> impl Iterator<Item = CaseIndex> {
        self.records.iter().filter(|(_, record)| !record.is_kept()).map(|(&case, _)| case)
    }

    pub(super) fn may_judge(&self, case: CaseIndex) -> bool {
        self.records.get(&case).is_some_and(|record| !record.is_kept())
    }

    /// Takes those of `wanted` that are queued.
    pub(super) fn lease(&mut self, wanted: &RoaringBitmap) -> RoaringBitmap {
        let taken = self.dequeue(wanted);
        self.leased |= &taken;
        taken
    }

    pub(super) fn note_finished(&mut self, case: CaseIndex) {
        self.leased.remove(case);
    }

    /// `fruitless` says why their shard finished nothing, if it did not.
    pub(super) fn give_back(&mut self, cases: &RoaringBitmap, fruitless: Option<&str>) {
        self.leased -= cases;
        let mut exhausted = RoaringBitmap::new();
        for case in cases {
            let count = &mut self.give_backs[case as usize];
            *count = if fruitless.is_some() { count.saturating_add(1) } else { 0 };
            if *count >= MAX_GIVE_BACKS {
                exhausted.insert(case);
            }
            self.enqueue(case);
        }
        if let Some(reason) = fruitless {
            let why = format!("given back {MAX_GIVE_BACKS} times with no case finished: {reason}");
            self.give_up(&exhausted, &why);
        }
    }

    /// Leaves alone those that are not queued.
    pub(super) fn give_up(&mut self, cases: &RoaringBitmap, reason: &str) {
        let taken = self.dequeue(cases);
        if !taken.is_empty() {
            *self.given_up.entry(reason.to_owned()).or_default() |= taken;
        }
    }

    /// The case must then be judged.
    pub(super) fn add_attempt(&mut self, case: CaseIndex, attempt: Attempt, is_volunteers: bool) {
        self.has_pass |= attempt.execution.outcome() == Outcome::Passed;
        self.has_findings |= attempt.execution.details().is_some_and(|it| !it.findings.is_empty());
        self.fresh.remove(case);
        for cases in self.given_up.values_mut() {
            cases.remove(case);
        }
        if let Some(status) = simple_status(&attempt).filter(|_| self.attempts(case).is_empty()) {
            *self.counts.of(status) += 1;
            self.simple[case as usize] = Some(attempt);
            return;
        }
        if is_volunteers {
            self.volunteered.insert(case);
        }
        self.record_of(case).add(attempt);
    }

    /// Lets a case be judged again that was simple, or kept from an earlier run.
    pub(super) fn doubt(&mut self, case: CaseIndex) {
        self.record_of(case).stop_keeping();
    }

    /// The case must then be judged.
    pub(super) fn draw_for_audit(&mut self, case: CaseIndex, shard: ShardNumber) {
        self.volunteered.insert(case);
        self.record_of(case).draw_for_audit(shard);
    }

    /// Takes a judgement, and moves the case to the queue that it calls for.
    pub(super) fn set_state(&mut self, case: CaseIndex, state: CaseState) {
        let Some(record) = self.records.get_mut(&case) else { return };
        if let Some(status) = state.status() {
            *self.counts.of(status) += 1;
        }
        let earlier = record.replace_state(state);
        match earlier {
            CaseState::Settled(ruling) => *self.counts.of(ruling.status) -= 1,
            CaseState::Open(rerun) => self.leave_queue(&rerun, case),
        }
        if !self.leased.contains(case) && self.why_given_up(case).is_none() {
            self.enqueue(case);
        }
    }

    /// Starts a retry. Every case that is not kept must then be judged.
    pub(super) fn reopen(&mut self, kept: &[&Kept]) {
        let mut others = every_case(self.len());
        for kept in kept {
            for case in kept.cases.iter() {
                others.remove(case);
                self.keep(case, kept);
            }
        }
        self.fresh.clear();
        self.reruns.clear();
        self.leased.clear();
        self.given_up.clear();
        self.give_backs.fill(0);
        for case in others {
            if self.attempts(case).is_empty() {
                self.fresh.insert(case);
            } else {
                self.record_of(case).inherit();
            }
        }
    }

    fn keep(&mut self, case: CaseIndex, kept: &Kept) {
        let simple = self.simple[case as usize].as_ref().and_then(simple_status);
        if simple == Some(kept.status) && kept.reason.is_none() {
            return;
        }
        let record = self.record_of(case);
        let earlier = record.state().status();
        record.keep(kept);
        if let Some(earlier) = earlier {
            *self.counts.of(earlier) -= 1;
        }
        *self.counts.of(kept.status) += 1;
    }

    /// A simple case gets a record, and has no status until it is judged.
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
        match self.records.get(&case).map(Record::state) {
            None if self.simple[case as usize].is_none() => {
                self.fresh.insert(case);
            }
            Some(CaseState::Open(rerun)) => {
                self.reruns.entry(Rerun::clone(rerun)).or_default().insert(case);
            }
            _ => {}
        }
    }

    fn leave_queue(&mut self, rerun: &Rerun, case: CaseIndex) {
        let Some(queue) = self.reruns.get_mut(rerun) else { return };
        queue.remove(case);
        if queue.is_empty() {
            self.reruns.remove(rerun);
        }
    }

    fn dequeue(&mut self, wanted: &RoaringBitmap) -> RoaringBitmap {
        let mut taken = RoaringBitmap::new();
        for queue in self.reruns.values_mut().chain([&mut self.fresh]) {
            taken |= &*queue & wanted;
            *queue -= wanted;
        }
        self.reruns.retain(|_, queue| !queue.is_empty());
        taken
    }
}

fn every_case(count: u32) -> RoaringBitmap {
    let mut cases = RoaringBitmap::new();
    cases.insert_range(0..count);
    cases
}

/// The status that an attempt gives with no judging, if it is a case's only one.
fn simple_status(attempt: &Attempt) -> Option<Status> {
    match attempt.execution.outcome() {
        _ if attempt.audited => None,
        Outcome::Passed => Some(Status::Passed),
        Outcome::Skipped if !attempt.execution.is_too_big() => Some(Status::Skipped),
        _ => None,
    }
}
