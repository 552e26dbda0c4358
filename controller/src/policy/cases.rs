//! A listing's cases: the attempts of each, and whether it is queued, out or settled.

use std::collections::{BTreeMap, BTreeSet};

use gfxfarm_jobs::report::{Counts, Status};
use gfxfarm_jobs::result::{CaseIndex, Outcome};
use roaring::RoaringBitmap;

use super::judge::{FIRST_RUN, Rerun, Standing};
use super::ledger::Attempt;

pub const MAX_GIVE_BACKS: u8 = 5;

#[derive(Default)]
pub struct Cases {
    /// The one attempt of each case that simply passed or skipped. Nearly all do, so this is lean.
    plain: Vec<Option<Attempt>>,
    troubles: BTreeMap<CaseIndex, Trouble>,
    /// The cases that have had a GPU fault, whose standing depends on the rest of the pool.
    pub faulted: BTreeSet<CaseIndex>,
    /// Queued and never attempted.
    pub fresh: RoaringBitmap,
    /// Queued for another attempt.
    pub reruns: BTreeMap<Rerun, RoaringBitmap>,
    pub out: RoaringBitmap,
    /// Taken off the queue for good, by reason.
    stranded: BTreeMap<String, RoaringBitmap>,
    give_backs: Vec<u8>,
    pub counts: Counts,
    /// Whether any attempt has passed, even one that settles nothing yet.
    pub has_pass: bool,
    /// Whether any attempt has named what is wrong, in which case the rest are worth running too.
    pub has_findings: bool,
}

/// A subject with more to its story than one pass or skip.
pub struct Trouble {
    pub attempts: Vec<Attempt>,
    pub standing: Standing,
    /// Settled in the run that this one retries, and not heard again.
    pub kept: bool,
}

impl Trouble {
    pub fn status(&self) -> Option<Status> {
        match self.standing {
            Standing::Settled(status, _) => Some(status),
            Standing::Open(_) => None,
        }
    }

    /// A shard's late word on a case replaces the controller's guess that it was lost.
    pub fn add(&mut self, attempt: Attempt) {
        self.attempts.retain(|earlier| earlier.shard != attempt.shard);
        self.attempts.push(attempt);
        self.kept = false;
    }

    pub fn reopen(&mut self) {
        self.kept = matches!(self.status(), Some(Status::Passed | Status::Flaky | Status::Skipped));
        if !self.kept {
            self.attempts.iter_mut().for_each(|attempt| attempt.inherited = true);
        }
    }
}

impl Default for Trouble {
    fn default() -> Self {
        Trouble { attempts: Vec::new(), standing: Standing::Open(FIRST_RUN.clone()), kept: false }
    }
}

impl Cases {
    pub fn new(count: u32) -> Cases {
        let mut fresh = RoaringBitmap::new();
        fresh.insert_range(0..count);
        Cases {
            plain: vec![None; count as usize],
            give_backs: vec![0; count as usize],
            fresh,
            counts: Counts { total: count.into(), ..Counts::default() },
            ..Cases::default()
        }
    }

    pub fn len(&self) -> u32 {
        self.plain.len() as u32
    }

    pub fn attempts(&self, case: CaseIndex) -> &[Attempt] {
        match (&self.plain[case as usize], self.troubles.get(&case)) {
            (None, Some(trouble)) => &trouble.attempts,
            (plain, _) => plain.as_slice(),
        }
    }

    pub fn troubles(&self) -> &BTreeMap<CaseIndex, Trouble> {
        &self.troubles
    }

    pub fn status(&self, case: CaseIndex) -> Option<Status> {
        match &self.plain[case as usize] {
            Some(attempt) => plain_status(attempt),
            None => self.troubles.get(&case)?.status(),
        }
    }

    pub fn why_stranded(&self, case: CaseIndex) -> Option<&str> {
        self.stranded
            .iter()
            .find(|(_, cases)| cases.contains(case))
            .map(|(reason, _)| reason.as_str())
    }

    pub fn is_queue_empty(&self) -> bool {
        self.fresh.is_empty() && self.reruns.is_empty()
    }

    /// Takes those of `wanted` that are queued.
    pub fn claim(&mut self, wanted: &RoaringBitmap) -> RoaringBitmap {
        let mut claimed = RoaringBitmap::new();
        for queue in self.reruns.values_mut().chain([&mut self.fresh]) {
            claimed |= &*queue & wanted;
            *queue -= wanted;
        }
        self.reruns.retain(|_, queue| !queue.is_empty());
        self.out |= &claimed;
        claimed
    }

