//! What a run's results show about the devices and the volunteers that gave them.

use std::collections::{BTreeMap, BTreeSet};

use gfxfarm_jobs::id::{AgentName, DeviceName};
use gfxfarm_jobs::result::CaseIndex;

use super::state::Run;
use crate::policy::blame::audit::{self, Finding};
use crate::policy::model::{Subject, TaskIndex};

#[derive(Default)]
pub struct AuditFindings {
    /// How many of each agent's results were repeated with the same outcome.
    pub agreements: BTreeMap<AgentName, u64>,
    /// The agents that passed a case that fails every time elsewhere.
    pub refuted: BTreeSet<AgentName>,
}

/// For cases whose audits have just been reported.
pub fn audit_findings(run: &Run, task: TaskIndex, cases: &[CaseIndex]) -> AuditFindings {
    let mut findings = AuditFindings::default();
    let works = |device: &DeviceName| !run.devices().has_only_failed(device);
    for &case in cases {
        match audit::finding(&run.evidence(task, Subject::Case(case)), works) {
            Some(Finding::Agreed(agent)) => {
                *findings.agreements.entry(agent.clone()).or_default() += 1;
            }
            Some(Finding::Refuted(agent)) => {
                findings.refuted.insert(agent.clone());
            }
            None => {}
        }
    }
    findings
}

/// The volunteer on whom the case's status rests, since nobody else could repeat it.
pub fn unconfirmed_owner(run: &Run, task: TaskIndex, case: CaseIndex) -> Option<&str> {
    let status = run.task(task).cases().status(case)?;
    audit::unconfirmed(&run.evidence(task, Subject::Case(case)), status)
}

pub fn unconfirmed_owners(run: &Run, task: TaskIndex) -> BTreeSet<&str> {
    let cases = run.task(task).cases().volunteered().iter();
    cases.filter_map(|case| unconfirmed_owner(run, task, case)).collect()
}

/// A device that one of the task's experiments has just shown to be bad, and how.
pub fn find_bad_device(run: &Run, task: TaskIndex) -> Option<(DeviceName, String)> {
    let mut bad = run.task(task).experiments().bad_devices();
    let (device, proof) = bad.find(|(device, _)| !run.devices().is_proven_bad(device))?;
    Some((device.clone(), format!("in run {}, {proof}", run.id())))
}
