//! A task that runs only some of its program's cases, perhaps several times each.
//!
//! Agents always get the program's own listing, from which they work out the cheapest way to select
//! cases. The run has a listing of its own, and positions are translated between the two.

use std::collections::BTreeSet;
use std::ops::Range;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::job::Wildcard;
use gfxfarm_jobs::result::CaseIndex;
use gfxfarm_jobs::selection::MAX_CASES;
use gfxfarm_jobs::suite::Listing;
use serde::{Deserialize, Serialize};

use super::steps::Steps;

/// With neither patterns nor names, it takes every case.
#[derive(Clone, Debug, Default)]
pub struct CaseChoice {
    pub patterns: Vec<Wildcard>,
    pub names: BTreeSet<String>,
    /// With 0 the cases are only listed, as skipped.
    pub repeats: u32,
}

/// How a run's listing relates to its program's. The run's has every chosen case in turn, again and
/// again, so that a bad moment on a device spoils only one *round* of each.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subset {
    /// The program's listing.
    pub of: Digest,
    /// How many cases that has.
    pub whole: u32,
    /// Where each case of a round is in it, ascending.
    #[serde(with = "Steps")]
    positions: Vec<CaseIndex>,
    /// The patterns that matched nothing.
    pub unmatched: Vec<String>,
}

impl CaseChoice {
    /// Gives the run's listing. `digest` is that of `whole`.
    pub fn apply(&self, digest: Digest, whole: &Listing) -> Result<(Listing, Subset), String> {
        let takes_all = self.patterns.is_empty() && self.names.is_empty();
        let takes = |name: &String| {
            takes_all
                || self.names.contains(name)
                || self.patterns.iter().any(|it| it.matches(name))
        };
        let chosen = (0..).zip(&whole.names).filter(|(_, name)| takes(name));
        let (positions, round): (Vec<CaseIndex>, Vec<&String>) = chosen.unzip();
        let cases = round.len() * self.repeats as usize;
        if cases > MAX_CASES as usize {
            return Err(format!("its repeats come to {cases} cases, and the limit is {MAX_CASES}"));
        }
        let mut listing = Listing {
            names: round.iter().copied().cycle().take(cases).cloned().collect(),
            skipped: whole.skipped.iter().filter(|(name, _)| takes(name)).cloned().collect(),
            occurrences: whole.occurrences.clone(),
            ..Listing::default()
        };
        if self.repeats == 0 {
            listing.skipped.extend(round.into_iter().map(|it| (it.clone(), "only listed".into())));
        }
        listing.occurrences.retain(|name, _| takes(name));
        let unmatched =
            self.patterns.iter().filter(|it| !listing.all_names().any(|name| it.matches(name)));
        let unmatched = unmatched.map(ToString::to_string).collect();
        Ok((listing, Subset { of: digest, whole: whole.names.len() as u32, positions, unmatched }))
    }
}

impl Subset {
    pub fn round_size(&self) -> u32 {
        self.positions.len() as u32
    }

    /// A process runs a case only once, so a shard never has cases from two rounds.
    pub fn round_of(&self, case: CaseIndex) -> Range<CaseIndex> {
        let first = case - case % self.round_size();
        first..first + self.round_size()
    }

    pub fn in_program(&self, case: CaseIndex) -> CaseIndex {
        self.positions[(case % self.round_size()) as usize]
    }

    /// The reverse, within the round of the case `beside`.
    pub fn in_run(&self, position: CaseIndex, beside: CaseIndex) -> Option<CaseIndex> {
        let offset = self.positions.binary_search(&position).ok()?;
        Some(self.round_of(beside).start + offset as CaseIndex)
    }
}
