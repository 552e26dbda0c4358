//! The agents and their devices: what each last said of itself, and what the farm has decided.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gfxfarm_jobs::ability::Ability;
use gfxfarm_jobs::blob::Tree;
use gfxfarm_jobs::id::{AgentName, DeviceName};
use gfxfarm_jobs::signing::PublicKey;
use gfxfarm_jobs::target::{Pool, Target};
use gfxfarm_jobs::wire::{Condition, DeviceState, DeviceSummary, Poll};
use serde::{Deserialize, Serialize};

use super::{Refused, Time};

/// A device that has been well for this long starts again at the shortest quarantine.
const FORGIVEN_AFTER: Duration = Duration::from_secs(24 * 3600);
const MAX_DOUBLINGS: u32 = 8;

#[derive(Default)]
pub struct Fleet {
    hosts: BTreeMap<AgentName, Host>,
    /// Grouped, so that a question about ten thousand devices takes a few steps.
    usable: BTreeMap<Profile, BTreeSet<DeviceName>>,
    changed: BTreeSet<AgentName>,
}

/// Whose token an agent holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub token: String,
    /// `None` is the operator's own lab.
    pub volunteer: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Host {
    pub caller: Caller,
    identity: u64,
    instance: u64,
    turn: u64,
    pub heard: Time,
    pub online: bool,
    /// How many of a volunteer's results an independent machine has repeated.
    pub agreements: u64,
    pub devices: BTreeMap<String, Device>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Device {
    pub profile: Profile,
    /// `None` while the agent is away or no longer sees the device.
    pub condition: Option<Condition>,
    /// When the condition last changed.
    pub since: Time,
    pub drained: bool,
    /// Why its results are not believed. Only an operator can end this.
    pub suspended: Option<String>,
    pub quarantine: Option<Quarantine>,
    /// Quarantines in a row, and when the last began.
    pub strikes: u32,
    struck: Time,
    /// Leases in a row that went to a run for its priority alone.
    pub overtakes: u32,
}

/// All that decides which work a device may take.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Profile {
    pub pool: Pool,
    pub memory_bytes: u64,
    pub labels: Vec<String>,
    pub drives_display: bool,
    pub volunteer: Option<String>,
    /// Its agent runs only what this key has signed.
    pub publisher: Option<PublicKey>,
    #[serde(default)]
    pub abilities: BTreeSet<Ability>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Quarantine {
    pub reason: String,
    /// When it may be probed again, which is also that probe's ticket.
    pub until: Time,
}

#[derive(Clone, Copy, Debug, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeviceAction {
    Drain,
    Resume,
    /// For a retired device, which would otherwise stay a target for ever.
    Forget,
}

impl Profile {
    pub fn is_in(&self, target: &Target) -> bool {
        target.admits(&self.pool, self.memory_bytes, &self.labels)
    }
}

impl Device {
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
            _ if self.drained => (DeviceState::Drained, Some("drained by an operator")),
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

    pub fn put_in_quarantine(&mut self, reason: &str, first_wait: Duration, now: Time) {
        if self.quarantine.is_none() && now.since(self.struck) > FORGIVEN_AFTER {
            self.strikes = 0;
        }
        let until = now + first_wait.saturating_mul(1 << self.strikes.min(MAX_DOUBLINGS));
        self.quarantine = Some(Quarantine { reason: reason.to_owned(), until });
        (self.strikes, self.struck) = (self.strikes + 1, now);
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
            reason: reason.map(str::to_owned),
        }
    }

    fn set_condition(&mut self, condition: Option<Condition>, now: Time) {
        if self.condition != condition {
            (self.condition, self.since) = (condition, now);
        }
    }
}

impl Host {
    pub fn go_offline(&mut self, now: Time) {
        self.online = false;
        self.devices.values_mut().for_each(|device| device.set_condition(None, now));
    }

