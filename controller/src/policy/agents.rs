//! What agents do to the farm: they poll, take orders and report.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use gfxfarm_jobs::blob::{Digest, Tree};
use gfxfarm_jobs::id::{AgentName, DeviceName, LeaseId, RunId};
use gfxfarm_jobs::result::CaseIndex;
use gfxfarm_jobs::wire::{
    Condition, DeviceState, DeviceStatus, End, Order, Orders, Poll, Progress, Receipt,
};

use super::dispatch::Dispatcher;
use super::event::{Event, Grant, Purpose, ShardNumber, TaskIndex};
use super::fleet::{Caller, Device, named_devices};
use super::{Farm, Listed, Refused, Run, Time};

/// The least time between repeats of an order.
const RESEND_AFTER: Duration = Duration::from_secs(2);
/// After this many leases in a row to more urgent runs, a device serves the longest-waiting one.
const MAX_OVERTAKES: u32 = 7;

/// The tasks that have work to give, by run.
type Queue = Vec<(RunId, Vec<TaskIndex>)>;

impl Farm {
    /// Returns whether the poll is worth holding for orders.
    pub fn poll(&mut self, caller: &Caller, poll: &Poll, now: Time) -> Result<bool, Refused> {
        if !self.fleet.check_in(caller, poll, now)? {
            return Ok(false);
        }
        for status in &poll.devices {
            let name = DeviceName { agent: poll.agent.clone(), id: status.info.id.clone() };
            self.check_health(&name, status, now);
        }
        if poll.leaving {
            self.fleet.edit(&poll.agent, |host| host.go_offline(now));
            self.take_back(
                |device| device.agent == poll.agent,
                &format!("{} shut down", poll.agent),
                now,
            );
        }
        Ok(!poll.leaving)
    }

    fn check_health(&mut self, name: &DeviceName, status: &DeviceStatus, now: Time) {
        let quarantine = self.fleet.device(name).and_then(|device| device.quarantine.as_ref());
        let was_probed = quarantine.map(|quarantine| status.probed == Some(quarantine.until.0));
        match (&status.condition, was_probed) {
            (Condition::Sick { reason }, None | Some(true)) => {
                self.quarantine(name, reason, false, now)
            }
            (Condition::Ready | Condition::Unproven { .. }, Some(true)) => {
                self.fleet.edit_device(name, |device| device.quarantine = None);
            }
            _ => {}
        }
    }

    fn quarantine(&mut self, name: &DeviceName, reason: &str, outlier: bool, now: Time) {
        if self.fleet.device(name).is_some_and(|device| device.quarantine.is_none()) {
            self.changes.quarantined.push((name.clone(), reason.to_owned()));
        }
        let wait = self.settings.quarantine_wait;
        self.fleet.edit_device(name, |device| device.put_in_quarantine(reason, wait, now));
        let affected = self.runs.values().filter(|run| run.ledger.devices.contains_key(name));
        for id in Vec::from_iter(affected.map(|run| run.id.clone())) {
            self.record(
                &id,
                Event::Blamed { device: name.clone(), reason: reason.to_owned(), outlier },
                now,
            );
        }
        self.take_back(|device| device == name, &format!("{name} was quarantined"), now);
    }

    fn hear_audit(&mut self, id: &RunId, shard: ShardNumber, cases: &[CaseIndex], now: Time) {
        let (agreements, liars) =
            self.open_run(id).map(|run| run.audit(shard, cases)).unwrap_or_default();
        for (agent, agreed) in agreements {
            self.fleet.edit(&agent, |host| host.agreements += agreed);
        }
        for agent in liars {
            let reason = format!("in run {id} it passed a case that fails every time elsewhere");
            self.fleet.edit(&agent, |host| {
                host.agreements = 0;
                host.devices
                    .values_mut()
                    .for_each(|device| device.suspended = Some(format!("suspended: {reason}")));
            });
            let affected = self
                .runs
                .values()
                .filter(|run| run.ledger.devices.keys().any(|it| it.agent == agent));
            for id in Vec::from_iter(affected.map(|run| run.id.clone())) {
                self.record(
                    &id,
                    Event::Distrusted { agent: agent.clone(), reason: reason.clone() },
                    now,
                );
            }
            self.take_back(|device| device.agent == agent, &format!("{agent} was suspended"), now);
        }
    }

