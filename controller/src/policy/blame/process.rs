//! Which of a shard's failures may be the victims of an earlier one in the same process.

use std::collections::BTreeMap;

use gfxfarm_jobs::result::CaseIndex;
use roaring::RoaringBitmap;

/// Where an attempt stands among the failures of its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// It passed or had its own process, or a later pass showed that the process was sound.
    Sound,
    /// The same, and the first failure there, which may have spoiled just some later cases.
    First,
    /// Nothing passed after it, and so many failed.
    Culprit { victims: u32 },
    /// Nothing passed between the culprit and the end of the process.
    Victim { culprit: CaseIndex, fate: Fate },
}

/// What has become of a culprit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Undecided,
    Failed,
    /// It has passed, so it explains nothing.
    Cleared,
}

#[derive(Default)]
pub struct Processes {
    firsts: RoaringBitmap,
    /// Each with its number of victims.
    culprits: BTreeMap<CaseIndex, u32>,
    /// Each with its culprit.
    victims: BTreeMap<CaseIndex, CaseIndex>,
    /// The current process's failures since its last pass, from the culprit on.
    streak: Vec<CaseIndex>,
    has_failure: bool,
}

impl Processes {
    pub fn place(&self, case: CaseIndex, fate_of: impl Fn(CaseIndex) -> Fate) -> Place {
        match (self.victims.get(&case), self.culprits.get(&case)) {
            (Some(&culprit), _) => Place::Victim { culprit, fate: fate_of(culprit) },
            (_, Some(&victims)) => Place::Culprit { victims },
            _ if self.firsts.contains(case) => Place::First,
            _ => Place::Sound,
        }
    }

    pub fn is_victim(&self, case: CaseIndex) -> bool {
        self.victims.contains_key(&case)
    }

    pub fn is_culprit(&self, case: CaseIndex) -> bool {
        self.culprits.contains_key(&case)
    }

    pub fn victims_of(&self, culprit: CaseIndex) -> impl Iterator<Item = CaseIndex> {
        let victims = self.victims.iter().filter(move |(_, its)| **its == culprit);
        victims.map(|(&victim, _)| victim)
    }

    pub fn start_another(&mut self) {
        self.streak.clear();
        self.has_failure = false;
    }

    /// `is_harmless` if a case has passed after its failure in some other process. Gives the
    /// culprit, if this is its victim.
    pub fn note_failure(&mut self, case: CaseIndex, is_harmless: bool) -> Option<CaseIndex> {
        if !self.has_failure {
            self.has_failure = true;
            self.firsts.insert(case);
        }
        let culprit = self.streak.first().copied();
        match culprit {
            Some(culprit) => {
                self.victims.insert(case, culprit);
                *self.culprits.entry(culprit).or_default() += 1;
            }
            None if is_harmless => return None,
            None => drop(self.culprits.insert(case, 0)),
        }
        self.streak.push(case);
        culprit
    }

    /// Gives the failures that the pass shows to be their cases' own.
    pub fn note_pass(&mut self) -> Vec<CaseIndex> {
        for case in &self.streak {
            self.culprits.remove(case);
            self.victims.remove(case);
        }
        std::mem::take(&mut self.streak)
    }
}
