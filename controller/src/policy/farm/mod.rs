//! The fleet and the open runs, and the transitions that join them. Every operation changes them
//! in memory and notes what it changed, for the caller to store.

mod clocks;
mod health;
mod open_runs;
mod orders;
mod reports;
mod settings;

use std::collections::BTreeSet;
use std::sync::Arc;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::{AgentName, DeviceName, LeaseId, RunId};
use gfxfarm_jobs::report::RunState;
use gfxfarm_jobs::wire::{DeviceSummary, Orders, Poll, Receipt, RunSummary};

use self::clocks::Clocks;
use self::health::Health;
use self::open_runs::OpenRuns;
pub use self::open_runs::{Opened, RunChanges, describe_panic, missing_entries};
use self::orders::Dispatcher;
pub use self::settings::Settings;
use crate::policy::fleet::{Device, DeviceAction, Fleet, FleetChanges, Host};
use crate::policy::journal::{Entry, Event, Kept, ShardReport};
use crate::policy::model::{Caller, CaseChoice, Listed, Plan, Profile, Refused, Time};
use crate::policy::run::{InvalidFact, Run};

pub struct Farm {
    settings: Settings,
    fleet: Fleet,
    runs: OpenRuns,
    clocks: Clocks,
    dispatcher: Dispatcher,
}

/// What must be stored before anyone is told of it.
pub struct Changes {
    pub fleet: FleetChanges,
    pub runs: RunChanges,
}

/// A run that is ready to open. Making one takes time in proportion to its size, and needs no farm.
pub struct NewRun {
    run: Run,
    /// The one entry that is not yet stored under any run.
    entry: Entry,
}

/// What taking in a listing needs to know of its task.
pub struct LeasedTask {
    pub history_key: String,
    /// The program's, if a host has given one already.
    pub listing: Option<Digest>,
    pub choice: Option<CaseChoice>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.runs.journals.is_empty() && self.fleet.hosts.is_empty() && !self.removes_anything()
    }

    pub fn removes_anything(&self) -> bool {
        !self.runs.set_aside.is_empty() || !self.fleet.removed.is_empty()
    }
}

impl NewRun {
    pub fn submitted(id: RunId, plan: Plan, now: Time) -> Result<NewRun, InvalidFact> {
        let entry = Entry { at: now, event: Event::Submitted(Arc::new(plan)) };
        Ok(NewRun { run: Run::begin(id, &entry)?, entry })
    }

    /// `copy` is the journal of the run `from`, applied under the new run's id.
    pub fn retry(
        mut copy: Run,
        from: RunId,
        kept: Vec<Kept>,
        now: Time,
    ) -> Result<NewRun, InvalidFact> {
        let entry = Entry { at: now, event: Event::Reopened { from, kept } };
        copy.apply(&entry)?;
        Ok(NewRun { run: copy, entry })
    }
}

/// Queries.
impl Farm {
    pub fn fleet(&self) -> &Fleet {
        &self.fleet
    }

    /// `None` if the run is not open. Should `look` panic, the run is set aside.
    pub fn read_run<T>(&self, id: &RunId, look: impl FnOnce(&Run) -> T) -> Option<T> {
        self.runs.read(id, look)
    }

    pub fn read_runs<T>(&self, look: impl Fn(&Run) -> T) -> Vec<T> {
        self.runs.read_each(look).collect()
    }

    #[cfg(test)]
    pub fn open_run(&self, id: &RunId) -> Option<&Run> {
        self.runs.get(id)
    }

    /// The devices that a new run's targets come from.
    pub fn devices(&self) -> impl Iterator<Item = (DeviceName, &Profile)> {
        let is_counted =
            |device: &Device| device.condition().is_some() || !self.settings.closed_fleet;
        self.fleet
            .devices()
            .filter(move |(_, it)| is_counted(it))
            .map(|(name, it)| (name, it.profile()))
    }

    pub fn profiles(&self) -> BTreeSet<Profile> {
        BTreeSet::from_iter(self.devices().map(|(_, profile)| profile))
            .into_iter()
            .cloned()
            .collect()
    }

    /// Whether one of the caller's leases needs this blob.
    pub fn may_read(&self, caller: &Caller, blob: Digest) -> bool {
        self.runs.read_each(|run| reports::leases_need(run, &self.fleet, caller, blob)).any(|it| it)
    }

    /// For a lease that the caller holds or held. `None` if the run is not open.
    pub fn task_of(&self, caller: &Caller, lease: &LeaseId) -> Result<Option<LeasedTask>, Refused> {
        let task = self.runs.read(&lease.run, |run| {
            let task = reports::held_shard(run, &self.fleet, caller, lease)?.grant().task;
            Ok(LeasedTask {
                history_key: run.plan().history_key(task),
                listing: run.task(task).listing().map(Listed::programs_digest),
                choice: run.plan().case_choice(task),
            })
        });
        task.transpose()
    }
}