    fn take_back(&mut self, from: impl Fn(&DeviceName) -> bool, reason: &str, now: Time) {
        for id in Vec::from_iter(self.runs.keys().cloned()) {
            self.revoke(&id, now, |run, shard| {
                from(&run.ledger.shard(shard).grant.device).then(|| reason.to_owned())
            });
            self.settle(&id, now);
        }
    }

    /// Sends away the agents that hold a revoked token. A lab's devices stay, offline, so that
    /// changing its token loses no target.
    pub fn expel(&mut self, token: &str, now: Time) {
        let holders = self.fleet.hosts().filter(|(_, host)| host.caller.token == token);
        let agents = BTreeSet::from_iter(holders.map(|(name, _)| name.clone()));
        for agent in &agents {
            self.fleet.edit(agent, |host| {
                host.go_offline(now);
                host.devices.retain(|_, _| host.caller.volunteer.is_none());
            });
        }
        let reason = "its agent's token was revoked";
        self.take_back(|device| agents.contains(&device.agent), reason, now);
        self.stirred = true;
    }

    pub fn is_online(&self, agent: &AgentName) -> bool {
        self.fleet.host(agent).is_some_and(|host| host.online)
    }

    /// Whether the caller is the agent of this name.
    pub fn vouches_for(&self, caller: &Caller, agent: &AgentName) -> bool {
        self.fleet.host(agent).is_some_and(|host| host.caller == *caller)
    }

    /// Whether one of the caller's leases needs this blob.
    pub fn lends(&self, caller: &Caller, blob: Digest) -> bool {
        let holds = |tree: &Option<Tree>| {
            tree.iter().flat_map(|tree| &tree.archives).any(|it| it.digest == blob)
        };
        self.runs.values().any(|run| {
            let needs_it = |task: TaskIndex| {
                run.plan.job == blob
                    || holds(&run.plan.files)
                    || holds(&run.plan.target_of(task).build)
                    || run.tasks[task].listing.as_ref().is_some_and(|listed| listed.digest == blob)
                    || run.plan.tasks[task].known_listings.iter().any(|it| it.digest == blob)
            };
            // The tasks first, since a run may have 10,000 leases.
            (0..run.tasks.len()).any(needs_it)
                && run.live.iter().any(|(device, &shard)| {
                    needs_it(run.ledger.shard(shard).grant.task)
                        && self.vouches_for(caller, &device.agent)
                })
        })
    }

    /// The run and the shard of a lease that the caller holds or held; `None` if the run is not open.
    pub fn leased(
        &self,
        caller: &Caller,
        lease: &LeaseId,
    ) -> Result<Option<(&Run, &Grant)>, Refused> {
        let Some(run) = self.open_run(&lease.run) else { return Ok(None) };
        match run
            .ledger
            .shards
            .get(lease.number as usize)
            .filter(|_| lease.number >= run.first_shard)
        {
            Some(shard) if self.vouches_for(caller, &shard.grant.device.agent) => {
                Ok(Some((run, &shard.grant)))
            }
            Some(_) => Err(Refused::Forbidden(format!("the lease {lease} is another agent's"))),
            None => Err(Refused::Unknown(format!("there is no lease {lease}"))),
        }
    }

