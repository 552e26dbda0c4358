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
    was_outlier: bool,
    host_could_not_start: bool,
    failed_on_host: bool,
    failed_on_device: bool,
    would_prove_nothing: bool,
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
            && (rerun.auditing.is_none() || rerun.auditing != profile.volunteer)
            && !(rerun.has_hung && profile.drives_display)
    }

    /// The usable devices that may take the work, busy or not.
    pub fn candidates(&self, rerun: &Rerun) -> impl Iterator<Item = &DeviceName> {
        self.groups(rerun).flatten().filter(|device| self.allows_name(rerun, device))
    }

    pub fn groups(&self, rerun: &Rerun) -> impl Iterator<Item = &BTreeSet<DeviceName>> {
        let is_open = |profile: &Profile| {
            self.allows_kind(rerun, profile) && !self.run.devices().is_closed(&profile.pool)
        };
        self.fleet.usable().filter(move |(profile, _)| is_open(profile)).map(|(_, devices)| devices)
    }

    pub fn suits(&self, rerun: &Rerun, device: &DeviceName, profile: &Profile) -> bool {
        let own = self.drawbacks(rerun, device);
        self.allows(rerun, device, profile)
            && !self.run.devices().is_closed(&profile.pool)
            && (own == Drawbacks::default()
                || self.candidates(rerun).all(|other| self.drawbacks(rerun, other) >= own))
    }

    pub fn drawbacks(&self, rerun: &Rerun, device: &DeviceName) -> Drawbacks {
        let would_list = self.run.task(self.task).listing().is_none();
        let lister = would_list.then(|| self.fleet.device(device)).flatten().map(|it| it.profile());
        Drawbacks {
            would_list_as_volunteer: lister.is_some_and(|it| it.volunteer.is_some()),
            would_list_out_of_date: lister.is_some_and(|it| it.abilities.is_empty()),
            was_outlier: self.run.devices().is_outlier(device),
            host_could_not_start: self.run.task(self.task).avoids(&device.agent, self.now),
            failed_on_host: rerun.failed_on.iter().any(|failed| failed.agent == device.agent),
            failed_on_device: rerun.failed_on.contains(device),
            would_prove_nothing: self.would_prove_nothing(rerun, device),
            has_only_failed: !rerun.failed_on.is_empty()
                && self.run.devices().has_only_failed(device),
        }
    }

    /// Once faults move in a pool, another one counts only on a device that has just passed cases.
    /// A hang gets only two devices, so it cannot wait to see whether any will move.
    pub fn would_prove_nothing(&self, rerun: &Rerun, device: &DeviceName) -> bool {
        let devices = self.run.devices();
        let may_matter = |pool| rerun.has_hung || devices.health(pool).moved > 0;
        rerun.pool.as_ref().is_some_and(may_matter) && !devices.is_steady(device)
    }
}
