//! What the pages that span many runs need of each.

use std::collections::BTreeMap;

use gfxfarm_jobs::report::TargetReport;
use serde::{Deserialize, Serialize};

use crate::policy::results::RunOutline;

#[derive(Default, Serialize, Deserialize)]
pub struct Headline {
    pub targets: Vec<TargetReport>,
    /// How many results each volunteer has sent.
    pub credits: BTreeMap<String, u64>,
}

impl Headline {
    pub fn of(outline: &RunOutline) -> Headline {
        let mut credits = BTreeMap::new();
        for shard in outline.shards.iter().filter(|shard| !shard.is_inherited) {
            if let Some(volunteer) = &shard.summary.volunteer {
                *credits.entry(volunteer.clone()).or_default() += shard.results;
            }
        }
        Headline { targets: outline.report.targets.clone(), credits }
    }
}