    /// `listed` goes with an [`End::Listed`]. Hands the report back if its run is not open.
    pub fn report(
        &mut self,
        caller: &Caller,
        progress: Progress,
        listed: Option<Listed>,
        now: Time,
    ) -> Result<Result<Receipt, Box<Progress>>, Refused> {
        let Some((run, grant)) = self.leased(caller, &progress.lease)? else {
            return Ok(Err(Box::new(progress)));
        };
        check_report(grant, &progress)?;
        let (id, shard) = (run.id.clone(), run.ledger.shard(progress.lease.number));
        let is_own_end = shard.close.is_some() && shard.sequences.max() == Some(progress.sequence);
        let receipt = if shard.ended.is_none() || is_own_end {
            Receipt::Accepted
        } else {
            Receipt::LeaseGone
        };
        if shard.sequences.contains(progress.sequence) {
            return Ok(Ok(receipt));
        }

        let (device, pool, task) = (grant.device.clone(), grant.profile.pool.clone(), grant.task);
        let broke = progress.close.as_ref().and_then(|close| close.broke.clone());
        let may_refute = grant.attempt > 1 && !progress.results.is_empty();
        let audited = (grant.purpose == Purpose::Audit)
            .then(|| Vec::from_iter(progress.results.iter().map(|&(case, _)| case)));
        let number = progress.lease.number;
        let backlog = run.tasks[task].backlog();
        self.record(&id, Event::Reported { progress: Box::new(progress), listed }, now);
        self.stirred |= self.runs.get(&id).is_some_and(|run| run.tasks[task].backlog() != backlog);
        if let Some(cases) = audited {
            self.hear_audit(&id, number, &cases, now);
        }
        if let Some(reason) = broke {
            self.quarantine(&device, &reason, false, now);
        }
        let outlier = self
            .open_run(&id)
            .filter(|_| may_refute)
            .and_then(|run| run.outlier(&pool, &self.fleet));
        if let Some((outlier, reason)) = outlier {
            self.quarantine(&outlier, &reason, true, now);
        }
        self.settle(&id, now);
        Ok(Ok(receipt))
    }

