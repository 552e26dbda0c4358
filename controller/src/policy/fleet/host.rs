//! One agent and its devices.

use std::collections::BTreeMap;

use gfxfarm_jobs::id::{AgentName, DeviceName};
use gfxfarm_jobs::target::Pool;
use gfxfarm_jobs::wire::Poll;
use serde::{Deserialize, Serialize};

use super::device::Device;
use crate::policy::model::{Caller, Profile, Time};

/// Stored as JSON, so a field may be added, with a default, but never renamed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Host {
    caller: Caller,
    identity: u64,
    instance: u64,
    turn: u64,
    heard: Time,
    online: bool,
    /// How many of a volunteer's results an independent machine has repeated.
    agreements: u64,
    devices: BTreeMap<String, Device>,
}

impl Host {
    pub fn new(caller: &Caller, poll: &Poll, now: Time) -> Host {
        Host {
            caller: caller.clone(),
            identity: poll.identity,
            instance: poll.instance,
            turn: poll.turn,
            heard: now,
            online: true,
            agreements: 0,
            devices: BTreeMap::new(),
        }
    }

    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    pub fn heard(&self) -> Time {
        self.heard
    }

    pub fn is_online(&self) -> bool {
        self.online
    }

    pub fn agreements(&self) -> u64 {
        self.agreements
    }

    pub fn device(&self, id: &str) -> Option<&Device> {
        self.devices.get(id)
    }

    pub fn device_mut(&mut self, id: &str) -> Option<&mut Device> {
        self.devices.get_mut(id)
    }

    pub fn devices(&self) -> impl Iterator<Item = &Device> {
        self.devices.values()
    }

    /// `agent` is this host's name.
    pub fn named_devices(&self, agent: &AgentName) -> impl Iterator<Item = (DeviceName, &Device)> {
        let name = |id: &String| DeviceName { agent: agent.clone(), id: id.clone() };
        self.devices.iter().map(move |(id, device)| (name(id), device))
    }

    /// Whether the poll comes from some other agent that has taken this one's name.
    pub fn is_impersonated_by(&self, caller: &Caller, poll: &Poll) -> bool {
        self.caller.volunteer != caller.volunteer || (self.online && self.identity != poll.identity)
    }

    pub fn has_newer_poll_than(&self, poll: &Poll) -> bool {
        self.instance == poll.instance && self.turn > poll.turn
    }

    pub fn record_poll(&mut self, caller: &Caller, poll: &Poll, now: Time) {
        let earlier = std::mem::replace(self, Host::new(caller, poll, now));
        self.agreements = earlier.agreements;
        self.devices = earlier.devices;
        for (id, device) in &mut self.devices {
            if !poll.devices.iter().any(|status| status.info.id == *id) {
                device.set_condition(None, now);
            }
        }
        // Adding a card must not be a way out of a suspension.
        let suspension = self.devices().find_map(Device::suspension).map(String::from);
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
            let device = self.devices.entry(status.info.id.clone()).or_insert_with(|| {
                let mut added = Device::new(profile.clone(), now);
                if let Some(reason) = &suspension {
                    added.suspend(reason.clone());
                }
                added
            });
            device.set_profile(profile, poll.version.clone());
            device.note_versions(&status.versions);
            device.set_condition(Some(status.condition.clone()), now);
        }
    }

    pub fn go_offline(&mut self, now: Time) {
        self.online = false;
        self.devices.values_mut().for_each(|device| device.set_condition(None, now));
    }

    pub fn forget_device(&mut self, id: &str) {
        self.devices.remove(id);
    }

    pub fn add_agreements(&mut self, agreements: u64) {
        self.agreements += agreements;
    }

    pub fn suspend(&mut self, reason: &str) {
        self.agreements = 0;
        self.devices.values_mut().for_each(|device| device.suspend(format!("suspended: {reason}")));
    }
}
