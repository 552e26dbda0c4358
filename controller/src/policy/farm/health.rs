//! Takes devices and agents out of service, in the fleet and in every run that they have worked on.

use gfxfarm_jobs::id::{AgentName, DeviceName, RunId};
use gfxfarm_jobs::wire::{Condition, DeviceStatus};

use super::open_runs::OpenRuns;
use super::settings::Settings;
use crate::policy::fleet::{Device, Fleet};
use crate::policy::journal::Event;
use crate::policy::model::Time;

/// The fleet and the runs, at one moment.
pub struct Health<'a> {
    pub fleet: &'a mut Fleet,
    pub runs: &'a mut OpenRuns,
    pub settings: Settings,
    pub now: Time,
}

impl Health<'_> {
    /// For what a poll says of a device.
    pub fn take_status(&mut self, name: &DeviceName, status: &DeviceStatus) {
        let until = self.fleet.device(name).and_then(Device::quarantined_until);
        let was_probed = until.map(|until| status.probed == Some(until.0));
        match (&status.condition, was_probed) {
            (Condition::Sick { reason }, None | Some(true)) => self.quarantine(name, reason, false),
            (Condition::Ready | Condition::Unproven { .. }, Some(true)) => {
                self.fleet.end_quarantine(name);
            }
            _ => {}
        }
    }

    pub fn quarantine(&mut self, name: &DeviceName, reason: &str, outlier: bool) {
        self.fleet.quarantine(name, reason, self.settings.quarantine_wait, self.now);
        for id in self.runs.ids_where(|run| run.devices().contains(name)) {
            let (device, reason) = (name.clone(), reason.to_owned());
            self.runs.record(&id, Event::Quarantined { device, reason, outlier }, self.now);
        }
        self.take_back(|device| device == name, &format!("{name} was quarantined"));
    }

    /// For a volunteer's agent that an audit in this run has refuted.
    pub fn suspend(&mut self, agent: &AgentName, run: &RunId) {
        let reason = format!("in run {run} it passed a case that fails every time elsewhere");
        self.fleet.edit(agent, |host| host.suspend(&reason));
        for id in self.runs.ids_where(|run| run.devices().has_any_of(agent)) {
            let (agent, reason) = (agent.clone(), reason.clone());
            self.runs.record(&id, Event::Suspended { agent, reason }, self.now);
        }
        self.take_back(|device| device.agent == *agent, &format!("{agent} was suspended"));
    }

    /// Revokes these devices' leases, at no cost to their cases.
    pub fn take_back(&mut self, from: impl Fn(&DeviceName) -> bool, reason: &str) {
        for id in self.runs.ids_where(|_| true) {
            self.runs
                .revoke(&id, self.now, |_, it| from(&it.grant().device).then(|| reason.into()));
            self.runs.settle(&id, self.now);
        }
    }
}
