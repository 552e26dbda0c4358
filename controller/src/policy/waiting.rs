//! Says why no device is taking a task's work, and whether one ever will.

use bytesize::ByteSize;
use gfxfarm_jobs::target::Target;
use gfxfarm_jobs::text::list;
use gfxfarm_jobs::wire::DeviceState;

use super::dispatch::Dispatcher;
use super::event::Purpose;
use super::fleet::Device;
use super::judge::Rerun;

const DEVICES_NAMED: usize = 3;

pub struct Stall {
    pub reason: String,
    /// Waiting cannot help.
    pub hopeless: bool,
}

impl Dispatcher<'_> {
    /// `None` while work is running, or some usable device could take it once it is free.
    /// In a closed fleet no device will join, and nobody is there to mend one.
    pub fn stall(&self, closed_fleet: bool) -> Option<Stall> {
        let task = &self.run.tasks[self.task];
        if task.live_shards > 0 {
            return None;
        }
        let demands = task.demands();
        if demands.iter().any(|demand| self.candidates(demand.rerun).next().is_some()) {
            return None;
        }
        let is_allowed = |name: &_, device: &Device| {
            demands.iter().any(|it| self.allows(it.rerun, name, &device.profile))
        };
        let allowed = self.fleet.devices().filter(|(name, device)| is_allowed(name, device));
        let (worn_out, others): (Vec<_>, Vec<_>) =
            allowed.partition(|(_, device)| self.run.ledger.has_worn_out(&device.profile.pool));
        if let Some((_, device)) = worn_out.first().filter(|_| others.is_empty()) {
            let reason = format!(
                "the run has broken two devices of {} and gets no more there",
                device.profile.pool
            );
            return Some(Stall { reason, hopeless: true });
        }

        let may_recover = |device: &Device| match device.state().0 {
            DeviceState::Offline => false,
            DeviceState::Quarantined => device.strikes < 2 && device.suspended.is_none(),
            DeviceState::Unproven => {
                device.would_try(self.run.plan.target_of(self.task).build.as_ref())
            }
            _ => true,
        };
        // Nobody waits for an auditor who is not even online.
        let are_audits = demands.iter().all(|demand| demand.purpose == Purpose::Audit);
        let hopeless =
            (closed_fleet || are_audits) && !others.iter().any(|(_, device)| may_recover(device));
        let online = others.iter().filter(|(_, device)| device.condition.is_some());
        let states = online.map(|(name, device)| match device.state() {
            (state, Some(reason)) => format!("{name} is {state} ({reason})"),
            (state, None) => format!("{name} is {state}"),
        });
        let states = list(states.chain(self.excluded()).take(DEVICES_NAMED));
        let wanted = self.wanted(demands.first()?.rerun);
        let reason = match states.as_str() {
            "" => format!("no {wanted} online"),
            _ => format!("no usable {wanted}: {states}"),
        };
        Some(Stall { reason, hopeless })
    }

    /// Names the devices that only their agent's age, or the lack of a signature, keeps from the work.
    fn excluded(&self) -> impl Iterator<Item = String> {
        let plan = &self.run.plan;
        let groups = self.fleet.usable().filter(|(profile, _)| plan.fits(self.task, profile));
        groups.filter_map(|(profile, devices)| {
            let name = devices.first()?;
            if let Some(ability) = plan.missing_ability(self.task, profile) {
                return Some(format!("{name} needs a newer agent, since its own cannot {ability}"));
            }
            let key = profile.publisher.as_ref()?;
            let what = plan.unsigned(self.task, key)?;
            Some(format!("{name} runs only signed work, and the {what} is not signed by {key}"))
        })
    }

    /// `gfx1250 device`, with whatever else rules devices out.
    fn wanted(&self, rerun: &Rerun) -> String {
        let plan = &self.run.plan.tasks[self.task];
        let target = &self.run.plan.target_of(self.task).devices;
        let mut wanted = match rerun.pool.as_ref().or(plan.pool.as_ref()) {
            Some(pool) => format!("{pool} device"),
            None if *target == Target::default() => "device".to_owned(),
            None => format!("{target} device"),
        };
        for limits in [target].into_iter().chain(plan.narrowed.first()) {
            if !limits.labels.is_empty() {
                wanted += &format!(" labelled {}", list(&limits.labels));
            }
            if limits.min_memory_bytes > 0 {
                wanted += &format!(" with {}", ByteSize(limits.min_memory_bytes));
            }
        }
        if let Some(owner) = &rerun.auditing {
            wanted += &format!(" independent of {owner}");
        }
        if rerun.has_hung || plan.drill {
            wanted += " that drives no display";
        }
        if rerun.above_gib > 0 {
            wanted += &format!(" with more than {} GiB", rerun.above_gib);
        }
        if !rerun.confined_to.is_empty() {
            wanted += &format!(
                " among those that the case has already hung ({})",
                list(&rerun.confined_to)
            );
        }
        wanted
    }
}
