//! The agents and their devices, and what has changed in them since they were last stored.

mod device;
mod host;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::time::Duration;

use gfxfarm_jobs::id::{AgentName, DeviceName};
use gfxfarm_jobs::wire::{DeviceSummary, Poll};
use serde::Deserialize;

pub use self::device::Device;
pub use self::host::Host;
use crate::policy::model::{Caller, Profile, Refused, Time};

#[derive(Default)]
pub struct Fleet {
    hosts: BTreeMap<AgentName, Host>,
    /// So that a question about ten thousand devices takes a few steps.
    groups: BTreeMap<Profile, Group>,
    changed: BTreeSet<AgentName>,
    quarantined: Vec<(DeviceName, String)>,
    recovered: Vec<DeviceName>,
    presence: Vec<(AgentName, bool)>,
}

/// The devices with one profile.
#[derive(Default)]
struct Group {
    all: BTreeSet<DeviceName>,
    usable: BTreeSet<DeviceName>,
}

#[derive(Default)]
pub struct FleetChanges {
    pub hosts: Vec<(AgentName, Host)>,
    pub removed: Vec<AgentName>,
    /// The devices that were in service until now, each with the reason.
    pub quarantined: Vec<(DeviceName, String)>,
    /// The devices whose quarantine a probe has ended.
    pub recovered: Vec<DeviceName>,
    /// The agents that have come or gone, each with whether it is online.
    pub presence: Vec<(AgentName, bool)>,
}

#[derive(Clone, Copy, Debug, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeviceAction {
    Drain,
    Resume,
    /// For a retired device, which would otherwise stay a target for ever.
    Forget,
}

impl Fleet {
    pub fn host(&self, name: &AgentName) -> Option<&Host> {
        self.hosts.get(name)
    }

    pub fn hosts(&self) -> impl Iterator<Item = (&AgentName, &Host)> {
        self.hosts.iter()
    }

    pub fn device(&self, name: &DeviceName) -> Option<&Device> {
        self.hosts.get(&name.agent)?.device(&name.id)
    }

    pub fn devices(&self) -> impl Iterator<Item = (DeviceName, &Device)> {
        self.hosts.iter().flat_map(|(agent, host)| host.named_devices(agent))
    }

    pub fn summaries(&self) -> Vec<DeviceSummary> {
        self.devices().map(|(name, device)| device.summary(&name)).collect()
    }

    /// Every device, usable or not.
    pub fn by_profile(&self) -> impl Iterator<Item = (&Profile, &BTreeSet<DeviceName>)> {
        self.groups.iter().map(|(profile, group)| (profile, &group.all))
    }

    pub fn usable(&self) -> impl Iterator<Item = (&Profile, &BTreeSet<DeviceName>)> {
        let groups = self.groups.iter().filter(|(_, group)| !group.usable.is_empty());
        groups.map(|(profile, group)| (profile, &group.usable))
    }

    pub fn is_online(&self, agent: &AgentName) -> bool {
        self.host(agent).is_some_and(Host::is_online)
    }

    /// Whether the caller is the agent of this name.
    pub fn is_agent(&self, caller: &Caller, agent: &AgentName) -> bool {
        self.host(agent).is_some_and(|host| host.caller() == caller)
    }

    /// Records a poll. Returns false for one that a later poll has overtaken.
    pub fn check_in(&mut self, caller: &Caller, poll: &Poll, now: Time) -> Result<bool, Refused> {
        let name = &poll.agent;
        match self.hosts.get(name) {
            None => {
                self.presence.push((name.clone(), true));
                self.insert(name.clone(), Host::new(caller, poll, now));
            }
            Some(host) if host.is_impersonated_by(caller, poll) => {
                let why = format!("another agent is called {name}; choose another --name");
                return Err(Refused::Conflict(why));
            }
            Some(host) if host.has_newer_poll_than(poll) => return Ok(false),
            Some(_) => {}
        }
        self.edit(name, |host| host.record_poll(caller, poll, now));
        Ok(true)
    }

    /// A host that is left offline with no device is removed.
    pub fn edit(&mut self, name: &AgentName, edit: impl FnOnce(&mut Host)) {
        let Some(mut host) = self.remove(name) else { return };
        let was_online = host.is_online();
        edit(&mut host);
        if host.is_online() != was_online {
            self.presence.push((name.clone(), host.is_online()));
        }
        self.changed.insert(name.clone());
        if host.is_online() || host.devices().next().is_some() {
            self.insert(name.clone(), host);
        }
    }

    pub fn edit_device(&mut self, name: &DeviceName, edit: impl FnOnce(&mut Device)) {
        self.edit(&name.agent, |host| {
            if let Some(device) = host.device_mut(&name.id) {
                edit(device);
            }
        });
    }

