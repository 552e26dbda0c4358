//! Works out what the gate and the support matrix need to know of a job.

use gfxfarm_jobs::job::{Job, TargetEntry};
use gfxfarm_jobs::suite::{Kind, Requirement};
use gfxfarm_jobs::target::Target;

use super::build::Build;
use crate::policy::model::{GateSettings, NamedTarget};

pub fn gate_settings(job: &Job, builds: &[Option<Build>]) -> GateSettings {
    let suites =
        Vec::from_iter(job.every_suite().filter_map(|(it, suite)| Some((it, suite.ok()?))));
    let builtin = suites.iter().filter(|(_, suite)| suite.kinds().any(Kind::is_builtin));
    let needed = job.suites.iter().filter(|suite| {
        job.targets.iter().any(|entry| entry.required && suite.applies_to(&entry.target))
    });
    let named = job.targets.iter().zip(builds).filter_map(|(entry, build)| {
        let own = suites.iter().filter(|(outline, _)| outline.applies_to(&entry.target));
        named_target(entry, build.as_ref(), &Vec::from_iter(own.flat_map(|(_, it)| it.kinds())))
    });
    GateSettings {
        rules: job.gate.clone(),
        builtin: builtin.map(|(outline, _)| outline.name.clone()).collect(),
        needed: needed.map(|suite| suite.name.clone()).collect(),
        named: named.collect(),
    }
}

fn named_target(
    entry: &TargetEntry,
    build: Option<&Build>,
    suites: &[&dyn Kind],
) -> Option<NamedTarget> {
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
    Some(NamedTarget {
        target: entry.target.clone(),
        required: entry.required,
        build: build.map(|build| build.tree.digest()),
        has_code: members.into_iter().map(|arch| (arch.to_owned(), has_code(arch))).collect(),
    })
}
