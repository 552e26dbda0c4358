//! What the gate and the support matrix need to know of a job, fixed when its run is planned.

use std::collections::{BTreeMap, BTreeSet};

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::job::{GateRules, Job, TargetEntry};
use gfxfarm_jobs::suite::{Kind, Requirement};
use gfxfarm_jobs::target::Target;
use serde::{Deserialize, Serialize};

use super::Build;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Terms {
    pub rules: GateRules,
    /// The suites that run gfxfarm's own kernels.
    pub builtin: BTreeSet<String>,
    /// The suites that one of the job's required targets should have work from.
    pub needed: BTreeSet<String>,
    /// The job's targets as it names them, even those that no suite or device was found for.
    pub named: Vec<Named>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Named {
    pub target: Target,
    pub required: bool,
    pub build: Option<Digest>,
    /// Each architecture that it stands for, and whether the build has code for it, if that is known.
    pub has_code: BTreeMap<String, Option<bool>>,
}

impl Terms {
    pub fn new(job: &Job, builds: &[Option<Build>]) -> Terms {
        let suites =
            Vec::from_iter(job.every_suite().filter_map(|(it, suite)| Some((it, suite.ok()?))));
        let builtin = suites.iter().filter(|(_, suite)| suite.kinds().any(Kind::is_builtin));
        let needed = job.suites.iter().filter(|suite| {
            job.targets.iter().any(|entry| entry.required && suite.applies_to(&entry.target))
        });
        let named = job.targets.iter().zip(builds).filter_map(|(entry, build)| {
            let own = suites.iter().filter(|(outline, _)| outline.applies_to(&entry.target));
            Named::new(entry, build.as_ref(), &Vec::from_iter(own.flat_map(|(_, it)| it.kinds())))
        });
        Terms {
            rules: job.gate.clone(),
            builtin: builtin.map(|(outline, _)| outline.name.clone()).collect(),
            needed: needed.map(|suite| suite.name.clone()).collect(),
            named: named.collect(),
        }
    }
}

impl Named {
    fn new(entry: &TargetEntry, build: Option<&Build>, suites: &[&dyn Kind]) -> Option<Named> {
        let Target { arch, compute_units, os, .. } = &entry.target;
        let arch = arch.as_ref()?;
        let members = match arch.is_family() {
            true => Vec::from_iter(arch.known_members()),
            false => vec![arch.as_str()],
        };
        let has_code = |arch: &str| {
            let inventory = build?.inventory.as_ref()?;
            let support = inventory.support_for(suites, arch, *compute_units, *os);
            Some(support.why_unmet(Requirement::Code).is_none())
        };
        Some(Named {
            target: entry.target.clone(),
            required: entry.required,
            build: build.map(|build| build.tree.digest()),
            has_code: members.into_iter().map(|arch| (arch.to_owned(), has_code(arch))).collect(),
        })
    }
}