    pub fn quarantine(&mut self, name: &DeviceName, reason: &str, first_wait: Duration, now: Time) {
        if self.device(name).is_some_and(|device| device.quarantined_until().is_none()) {
            self.quarantined.push((name.clone(), reason.to_owned()));
        }
        self.edit_device(name, |device| device.put_in_quarantine(reason, first_wait, now));
    }

    pub fn end_quarantine(&mut self, name: &DeviceName) {
        self.recovered.push(name.clone());
        self.edit_device(name, Device::end_quarantine);
    }

    pub fn act_on(
        &mut self,
        name: &DeviceName,
        action: DeviceAction,
        reason: Option<String>,
        now: Time,
    ) -> Result<DeviceSummary, Refused> {
        let unknown = || Refused::Unknown(format!("there is no device {name}"));
        let device = self.device(name).ok_or_else(unknown)?;
        let before = device.summary(name);
        match action {
            DeviceAction::Drain => self.edit_device(name, |device| device.drain(reason)),
            DeviceAction::Resume => self.edit_device(name, |device| device.resume(now)),
            DeviceAction::Forget if device.condition().is_some() => {
                return Err(Refused::Conflict(format!("{name} is online; stop its agent first")));
            }
            DeviceAction::Forget => self.edit(&name.agent, |host| host.forget_device(&name.id)),
        }
        Ok(self.device(name).map_or(before, |device| device.summary(name)))
    }

    /// Takes offline the agents that hold a revoked token, and gives their names. A lab's devices
    /// stay listed, so that changing its token loses no target.
    pub fn dismiss_holders_of(&mut self, token: &str, now: Time) -> BTreeSet<AgentName> {
        let holders = self.hosts().filter(|(_, host)| host.caller().token == token);
        let agents = BTreeSet::from_iter(holders.map(|(name, _)| name.clone()));
        for agent in &agents {
            self.edit(agent, |host| host.go_offline(now));
            if self.host(agent).is_some_and(|host| host.caller().volunteer.is_some()) {
                self.remove(agent);
            }
        }
        agents
    }

    /// Removes the hosts that have been away since `cutoff`. A suspended one stays, since that is
    /// for an operator to end. So does a lab's last device of its kind, or runs would stop missing
    /// its target.
    pub fn remove_absent(&mut self, cutoff: Time) {
        let absent = self.hosts().filter(|(_, host)| !host.is_online() && host.heard() < cutoff);
        let mut absent = Vec::from_iter(absent.map(|(name, host)| (host.heard(), name.clone())));
        absent.sort();
        for (_, name) in absent {
            let is_needed = |device: &Device| {
                device.suspension().is_some() || self.is_last_in_lab(&name, device.profile())
            };
            if !self.hosts[&name].devices().any(is_needed) {
                self.remove(&name);
                self.changed.insert(name);
            }
        }
    }

    fn is_last_in_lab(&self, agent: &AgentName, profile: &Profile) -> bool {
        let is_alike = |other: &Profile| {
            other.volunteer.is_none()
                && other.pool == profile.pool
                && other.labels == profile.labels
        };
        let mut peers = self.by_profile().filter(|(it, _)| is_alike(it)).flat_map(|(_, all)| all);
        profile.volunteer.is_none() && peers.all(|peer| peer.agent == *agent)
    }

    /// Takes in a host as it was stored.
    pub fn restore(&mut self, name: AgentName, host: Host) {
        self.remove(&name);
        self.insert(name, host);
    }

    /// Drops the hosts that are no longer stored.
    pub fn keep_only(&mut self, stored: &BTreeSet<AgentName>) {
        for name in Vec::from_iter(self.hosts.keys().filter(|it| !stored.contains(it)).cloned()) {
            self.remove(&name);
        }
    }

    pub fn take_changes(&mut self) -> FleetChanges {
        let mut changes = FleetChanges {
            quarantined: take(&mut self.quarantined),
            recovered: take(&mut self.recovered),
            presence: take(&mut self.presence),
            ..FleetChanges::default()
        };
        for name in take(&mut self.changed) {
            match self.hosts.get(&name) {
                Some(host) => changes.hosts.push((name, host.clone())),
                None => changes.removed.push(name),
            }
        }
        changes
    }

    fn insert(&mut self, name: AgentName, host: Host) {
        for (name, device) in host.named_devices(&name) {
            let group = self.groups.entry(device.profile().clone()).or_default();
            if device.is_usable() {
                group.usable.insert(name.clone());
            }
            group.all.insert(name);
        }
        self.hosts.insert(name, host);
    }

    fn remove(&mut self, name: &AgentName) -> Option<Host> {
        let host = self.hosts.remove(name)?;
        for (name, device) in host.named_devices(name) {
            let Some(group) = self.groups.get_mut(device.profile()) else { continue };
            group.all.remove(&name);
            group.usable.remove(&name);
            if group.all.is_empty() {
                self.groups.remove(device.profile());
            }
        }
        Some(host)
    }
}
