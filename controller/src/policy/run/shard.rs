//! One shard of a run, and what its agent has reported on it.

use std::sync::Arc;

use gfxfarm_jobs::result::{CaseIndex, Outcome};
use roaring::RoaringBitmap;

use crate::policy::blame::{Processes, audit};
use crate::policy::journal::{Close, Execution, Grant, Purpose};
use crate::policy::model::{Subject, Time};

pub struct Shard {
    grant: Grant,
    began: Time,
    heard: Time,
    ended: Option<Time>,
    /// From the agent's last report, which a revoked shard may never get.
    close: Option<Close>,
    sequences: RoaringBitmap,
    answered: RoaringBitmap,
    /// The cases taken from the queue for it that have no result yet.
    pending: RoaringBitmap,
    /// Those that it did not take from the queue, and runs only for what they show about others.
    extras: RoaringBitmap,
    /// Those that went back to the queue while it ran, for an idle device.
    released: RoaringBitmap,
    failed: RoaringBitmap,
    processes: Processes,
    first_case_began: Option<Time>,
    /// The sum of its results' durations.
    seconds: f64,
    /// The part of that which ended in hangs and faults.
    fault_seconds: f64,
    /// Whether any of the work that it took from the queue has finished.
    has_progressed: bool,
    has_result: bool,
    has_audit: bool,
    has_failure: bool,
    has_hang: bool,
    in_flight: Option<CaseIndex>,
    /// What had the latest result, and whether that was a failure.
    latest: Option<(Subject, bool)>,
    /// Why its device was quarantined, if that excuses its failures.
    excuse: Option<Arc<str>>,
    /// Why its passes are void too: its agent was suspended, or it tuned on a quarantined device.
    suspension: Option<Arc<str>>,
    /// Why the files of its cases have not come, though it has ended.
    lost_outputs: Option<String>,
}

impl Shard {
    pub(super) fn new(grant: Grant, pending: RoaringBitmap, now: Time) -> Shard {
        let extras = match grant.purpose {
            Purpose::Suite(_) | Purpose::Replay => RoaringBitmap::new(),
            _ => grant.cases.iter().filter(|&case| !pending.contains(case)).collect(),
        };
        Shard {
            extras,
            released: RoaringBitmap::new(),
            failed: RoaringBitmap::new(),
            processes: Processes::default(),
            first_case_began: None,
            seconds: 0.0,
            fault_seconds: 0.0,
            grant,
            began: now,
            heard: now,
            ended: None,
            close: None,
            sequences: RoaringBitmap::new(),
            answered: RoaringBitmap::new(),
            pending,
            has_progressed: false,
            has_result: false,
            has_audit: false,
            has_failure: false,
            has_hang: false,
            in_flight: None,
            latest: None,
            excuse: None,
            suspension: None,
            lost_outputs: None,
        }
    }

    pub fn grant(&self) -> &Grant {
        &self.grant
    }

    pub fn began(&self) -> Time {
        self.began
    }

    pub fn heard(&self) -> Time {
        self.heard
    }

    pub fn ended(&self) -> Option<Time> {
        self.ended
    }

    pub fn close(&self) -> Option<&Close> {
        self.close.as_ref()
    }

    /// The numbers of the reports that have arrived.
    pub fn sequences(&self) -> &RoaringBitmap {
        &self.sequences
    }

    /// The cases that the agent has given a result for.
    pub fn answered(&self) -> &RoaringBitmap {
        &self.answered
    }

    pub fn seconds(&self) -> f64 {
        self.seconds
    }

    pub fn fault_seconds(&self) -> f64 {
        self.fault_seconds
    }

    pub fn first_case_began(&self) -> Option<Time> {
        self.first_case_began
    }

    /// The cases that it still has to begin, if it is known to be running one.
    pub fn unstarted(&self) -> Option<RoaringBitmap> {
        let running = RoaringBitmap::from([self.unanswered_in_flight()?]);
        Some(&self.pending - running).filter(|cases| !cases.is_empty())
    }

    /// Whether others have taken over all that it has left to do.
    pub fn is_superseded(&self) -> bool {
        !self.released.is_empty() && self.pending.is_empty()
    }

    pub(super) fn is_extra(&self, case: CaseIndex) -> bool {
        self.extras.contains(case)
    }

    pub(super) fn is_released(&self, case: CaseIndex) -> bool {
        self.released.contains(case)
    }

