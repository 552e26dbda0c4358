//! What each device is told to do: take a lease, stop one, or run its probe.

use std::collections::BTreeMap;
use std::time::Duration;

use gfxfarm_jobs::id::{AgentName, DeviceName, LeaseId};
use gfxfarm_jobs::wire::{Condition, DeviceState, Lease, Order, Orders};

use super::open_runs::OpenRuns;
use crate::policy::dispatch::{Placement, Queue, QueuedRun, lease_of, offer};
use crate::policy::fleet::Fleet;
use crate::policy::journal::Event;
use crate::policy::model::Time;
use crate::policy::run::Run;

/// The least time between repeats of an order, or an agent that ignores one would be sent it as
/// fast as it can poll.
const RESEND_AFTER: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Dispatcher {
    /// When each device last had an order repeated.
    repeated: BTreeMap<DeviceName, Time>,
}

enum Decision {
    Send(Order),
    /// Unless it was sent a moment ago.
    Repeat(Order),
    Lease,
}

impl Dispatcher {
    /// Leases work to those of these agents' devices that are free, and gives each agent's orders.
    pub fn orders<'a>(
        &mut self,
        fleet: &mut Fleet,
        runs: &mut OpenRuns,
        agents: impl IntoIterator<Item = &'a AgentName>,
        now: Time,
    ) -> Vec<(AgentName, Orders)> {
        self.repeated.retain(|_, &mut sent| now.since(sent) < RESEND_AFTER);
        let (mut queue, mut all) = (None, Vec::new());
        for agent in agents {
            let Some(host) = fleet.host(agent) else { continue };
            let mut orders = Vec::new();
            for name in Vec::from_iter(host.named_devices(agent).map(|(name, _)| name)) {
                match decide(fleet, runs, &name, now) {
                    Some(Decision::Send(order)) => orders.push((name.id, order)),
                    Some(Decision::Repeat(order)) if !self.repeated.contains_key(&name) => {
                        self.repeated.insert(name.clone(), now);
                        orders.push((name.id, order));
                    }
                    Some(Decision::Lease) => {
                        let queued = || Queue::new(runs.read_each(QueuedRun::of).collect());
                        let queue = queue.get_or_insert_with(queued);
                        if let Some(lease) = lease_to(&name, queue, fleet, runs, now) {
                            self.repeated.remove(&name);
                            orders.push((name.id, Order::Work(Box::new(lease))));
                        }
                    }
                    Some(Decision::Repeat(_)) | None => {}
                }
            }
            if !orders.is_empty() {
                all.push((agent.clone(), Orders { orders }));
            }
        }
        all
    }
}

fn decide(fleet: &Fleet, runs: &OpenRuns, name: &DeviceName, now: Time) -> Option<Decision> {
    let device = fleet.device(name)?;
    match (device.condition()?, device.quarantined_until()) {
        (Condition::Busy { lease, stopping }, _) => {
            let must_stop = !stopping && !is_wanted(runs, lease);
            must_stop.then(|| Decision::Send(Order::Stop(lease.clone())))
        }
        (Condition::Probing, _) => None,
        (_, Some(until)) => {
            (now >= until).then_some(Decision::Repeat(Order::Probe { ticket: until.0 }))
        }
        (_, None) if !matches!(device.state().0, DeviceState::Idle | DeviceState::Unproven) => None,
        (_, None) => {
            let held = |run: &Run| {
                let shard = run.live_shard_on(name)?;
                let never_arrived = shard.sequences().is_empty();
                Some(never_arrived.then(|| Order::Work(Box::new(lease_of(run, shard.grant())))))
            };
            match runs.read_each(held).flatten().next() {
                Some(order) => order.map(Decision::Repeat),
                None => Some(Decision::Lease),
            }
        }
    }
}

/// A lease that its agent has closed is left alone, since only its last report is outstanding.
fn is_wanted(runs: &OpenRuns, lease: &LeaseId) -> bool {
    let look = |run: &Run| {
        run.shard(lease.number).is_some_and(|shard| {
            (shard.ended().is_none() && !shard.is_superseded()) || shard.close().is_some()
        })
    };
    runs.read(&lease.run, look) == Some(true)
}

fn lease_to(
    name: &DeviceName,
    queue: &mut Queue,
    fleet: &mut Fleet,
    runs: &mut OpenRuns,
    now: Time,
) -> Option<Lease> {
    let device = fleet.device(name)?;
    let (id, overtakes, grant) = queue.candidates(device).into_iter().find_map(|candidate| {
        let grant = runs.read(candidate.run, |run| {
            let tasks = candidate.tasks.iter().copied();
            let mut tasks =
                tasks.filter(|&it| device.would_try(run.plan().target_of(it).build.as_ref()));
            tasks
                .find_map(|task| offer(Placement { run, task, fleet, now }, name, device.profile()))
        });
        Some((candidate.run.clone(), candidate.overtakes, grant.flatten()?))
    })?;
    // A restored database gives out numbers again, and reports name no device, so one agent must
    // never hold a number twice.
    let lease = LeaseId { run: id.clone(), number: grant.shard };
    if fleet.host(&name.agent)?.devices().any(|other| other.is_busy_with(&lease)) {
        return None;
    }
    if overtakes != device.overtakes() {
        fleet.edit_device(name, |device| device.set_overtakes(overtakes));
    }
    runs.record(&id, Event::Leased(Box::new(grant.clone())), now);
    runs.read(&id, |run| {
        queue.note_lease(run, grant.task);
        lease_of(run, &grant)
    })
}
