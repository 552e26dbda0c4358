//! Which devices may take a task's work, and which of those are best for it.

use std::collections::BTreeSet;

use gfxfarm_jobs::id::DeviceName;

use crate::policy::blame::Rerun;
use crate::policy::fleet::Fleet;
use crate::policy::model::{Profile, TaskIndex, Time};
use crate::policy::run::Run;

/// One task and the fleet, at one moment.
#[derive(Clone, Copy)]
pub struct Placement<'a> {
    pub run: &'a Run,
    pub task: TaskIndex,
    pub fleet: &'a Fleet,
    pub now: Time,
}

/// What speaks against a device for some work, the weightiest first. A device gets work only if no
/// other that could take it has less against it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Drawbacks {
    is_proven_bad: bool,
    host_could_not_start: bool,
    lists_other_cases: bool,
    /// Only the lab can show that another device is bad.
    would_experiment_as_volunteer: bool,
    failed_on_host: bool,
    failed_on_device: bool,
    /// Two hosts that pass nothing must not fail a case between them.
    has_only_failed: bool,
    /// No audit would find the cases that a listing leaves out.
    would_list_as_volunteer: bool,
    /// The first release misreads some case lists.
    would_list_out_of_date: bool,
}

impl Placement<'_> {
    /// Whether the rules let this device run the work at all.
    pub fn allows(&self, rerun: &Rerun, device: &DeviceName, profile: &Profile) -> bool {
        self.allows_kind(rerun, profile) && self.allows_name(rerun, device)
    }

    fn allows_name(&self, rerun: &Rerun, device: &DeviceName) -> bool {
        self.run.plan().lets_run(self.task, device)
            && (rerun.confined_to.is_empty() || rerun.confined_to.contains(device))
    }

    pub fn allows_kind(&self, rerun: &Rerun, profile: &Profile) -> bool {
        self.run.plan().admits(self.task, profile)
            && rerun.pool.as_ref().is_none_or(|pool| *pool == profile.pool)
            && profile.pool.memory_gib > rerun.above_gib
            && !(rerun.lab_only && profile.volunteer.is_some())
            && (rerun.auditing.is_none() || rerun.auditing != profile.volunteer)
            && !(rerun.has_hung && profile.drives_display)
            && !(self.run.task(self.task).would_repeat_a_hang() && profile.is_spared_hangs())
    }

    /// The usable devices that may take the work, busy or not.
    pub fn candidates(&self, rerun: &Rerun) -> impl Iterator<Item = &DeviceName> {
        self.groups(rerun).flatten().filter(|device| self.allows_name(rerun, device))
    }

    pub fn groups(&self, rerun: &Rerun) -> impl Iterator<Item = &BTreeSet<DeviceName>> {
        let is_open = |profile: &Profile| {
            self.allows_kind(rerun, profile) && !self.run.devices().is_closed(profile)
        };
        self.fleet.usable().filter(move |(profile, _)| is_open(profile)).map(|(_, devices)| devices)
    }

    pub fn suits(&self, rerun: &Rerun, device: &DeviceName, profile: &Profile) -> bool {
        let own = self.drawbacks(rerun, device);
        self.allows(rerun, device, profile)
            && !self.run.devices().is_closed(profile)
            && (own == Drawbacks::default()
                || self.candidates(rerun).all(|other| self.drawbacks(rerun, other) >= own))
    }

    pub fn drawbacks(&self, rerun: &Rerun, device: &DeviceName) -> Drawbacks {
        let task = self.run.task(self.task);
        let profile = |matters: bool| Some(matters.then(|| self.fleet.device(device))??.profile());
        let lister = profile(task.listing().is_none());
        let experimenter = profile(rerun.is_experiment);
        Drawbacks {
            would_list_as_volunteer: lister.is_some_and(|it| it.volunteer.is_some()),
            would_list_out_of_date: lister.is_some_and(|it| it.abilities.is_empty()),
            would_experiment_as_volunteer: experimenter.is_some_and(|it| it.volunteer.is_some()),
            is_proven_bad: self.run.devices().is_proven_bad(device),
            host_could_not_start: task.avoids(&device.agent, self.now),
            lists_other_cases: task.listers().lists_others(&device.agent),
            failed_on_host: rerun.failed_on.iter().any(|failed| failed.agent == device.agent),
            failed_on_device: rerun.failed_on.contains(device),
            has_only_failed: !rerun.failed_on.is_empty()
                && self.run.devices().has_only_failed(device),
        }
    }
}
