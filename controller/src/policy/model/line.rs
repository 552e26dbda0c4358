//! Which line a run belongs to, and where in it.

use std::collections::BTreeSet;

use gfxfarm_jobs::job::Vars;
use gfxfarm_jobs::wire::{Line, Publication};

#[derive(Clone, Debug)]
pub struct LinePlace {
    pub line: Line,
    /// Runs are ordered by this, and then by when they were submitted.
    pub order: u64,
}

impl LinePlace {
    /// For a run of these published builds.
    pub fn of(builds: &[Publication], set: &Vars) -> LinePlace {
        let channels = BTreeSet::from_iter(builds.iter().map(|build| build.channel.clone()));
        let set = if builds.is_empty() { Vars::default() } else { set.clone() };
        // By the mean, a run comes first if any of its builds is older and none is newer.
        let sum: u64 = builds.iter().map(|build| build.published_at).sum();
        let order = sum.checked_div(builds.len() as u64).unwrap_or(0);
        LinePlace { line: Line { channels: channels.into_iter().collect(), set }, order }
    }
}