    /// `fruitless` says why their shard finished nothing, if it did not.
    pub fn give_back(&mut self, cases: &RoaringBitmap, fruitless: Option<&str>) {
        self.out -= cases;
        let mut spent = RoaringBitmap::new();
        for case in cases {
            let count = &mut self.give_backs[case as usize];
            *count = if fruitless.is_some() { count.saturating_add(1) } else { 0 };
            if *count >= MAX_GIVE_BACKS {
                spent.insert(case);
            }
            self.enqueue(case);
        }
        if let Some(reason) = fruitless {
            self.strand(
                &spent,
                &format!("given back {MAX_GIVE_BACKS} times with no case finished: {reason}"),
            );
        }
    }

    /// Leaves alone those that are not queued.
    pub fn strand(&mut self, cases: &RoaringBitmap, reason: &str) {
        let claimed = self.claim(cases);
        if !claimed.is_empty() {
            self.out -= &claimed;
            *self.stranded.entry(reason.to_owned()).or_default() |= claimed;
        }
    }

    /// The case then needs [`Cases::rehear`].
    pub fn record(&mut self, case: CaseIndex, attempt: Attempt) {
        self.has_pass |= attempt.execution.outcome == Outcome::Passed;
        self.has_findings |= attempt.execution.details().is_some_and(|it| !it.findings.is_empty());
        self.fresh.remove(case);
        self.stranded.values_mut().for_each(|cases| _ = cases.remove(case));
        if let Some(status) = plain_status(&attempt).filter(|_| self.attempts(case).is_empty()) {
            *self.counts.of(status) += 1;
            self.plain[case as usize] = Some(attempt);
            return;
        }
        self.trouble(case).add(attempt);
    }

    /// Makes a trouble of a plain case, which then needs [`Cases::rehear`].
    pub fn trouble(&mut self, case: CaseIndex) -> &mut Trouble {
        let trouble = self.troubles.entry(case).or_default();
        if let Some(first) = self.plain[case as usize].take() {
            plain_status(&first).inspect(|&status| *self.counts.of(status) -= 1);
            trouble.add(first);
        }
        trouble
    }

    /// Gives a troubled case a new standing and moves it to the queue that this calls for.
    pub fn rehear(&mut self, case: CaseIndex, hear: impl FnOnce(&[Attempt]) -> (Standing, bool)) {
        let Some(trouble) = self.troubles.get_mut(&case).filter(|trouble| !trouble.kept) else {
            return;
        };
        let (standing, faulted) = hear(&trouble.attempts);
        if faulted {
            self.faulted.insert(case);
        }
        match std::mem::replace(&mut trouble.standing, standing) {
            Standing::Settled(status, _) => *self.counts.of(status) -= 1,
            Standing::Open(rerun) => {
                if self
                    .reruns
                    .get_mut(&rerun)
                    .is_some_and(|queue| queue.remove(case) && queue.is_empty())
                {
                    self.reruns.remove(&rerun);
                }
            }
        }
        trouble.status().inspect(|&status| *self.counts.of(status) += 1);
        if !self.out.contains(case) && self.why_stranded(case).is_none() {
            self.enqueue(case);
        }
    }

    /// Queues again what failed or did not run. Every trouble then needs [`Cases::rehear`].
    pub fn reopen(&mut self) {
        self.troubles.values_mut().for_each(Trouble::reopen);
        self.faulted.clear();
        for cases in std::mem::take(&mut self.stranded).into_values() {
            cases.iter().for_each(|case| self.enqueue(case));
        }
        self.give_backs.fill(0);
    }

    fn enqueue(&mut self, case: CaseIndex) {
        match (
            &self.plain[case as usize],
            self.troubles.get(&case).map(|trouble| &trouble.standing),
        ) {
            (None, None) => _ = self.fresh.insert(case),
            (_, Some(Standing::Open(rerun))) => {
                _ = self.reruns.entry(rerun.clone()).or_default().insert(case)
            }
            _ => {}
        }
    }
}

fn plain_status(attempt: &Attempt) -> Option<Status> {
    match attempt.execution.outcome {
        _ if attempt.audited => None,
        Outcome::Passed => Some(Status::Passed),
        Outcome::Skipped if !attempt.execution.details().is_some_and(|details| details.too_big) => {
            Some(Status::Skipped)
        }
        _ => None,
    }
}