    fn take_in(&mut self, caller: &Caller, poll: &Poll, now: Time) {
        self.caller = caller.clone();
        (self.identity, self.instance, self.turn) = (poll.identity, poll.instance, poll.turn);
        (self.heard, self.online) = (now, true);
        for (id, device) in &mut self.devices {
            if !poll.devices.iter().any(|status| status.info.id == *id) {
                device.set_condition(None, now);
            }
        }
        let suspended = self.devices.values().find_map(|device| device.suspended.clone());
        for status in &poll.devices {
            let profile = Profile {
                pool: Pool::of(&status.info, poll.os),
                memory_bytes: status.info.memory_bytes,
                labels: poll.labels.clone(),
                drives_display: status.drives_display,
                volunteer: caller.volunteer.clone(),
                publisher: poll.publisher.clone(),
                abilities: poll.abilities.clone(),
            };
            let device = self.devices.entry(status.info.id.clone()).or_insert_with(|| Device {
                profile: profile.clone(),
                condition: None,
                since: now,
                drained: false,
                suspended: suspended.clone(),
                quarantine: None,
                strikes: 0,
                struck: now,
                overtakes: 0,
            });
            device.profile = profile;
            device.set_condition(Some(status.condition.clone()), now);
        }
    }
}

impl Fleet {
    pub fn host(&self, name: &AgentName) -> Option<&Host> {
        self.hosts.get(name)
    }

    pub fn hosts(&self) -> impl Iterator<Item = (&AgentName, &Host)> {
        self.hosts.iter()
    }

    pub fn device(&self, name: &DeviceName) -> Option<&Device> {
        self.hosts.get(&name.agent)?.devices.get(&name.id)
    }

    pub fn devices(&self) -> impl Iterator<Item = (DeviceName, &Device)> {
        self.hosts.iter().flat_map(|(agent, host)| named_devices(agent, host))
    }

    pub fn usable(&self) -> impl Iterator<Item = (&Profile, &BTreeSet<DeviceName>)> {
        self.usable.iter()
    }

    /// Records a poll. Returns false for one that a later poll has overtaken.
    pub fn check_in(&mut self, caller: &Caller, poll: &Poll, now: Time) -> Result<bool, Refused> {
        let mut host = match self.hosts.get(&poll.agent) {
            None => Host {
                caller: caller.clone(),
                identity: poll.identity,
                instance: poll.instance,
                turn: poll.turn,
                heard: now,
                online: true,
                agreements: 0,
                devices: BTreeMap::new(),
            },
            Some(host)
                if host.caller.volunteer != caller.volunteer
                    || (host.online && host.identity != poll.identity) =>
            {
                let name = &poll.agent;
                return Err(Refused::Conflict(format!(
                    "another agent is called {name}; choose another --name"
                )));
            }
            Some(host) if host.instance == poll.instance && host.turn > poll.turn => {
                return Ok(false);
            }
            Some(host) => host.clone(),
        };
        host.take_in(caller, poll, now);
        self.changed.insert(poll.agent.clone());
        self.restore(poll.agent.clone(), host);
        Ok(true)
    }

    pub fn edit<T>(&mut self, name: &AgentName, edit: impl FnOnce(&mut Host) -> T) -> Option<T> {
        let mut host = self.take_out(name)?;
        let result = edit(&mut host);
        self.changed.insert(name.clone());
        self.restore(name.clone(), host);
        Some(result)
    }

    pub fn edit_device<T>(
        &mut self,
        name: &DeviceName,
        edit: impl FnOnce(&mut Device) -> T,
    ) -> Option<T> {
        self.edit(&name.agent, |host| host.devices.get_mut(&name.id).map(edit))?
    }

    /// Takes in a host as it was stored.
    pub fn restore(&mut self, name: AgentName, host: Host) {
        self.take_out(&name);
        for (name, device) in named_devices(&name, &host).filter(|(_, device)| device.is_usable()) {
            self.usable.entry(device.profile.clone()).or_default().insert(name);
        }
        self.hosts.insert(name, host);
    }

    pub fn take_changed(&mut self) -> Vec<(AgentName, Host)> {
        let names = std::mem::take(&mut self.changed).into_iter();
        names.filter_map(|name| Some((name.clone(), self.hosts.get(&name)?.clone()))).collect()
    }

    fn take_out(&mut self, name: &AgentName) -> Option<Host> {
        let host = self.hosts.remove(name)?;
        for (name, device) in named_devices(name, &host) {
            if self
                .usable
                .get_mut(&device.profile)
                .is_some_and(|group| group.remove(&name) && group.is_empty())
            {
                self.usable.remove(&device.profile);
            }
        }
        Some(host)
    }
}

pub fn named_devices<'a>(
    agent: &'a AgentName,
    host: &'a Host,
) -> impl Iterator<Item = (DeviceName, &'a Device)> {
    host.devices
        .iter()
        .map(|(id, device)| (DeviceName { agent: agent.clone(), id: id.clone() }, device))
}
