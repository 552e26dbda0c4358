//! The experiment that tells a bad device from a bad build: a launch again, on it and on a peer.

use std::collections::BTreeMap;

use gfxfarm_jobs::fault::Fault;
use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::result::{CaseIndex, Outcome};
use roaring::RoaringBitmap;

/// So many cases must fail by themselves on a device, and none on its peer, to quarantine it.
pub const SEVERAL: usize = 5;
/// A repeat has enough cases for the device to fail this many, at the rate that it has shown...
const EXPECTED_FAILURES: u64 = 15;
/// ...but at least the first of these, and just that if it would need more than the second.
const CASES: (u64, u64) = (30, 2000);
/// Beyond twice the least, it has no more than one in this many of the suite's cases.
const SUITE_PARTS: u64 = 20;

/// How each case failed.
pub type Failures = BTreeMap<CaseIndex, (Outcome, Option<Fault>)>;

/// What one launch of a repeat showed.
pub struct Launch<'a> {
    pub device: &'a DeviceName,
    pub is_in_lab: bool,
    pub answered: &'a RoaringBitmap,
    pub failures: Failures,
    /// Those of `failures` that an earlier one may explain.
    pub victims: RoaringBitmap,
}

pub struct Repeat {
    suspect: DeviceName,
    cases: RoaringBitmap,
    /// In the launch that is repeated.
    original: Failures,
    /// On the suspect, since the repeat began.
    again: Failures,
    own_failures: usize,
    step: Step,
}

enum Step {
    /// The cases that have neither passed there nor failed by themselves.
    OnSuspect(RoaringBitmap),
    OnPeer,
    /// The victim fails after some of the candidates.
    Narrowing {
        victim: CaseIndex,
        candidates: RoaringBitmap,
    },
    Over,
}

/// Where the next launch must run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Suspect,
    Peer,
}

pub enum Finding {
    /// Too little failed again to blame anything.
    Nothing,
    /// Other failures got in the way, so another repeat may tell more.
    Unclear,
    BadDevice {
        failed: usize,
        cases: u64,
        peer: DeviceName,
    },
    /// These failed in the same way on both.
    InOrder(RoaringBitmap),
    /// The one case after which they fail.
    Spoiler(CaseIndex),
}

/// How many cases a repeat should have, for a device that has failed and passed so many.
pub fn cases_wanted(failed: u64, passed: u64, suite: u32) -> u64 {
    let wanted = EXPECTED_FAILURES * (failed + passed) / failed.max(1);
    if wanted > CASES.1 { CASES.0 } else { wanted.clamp(CASES.0, most_cases(suite)) }
}

/// Whether at its rate so far the device could fail several cases of the largest repeat.
pub fn could_show_a_bad_device(failed: u64, passed: u64, suite: u32) -> bool {
    failed * most_cases(suite) >= SEVERAL as u64 * (failed + passed)
}

fn most_cases(suite: u32) -> u64 {
    (u64::from(suite) / SUITE_PARTS).clamp(2 * CASES.0, CASES.1)
}

impl Repeat {
    pub fn new(suspect: DeviceName, cases: RoaringBitmap, original: Failures) -> Repeat {
        let step = Step::OnSuspect(cases.clone());
        Repeat { suspect, cases, original, again: Failures::new(), own_failures: 0, step }
    }

    /// `None` once it is over.
    pub fn next_launch(&self) -> Option<(Side, RoaringBitmap)> {
        match &self.step {
            Step::OnSuspect(left) => Some((Side::Suspect, left.clone())),
            Step::OnPeer => Some((Side::Peer, self.cases.clone())),
            Step::Narrowing { victim, candidates } => {
                Some((Side::Suspect, first_half(candidates).chain([*victim]).collect()))
            }
            Step::Over => None,
        }
    }

    /// Whether a case of the launch has failed again on the suspect, in the same way.
    pub fn has_reproduced(&self) -> bool {
        alike(&self.again, &self.original).next().is_some()
    }

    pub fn is_narrowing(&self) -> bool {
        matches!(self.step, Step::Narrowing { .. })
    }

    /// Takes the launch that [`Repeat::next_launch`] asked for.
    pub fn note(&mut self, launch: Launch) -> Option<Finding> {
        match std::mem::replace(&mut self.step, Step::Over) {
            Step::OnSuspect(left) => self.note_suspect(left, launch),
            Step::OnPeer => Some(self.note_peer(&launch)),
            Step::Narrowing { victim, candidates } => self.narrow(victim, candidates, &launch),
            Step::Over => None,
        }
    }

    fn note_suspect(&mut self, left: RoaringBitmap, launch: Launch) -> Option<Finding> {
        let left = left - (launch.answered - &launch.victims);
        self.own_failures += launch.failures.len() - launch.victims.len() as usize;
        self.again.extend(launch.failures);
        let is_enough = self.own_failures >= SEVERAL;
        if !is_enough && !left.is_empty() {
            self.step = Step::OnSuspect(left);
        } else if is_enough || self.has_reproduced() {
            self.step = Step::OnPeer;
        } else {
            return Some(if self.again.is_empty() { Finding::Nothing } else { Finding::Unclear });
        }
        None
    }

    fn note_peer(&mut self, launch: &Launch) -> Finding {
        let both: RoaringBitmap = alike(&self.again, &launch.failures).collect();
        let mut thrice = alike(&self.again, &self.original).filter(|&case| both.contains(case));
        if let Some(victim) = thrice.next().filter(|&first| self.cases.min() < Some(first)) {
            let candidates = self.cases.iter().take_while(|&case| case < victim).collect();
            self.step = Step::Narrowing { victim, candidates };
            return Finding::InOrder(both);
        }
        let is_peer = launch.is_in_lab && *launch.device != self.suspect;
        if !launch.failures.is_empty() || !self.cases.is_subset(launch.answered) {
            Finding::Unclear
        } else if is_peer && self.own_failures >= SEVERAL {
            let (cases, peer) = (self.cases.len(), launch.device.clone());
            Finding::BadDevice { failed: self.own_failures, cases, peer }
        } else {
            Finding::Nothing
        }
    }

    /// A case is named only once the victim has failed after it alone.
    fn narrow(
        &mut self,
        victim: CaseIndex,
        all: RoaringBitmap,
        launch: &Launch,
    ) -> Option<Finding> {
        let tried: RoaringBitmap = first_half(&all).collect();
        let has_failed = launch.failures.contains_key(&victim);
        if has_failed && tried.len() == 1 {
            return tried.min().map(Finding::Spoiler);
        }
        let candidates = if has_failed { tried } else { all - tried };
        if !candidates.is_empty() && launch.answered.contains(victim) {
            self.step = Step::Narrowing { victim, candidates };
        }
        None
    }
}

fn alike(some: &Failures, others: &Failures) -> impl Iterator<Item = CaseIndex> {
    some.iter().filter(|(case, way)| others.get(case) == Some(way)).map(|(&case, _)| case)
}

fn first_half(cases: &RoaringBitmap) -> impl Iterator<Item = CaseIndex> {
    cases.iter().take(cases.len().div_ceil(2) as usize)
}