    /// Leases work to those of these agents' devices that are free, and gives each agent's orders.
    pub fn orders<'a>(
        &mut self,
        agents: impl IntoIterator<Item = &'a AgentName>,
        now: Time,
    ) -> Vec<(AgentName, Orders)> {
        let mut queue = self.queue();
        let mut all = Vec::new();
        for agent in agents {
            let Some(host) = self.fleet.host(agent) else { continue };
            let mut orders = Vec::new();
            for name in Vec::from_iter(named_devices(agent, host).map(|(name, _)| name)) {
                orders.extend(self.order(&name, &mut queue, now).map(|order| (name.id, order)));
            }
            all.extend((!orders.is_empty()).then(|| (agent.clone(), Orders { orders })));
        }
        all
    }

    fn order(&mut self, name: &DeviceName, queue: &mut Queue, now: Time) -> Option<Order> {
        let device = self.fleet.device(name)?;
        let held = self.runs.values().find_map(|run| Some((run, *run.live.get(name)?)));
        let is_free = matches!(device.state().0, DeviceState::Idle | DeviceState::Unproven);
        match (device.condition.as_ref()?, &device.quarantine, held) {
            (Condition::Busy { lease, stopping }, ..) => {
                let shard = self
                    .open_run(&lease.run)
                    .and_then(|run| run.ledger.shards.get(lease.number as usize));
                let is_wanted =
                    shard.is_some_and(|shard| shard.ended.is_none() || shard.close.is_some());
                (!is_wanted && !stopping).then(|| Order::Stop(lease.clone()))
            }
            (Condition::Probing, ..) => None,
            (_, Some(quarantine), _) => {
                let ticket = quarantine.until.0;
                (now >= quarantine.until && self.is_due(name, now))
                    .then_some(Order::Probe { ticket })
            }
            (_, None, Some((run, shard))) => {
                let never_arrived = is_free && run.ledger.shard(shard).sequences.is_empty();
                let lease = never_arrived.then(|| run.lease_of(shard))?;
                self.is_due(name, now).then(|| Order::Work(Box::new(lease)))
            }
            (_, None, None) if is_free => self.lease(name, queue, now),
            (_, None, None) => None,
        }
    }

    /// Keeps an agent that ignores an order from being sent it as fast as it can poll.
    fn is_due(&mut self, name: &DeviceName, now: Time) -> bool {
        let is_due = self.offered.get(name).is_none_or(|&sent| now.since(sent) >= RESEND_AFTER);
        if is_due {
            self.offered.insert(name.clone(), now);
        }
        is_due
    }

    fn queue(&self) -> Queue {
        let open = self.runs.values().filter(|run| run.ending.is_none());
        let tasks = |run: &Run| {
            Vec::from_iter(run.active_tasks().filter(|&task| run.tasks[task].has_work()))
        };
        open.map(|run| (run.id.clone(), tasks(run)))
            .filter(|(_, tasks)| !tasks.is_empty())
            .collect()
    }

    fn lease(&mut self, name: &DeviceName, queue: &mut Queue, now: Time) -> Option<Order> {
        let device = self.fleet.device(name)?;
        let mut runs = Vec::from_iter(
            queue.iter().filter_map(|(id, tasks)| Some((self.runs.get(id)?, tasks))),
        );
        runs.retain(|(run, tasks)| {
            tasks.iter().any(|&task| run.plan.admits(task, &device.profile))
        });
        let is_fair_turn = device.overtakes >= MAX_OVERTAKES;
        runs.sort_by_key(|(run, _)| {
            (Reverse((!is_fair_turn).then_some(run.plan.priority)), run.last_served())
        });
        let (run, grant) = runs.iter().find_map(|&(run, tasks)| {
            let mut tasks = tasks
                .iter()
                .filter(|&&task| device.would_try(run.plan.target_of(task).build.as_ref()));
            let offer = |&task| {
                Dispatcher { run, task, fleet: &self.fleet, now }.offer(name, &device.profile)
            };
            Some((run, tasks.find_map(offer)?))
        })?;

        let has_overtaken = runs.iter().any(|(other, _)| other.plan.priority < run.plan.priority);
        let overtakes = if has_overtaken { device.overtakes + 1 } else { 0 };
        let (id, shard) = (run.id.clone(), run.ledger.shards.len() as ShardNumber);
        // A restored database gives out numbers again, and reports name no device.
        let lease = LeaseId { run: id.clone(), number: shard };
        let is_taken = |other: &Device| matches!(&other.condition, Some(Condition::Busy { lease: held, .. }) if *held == lease);
        if self.fleet.host(&name.agent)?.devices.values().any(is_taken) {
            return None;
        }
        if overtakes != device.overtakes {
            self.fleet.edit_device(name, |device| device.overtakes = overtakes);
        }
        self.record(&id, Event::Leased(Box::new(grant)), now);
        self.offered.remove(name);
        *queue = self.queue();
        Some(Order::Work(Box::new(self.runs.get(&id)?.lease_of(shard))))
    }
}

/// An agent may speak only of the work that it was given.
fn check_report(grant: &Grant, progress: &Progress) -> Result<(), Refused> {
    let refuse =
        |why: &str| Err(Refused::Invalid(format!("the report on {} {why}", progress.lease)));
    let end = progress.close.as_ref().map(|close| &close.end);
    let mut cases = progress.results.iter().map(|&(case, _)| case).chain(progress.in_flight);
    if !cases.all(|case| grant.cases.contains(case)) {
        return refuse("names a case that is not in the lease");
    }
    if progress.results.iter().any(|(_, result)| !(0.0..=f32::MAX).contains(&result.seconds)) {
        return refuse("gives an impossible duration");
    }
    match end {
        Some(End::Listed(_)) if !grant.cases.is_empty() => {
            refuse("gives a listing that was not asked for")
        }
        _ => Ok(()),
    }
}