    pub(super) fn failed(&self) -> &RoaringBitmap {
        &self.failed
    }

    pub(super) fn processes(&self) -> &Processes {
        &self.processes
    }

    pub(super) fn processes_mut(&mut self) -> &mut Processes {
        &mut self.processes
    }

    /// Whether any case has run to its end.
    pub(super) fn has_result(&self) -> bool {
        self.has_result
    }

    pub fn has_failure(&self) -> bool {
        self.has_failure
    }

    pub fn has_hang(&self) -> bool {
        self.has_hang
    }

    pub fn excuse(&self) -> Option<&str> {
        self.excuse.as_deref()
    }

    pub(super) fn suspension(&self) -> Option<&str> {
        self.suspension.as_deref()
    }

    pub(super) fn lost_outputs(&self) -> Option<&str> {
        self.lost_outputs.as_deref()
    }

    pub(super) fn set_lost_outputs(&mut self, reason: Option<String>) {
        self.lost_outputs = reason;
    }

    pub(super) fn has_progressed(&self) -> bool {
        self.has_progressed
    }

    /// The case that was running at the last report, unless its result has come since.
    pub(super) fn unanswered_in_flight(&self) -> Option<CaseIndex> {
        self.in_flight.filter(|&case| !self.answered.contains(case))
    }

    pub(super) fn latest(&self) -> Option<Subject> {
        self.latest.map(|(subject, _)| subject)
    }

    /// Whether this was the last thing that it ran, failed, and left the device broken.
    pub(super) fn was_broken_by(&self, subject: Subject) -> bool {
        self.close.as_ref().is_some_and(|close| close.broke.is_some())
            && self.latest == Some((subject, true))
    }

    pub(super) fn note_report(&mut self, sequence: u32, in_flight: Option<CaseIndex>, now: Time) {
        self.heard = now;
        if self.sequences.max() < Some(sequence) {
            self.in_flight = in_flight;
        }
        self.sequences.insert(sequence);
        self.first_case_began = self.first_case_began.or(in_flight.map(|_| now));
    }

    pub(super) fn note_answered(&mut self, case: CaseIndex) {
        self.answered.insert(case);
    }

    /// Returns whether the case was still pending.
    pub(super) fn note_finished(&mut self, case: CaseIndex) -> bool {
        let was_pending = self.pending.remove(case);
        self.has_progressed |= was_pending;
        self.has_result = true;
        was_pending
    }

    pub(super) fn note_progress(&mut self) {
        self.has_progressed = true;
    }

    /// Returns whether the result is drawn for an audit. A volunteer's first in each shard always
    /// is, so that no shard goes wholly unchecked.
    pub(super) fn note_result(&mut self, subject: Subject, result: &Execution, seed: u64) -> bool {
        let (share, outcome) = (self.grant.audit_share, result.outcome());
        let is_drawn = |case| !self.has_audit || audit::is_drawn(seed, case, share);
        let is_audited = share > 0.0
            && matches!(outcome, Outcome::Passed | Outcome::Skipped)
            && matches!(subject, Subject::Case(case) if !self.is_extra(case) && is_drawn(case));
        self.has_audit |= is_audited;
        self.has_failure |= outcome.is_failure();
        self.has_hang |= result.is_hang();
        self.seconds += f64::from(result.seconds());
        if result.is_hang() || result.fault().is_some() {
            self.fault_seconds += f64::from(result.seconds());
        }
        if let (Subject::Case(case), true) = (subject, outcome.is_failure()) {
            self.failed.insert(case);
        }
        self.latest = Some((subject, outcome.is_failure()));
        is_audited
    }

    pub(super) fn set_close(&mut self, close: Close) {
        self.close = Some(close);
    }

    pub(super) fn set_excuse(&mut self, reason: Arc<str>) {
        self.excuse = Some(reason);
    }

    pub(super) fn set_suspension(&mut self, reason: Arc<str>) {
        self.suspension = Some(reason);
    }

    /// Gives the cases that go back to the queue.
    pub(super) fn release(&mut self) -> RoaringBitmap {
        let unstarted = self.unstarted().unwrap_or_default();
        self.pending -= &unstarted;
        self.released |= &unstarted;
        unstarted
    }

    /// Gives the cases that must go back to the queue.
    pub(super) fn end(&mut self, now: Time) -> RoaringBitmap {
        self.ended = Some(now);
        std::mem::take(&mut self.pending)
    }
}
