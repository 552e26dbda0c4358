//! What a run's results show about the devices and the volunteers that gave them.

use std::collections::{BTreeMap, BTreeSet};

use gfxfarm_jobs::id::{AgentName, DeviceName};
use gfxfarm_jobs::result::CaseIndex;
use gfxfarm_jobs::target::Pool;
use gfxfarm_jobs::wire::DeviceState;

use super::state::Run;
use crate::policy::blame::audit::{self, Finding};
use crate::policy::blame::outlier::{Tally, refuted_devices, stands_out};
use crate::policy::fleet::Fleet;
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
    for &case in cases {
        match audit::finding(&run.evidence(task, Subject::Case(case))) {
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

/// The owners whose results in this task nobody else could repeat.
pub fn unconfirmed_owners(run: &Run, task: TaskIndex) -> BTreeSet<&str> {
    let cases = run.task(task).cases();
    let settled = cases.audited().iter().filter(|&case| cases.status(case).is_some());
    settled.filter_map(|case| audit::unanswered(&run.evidence(task, Subject::Case(case)))).collect()
}

/// The device to quarantine for failing what its peers pass, and why.
pub fn find_outlier(run: &Run, pool: &Pool, fleet: &Fleet) -> Option<(DeviceName, String)> {
    let mut refuted: BTreeMap<_, u64> = BTreeMap::new();
    for (index, task) in run.tasks().iter().enumerate() {
        let devices = task.mixed().flat_map(|it| refuted_devices(&run.evidence(index, it), pool));
        devices.for_each(|device| *refuted.entry(device).or_default() += 1);
    }
    let passes = run.devices().health(pool).passes;
    let all_refuted: u64 = refuted.values().sum();
    let mut outliers = refuted.iter().filter_map(|(&device, &refuted)| {
        let own = Tally { refuted, cases: refuted + run.devices().passes(device)? };
        let cases = (all_refuted + passes).saturating_sub(own.cases);
        let peers = Tally { refuted: all_refuted - refuted, cases };
        let is_in_service = fleet.device(device)?.quarantined_until().is_none();
        (is_in_service && stands_out(own, peers)).then_some((device, own, peers))
    });
    let (device, own, peers) = outliers.next().filter(|(it, ..)| can_spare(it, pool, fleet))?;
    let reason = format!(
        "{} of its {} cases in run {} failed there and passed on its peers, against {} of their {}",
        own.refuted,
        own.cases,
        run.id(),
        peers.refuted,
        peers.cases
    );
    Some((device.clone(), reason))
}

/// The test never takes a pool's last device, nor more than half of them.
fn can_spare(suspect: &DeviceName, pool: &Pool, fleet: &Fleet) -> bool {
    let peers =
        fleet.devices().filter(|(name, device)| device.profile().pool == *pool && name != suspect);
    let (mut usable, mut quarantined) = (0, 0);
    for (_, device) in peers {
        usable += usize::from(device.is_usable());
        quarantined += usize::from(device.state().0 == DeviceState::Quarantined);
    }
    usable > quarantined
}
