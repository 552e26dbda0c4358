//! What the pages that span many runs need of each.

use std::collections::BTreeMap;

use gfxfarm_jobs::report::TargetReport;
use gfxfarm_jobs::target::Target;
use serde::{Deserialize, Serialize};

use crate::policy::results::RunOutline;

#[derive(Default, Serialize, Deserialize)]
pub struct Headline {
    pub targets: Vec<TargetReport>,
    /// How many results each volunteer has sent.
    pub credits: BTreeMap<String, u64>,
    /// For each kind of work, the devices of which any would do. The first release kept none.
    #[serde(default)]
    needs: Vec<Vec<Target>>,
}

impl Headline {
    pub fn of(outline: &RunOutline) -> Headline {
        let mut credits = BTreeMap::new();
        for shard in outline.shards.iter().filter(|shard| !shard.is_inherited) {
            if let Some(volunteer) = &shard.summary.volunteer {
                *credits.entry(volunteer.clone()).or_default() += shard.results;
            }
        }
        let mut needs = Vec::new();
        for (index, task) in outline.plan.tasks.iter().enumerate() {
            let own = &outline.plan.target_of(index).devices;
            let narrowed = task.narrowed.iter().filter(|it| it.overlaps(own));
            let need = Vec::from_iter(narrowed.map(|it| narrow(own, it)));
            if !need.is_empty() && !needs.contains(&need) {
                needs.push(need);
            }
        }
        Headline { targets: outline.report.targets.clone(), credits, needs }
    }

    pub fn needs(&self) -> Vec<Vec<Target>> {
        if !self.needs.is_empty() {
            return self.needs.clone();
        }
        self.targets.iter().filter_map(|report| Some(vec![report.target.parse().ok()?])).collect()
    }
}

/// The devices that are in both.
fn narrow(own: &Target, other: &Target) -> Target {
    let more_labels = other.labels.iter().filter(|label| !own.labels.contains(label));
    let arches = [&own.arch, &other.arch].into_iter().flatten();
    Target {
        arch: arches.min_by_key(|arch| arch.is_family()).cloned(),
        compute_units: own.compute_units.or(other.compute_units),
        os: own.os.or(other.os),
        labels: own.labels.iter().chain(more_labels).cloned().collect(),
        min_memory_bytes: own.min_memory_bytes.max(other.min_memory_bytes),
    }
}