/// What people and the clock do.
impl Farm {
    /// Does nothing if a run of its id is here, as when several controllers derive the same one.
    /// Should that run have been stored as ended, storing this one fails.
    pub fn open(&mut self, NewRun { run, entry }: NewRun, now: Time) -> Option<RunSummary> {
        if self.runs.contains(run.id()) {
            return None;
        }
        let is_fresh = run.retry_of().is_none() && !run.plan().is_experiment();
        for earlier in self.runs.ids_where(|other| is_fresh && run.plan().supersedes(other.plan()))
        {
            let why = format!("run {} of the same change took its place", run.id());
            self.runs.cut_short(&earlier, RunState::Cancelled, why, now);
        }
        Some(self.runs.open(run, entry, now))
    }

    /// Does nothing to a run that has ended.
    pub fn cancel(&mut self, id: &RunId, now: Time) {
        self.runs.cut_short(id, RunState::Cancelled, "the run was cancelled".to_owned(), now);
    }

    pub fn act_on(
        &mut self,
        name: &DeviceName,
        action: DeviceAction,
        reason: Option<String>,
        now: Time,
    ) -> Result<DeviceSummary, Refused> {
        self.runs.note_possible_orders();
        self.fleet.act_on(name, action, reason, now)
    }

    /// For a token that has been revoked.
    pub fn dismiss_holders_of(&mut self, token: &str, now: Time) {
        let agents = self.fleet.dismiss_holders_of(token, now);
        let reason = "its agent's token was revoked";
        self.health(now).take_back(|device| agents.contains(&device.agent), reason);
        self.runs.note_possible_orders();
    }

    pub fn remove_absent_hosts(&mut self, cutoff: Time) {
        self.fleet.remove_absent(cutoff);
    }

    pub fn tick(&mut self, now: Time) {
        self.clocks.tick(&mut self.fleet, &mut self.runs, now);
    }
}

/// What agents do.
impl Farm {
    /// Returns whether the poll is worth holding for orders.
    pub fn poll(&mut self, caller: &Caller, poll: &Poll, now: Time) -> Result<bool, Refused> {
        let is_latest = self.fleet.check_in(caller, poll, now)?;
        if !is_latest {
            return Ok(false);
        }
        for status in &poll.devices {
            let name = DeviceName { agent: poll.agent.clone(), id: status.info.id.clone() };
            self.health(now).take_status(&name, status);
        }
        if poll.leaving {
            self.fleet.edit(&poll.agent, |host| host.go_offline(now));
            let reason = format!("{} shut down", poll.agent);
            self.health(now).take_back(|device| device.agent == poll.agent, &reason);
        }
        Ok(!poll.leaving)
    }

    /// Gives `None` if the run is not open.
    pub fn report(
        &mut self,
        caller: &Caller,
        id: &RunId,
        report: ShardReport,
        now: Time,
    ) -> Result<Option<Receipt>, Refused> {
        reports::take_report(self.health(now), caller, id, report)
    }

    /// Leases work to those of these agents' devices that are free, and gives each agent's orders.
    pub fn orders<'a>(
        &mut self,
        agents: impl IntoIterator<Item = &'a AgentName>,
        now: Time,
    ) -> Vec<(AgentName, Orders)> {
        self.dispatcher.orders(&mut self.fleet, &mut self.runs, agents, now)
    }

    /// Whether an agent that had nothing to do may have an order now.
    pub fn take_may_have_orders(&mut self) -> bool {
        self.runs.take_may_have_orders()
    }

    fn health(&mut self, now: Time) -> Health<'_> {
        Health { fleet: &mut self.fleet, runs: &mut self.runs, settings: self.settings, now }
    }
}

/// Keeping in step with the store.
impl Farm {
    pub fn new(settings: Settings, now: Time) -> Farm {
        Farm {
            settings,
            fleet: Fleet::default(),
            runs: OpenRuns::default(),
            clocks: Clocks::new(settings, now),
            dispatcher: Dispatcher::default(),
        }
    }

    pub fn restore_host(&mut self, name: AgentName, host: Host) {
        self.fleet.restore(name, host);
    }

    /// The first of the entries has this position in the run's journal.
    pub fn restore_entries(&mut self, id: &RunId, position: u32, entries: &[Entry]) {
        self.runs.restore(id, position, entries);
    }

    /// Ends a run that the store has as open, and whose journal cannot be read.
    pub fn set_aside(&mut self, id: &RunId, why: String) {
        self.runs.set_aside(id, why);
    }

    /// Drops what another controller has removed.
    pub fn keep_only(&mut self, hosts: &BTreeSet<AgentName>, open_runs: &BTreeSet<RunId>) {
        self.fleet.keep_only(hosts);
        self.runs.keep_only(open_runs);
    }

    pub fn take_changes(&mut self) -> Changes {
        Changes { fleet: self.fleet.take_changes(), runs: self.runs.take_changes() }
    }
}
