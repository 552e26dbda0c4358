//! One device: what its agent last said of it, and what the farm has decided.

use std::time::Duration;

use gfxfarm_jobs::blob::Tree;
use gfxfarm_jobs::device::Versions;
use gfxfarm_jobs::id::{DeviceName, LeaseId};
use gfxfarm_jobs::wire::{AgentVersion, Condition, DeviceState, DeviceSummary};
use serde::{Deserialize, Serialize};

use crate::policy::model::{Profile, Time};

/// A device that has been well for this long starts again at the shortest quarantine.
const FORGIVEN_AFTER: Duration = Duration::from_secs(24 * 3600);
const MAX_DOUBLINGS: u32 = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Device {
    profile: Profile,
    /// `None` while the agent is away or no longer sees the device.
    condition: Option<Condition>,
    /// When the condition last changed.
    since: Time,
    drained: bool,
    /// Why its results are not believed. Only an operator can end this.
    suspended: Option<String>,
    quarantine: Option<Quarantine>,
    /// Quarantines in a row, and when the last began.
    strikes: u32,
    struck: Time,
    /// Leases in a row that went to a run for its priority alone.
    overtakes: u32,
    #[serde(default)]
    versions: Versions,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    agent_version: Option<AgentVersion>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    drain_reason: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Quarantine {
    reason: String,
    /// When it may be probed again, which is also that probe's ticket.
    until: Time,
}

impl Device {
    pub fn new(profile: Profile, now: Time) -> Device {
        Device {
            profile,
            condition: None,
            since: now,
            drained: false,
            suspended: None,
            quarantine: None,
            strikes: 0,
            struck: now,
            overtakes: 0,
            versions: Versions::new(),
            agent_version: None,
            drain_reason: None,
        }
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    pub fn condition(&self) -> Option<&Condition> {
        self.condition.as_ref()
    }

    pub fn condition_since(&self) -> Time {
        self.since
    }

    pub fn is_busy_with(&self, lease: &LeaseId) -> bool {
        matches!(&self.condition, Some(Condition::Busy { lease: held, .. }) if held == lease)
    }

    pub fn suspension(&self) -> Option<&str> {
        self.suspended.as_deref()
    }

    /// When it may be probed again, which is also that probe's ticket.
    pub fn quarantined_until(&self) -> Option<Time> {
        self.quarantine.as_ref().map(|quarantine| quarantine.until)
    }

    pub fn strikes(&self) -> u32 {
        self.strikes
    }

    pub fn overtakes(&self) -> u32 {
        self.overtakes
    }

    pub fn state(&self) -> (DeviceState, Option<&str>) {
        match (&self.condition, &self.quarantine) {
            (None, _) => (DeviceState::Offline, None),
            _ if self.suspended.is_some() => (DeviceState::Quarantined, self.suspended.as_deref()),
            (_, Some(Quarantine { reason, .. })) | (Some(Condition::Sick { reason }), _) => {
                (DeviceState::Quarantined, Some(reason))
            }
            (Some(Condition::Busy { .. }), _) if self.drained => {
                (DeviceState::Drained, Some("finishing its last shard"))
            }
            _ if self.drained => (
                DeviceState::Drained,
                self.drain_reason.as_deref().or(Some("drained by an operator")),
            ),
            (Some(Condition::Ready), _) => (DeviceState::Idle, None),
            (Some(Condition::Busy { .. }), _) => (DeviceState::Busy, None),
            (Some(Condition::Probing), _) => (DeviceState::Probing, None),
            (Some(Condition::Paused { reason }), _) => (DeviceState::Paused, Some(reason)),
            (Some(Condition::Unproven { reason, .. }), _) => (DeviceState::Unproven, Some(reason)),
        }
    }

    /// Whether it takes work now or soon, and so is worth waiting for.
    pub fn is_usable(&self) -> bool {
        matches!(self.state().0, DeviceState::Idle | DeviceState::Busy | DeviceState::Probing)
    }

    /// A device with no runtime of its own needs a build to bring one.
    pub fn would_try(&self, build: Option<&Tree>) -> bool {
        match &self.condition {
            Some(Condition::Unproven { rejected_builds, .. }) => {
                build.is_some_and(|build| !rejected_builds.contains(&build.digest()))
            }
            _ => true,
        }
    }

    /// Whether it could come to run this build with nobody there to mend it.
    pub fn may_recover(&self, build: Option<&Tree>) -> bool {
        match self.state().0 {
            DeviceState::Offline => false,
            DeviceState::Quarantined => self.strikes < 2 && self.suspended.is_none(),
            DeviceState::Unproven => self.would_try(build),
            _ => true,
        }
    }

    pub fn summary(&self, name: &DeviceName) -> DeviceSummary {
        let Profile { pool, memory_bytes, labels, volunteer, .. } = self.profile.clone();
        let (state, reason) = self.state();
        DeviceSummary {
            agent: name.agent.clone(),
            id: name.id.clone(),
            arch: pool.arch,
            compute_units: pool.compute_units,
            memory_bytes,
            os: pool.os,
            labels,
            volunteer,
            state,
            reason: match (reason.filter(|_| state != DeviceState::Drained), &self.drain_reason) {
                (Some(reason), Some(drained)) => Some(format!("{reason}; drained: {drained}")),
                (None, Some(drained)) => Some(format!("drained: {drained}")),
                (_, None) => reason.map(str::to_owned),
            },
            drained: self.drained,
            versions: self.versions.clone(),
            agent_version: self.agent_version.clone(),
            is_behind: false,
        }
    }

    pub fn set_profile(&mut self, profile: Profile, agent_version: Option<AgentVersion>) {
        (self.profile, self.agent_version) = (profile, agent_version);
    }

    /// An agent that has just started has read none yet.
    pub fn note_versions(&mut self, versions: &Versions) {
        if !versions.is_empty() {
            self.versions.clone_from(versions);
        }
    }

    pub fn set_condition(&mut self, condition: Option<Condition>, now: Time) {
        if self.condition != condition {
            self.condition = condition;
            self.since = now;
        }
    }

    pub fn set_overtakes(&mut self, overtakes: u32) {
        self.overtakes = overtakes;
    }

    pub fn put_in_quarantine(&mut self, reason: &str, first_wait: Duration, now: Time) {
        if self.quarantine.is_none() && now.since(self.struck) > FORGIVEN_AFTER {
            self.strikes = 0;
        }
        let until = now + first_wait.saturating_mul(1 << self.strikes.min(MAX_DOUBLINGS));
        self.quarantine = Some(Quarantine { reason: reason.to_owned(), until });
        self.strikes += 1;
        self.struck = now;
    }

    pub fn end_quarantine(&mut self) {
        self.quarantine = None;
    }

    pub fn suspend(&mut self, reason: String) {
        self.suspended = Some(reason);
    }

    pub fn drain(&mut self, reason: Option<String>) {
        self.drained = true;
        self.drain_reason = reason.or(self.drain_reason.take());
    }

    /// A quarantined device must still pass its probe, but need not wait for it.
    pub fn resume(&mut self, now: Time) {
        (self.drained, self.drain_reason) = (false, None);
        self.suspended = None;
        if let Some(quarantine) = &mut self.quarantine {
            quarantine.until = quarantine.until.min(now);
        }
    }
}
