//! The fleet and the open runs. Every operation changes them in memory and notes what it changed,
//! for the caller to store. This file has what people and the clock do; `agents` has the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gfxfarm_jobs::id::{AgentName, DeviceName, RunId};
use gfxfarm_jobs::report::RunState;
use gfxfarm_jobs::wire::{Condition, DeviceSummary, RunSummary, WorkStatus};

use super::dispatch::Dispatcher;
use super::event::{Entry, Event, ShardNumber, TaskIndex};
use super::fleet::{DeviceAction, Fleet, Host, Profile};
use super::task::{Phase, Task};
use super::{Plan, Run, Time};

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How long an agent may be silent before its work is taken back.
    pub lease_time: Duration,
    pub quarantine_wait: Duration,
    /// No device will ever join.
    pub closed_fleet: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Refused {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    Conflict(String),
}

pub struct Farm {
    pub(super) settings: Settings,
    pub(super) fleet: Fleet,
    pub(super) runs: BTreeMap<RunId, Run>,
    /// Silence counts only from here, since nobody was listening before.
    awake_since: Time,
    last_tick: Time,
    /// Each task's queue clock.
    waited: BTreeMap<(RunId, TaskIndex), Duration>,
    /// When each device last had an order repeated.
    pub(super) offered: BTreeMap<DeviceName, Time>,
    /// Whether an agent that had nothing to do may now have an order.
    pub(super) stirred: bool,
    pub(super) changes: Changes,
}

/// What must be stored before anyone is told of it.
#[derive(Default)]
pub struct Changes {
    /// Each run's new entries, after the position of the first.
    pub journals: BTreeMap<RunId, (u32, Vec<Entry>)>,
    pub opened: Vec<RunSummary>,
    pub ended: Vec<RunSummary>,
    pub hosts: Vec<(AgentName, Host)>,
    /// The devices that were in service until now, each with the reason.
    pub quarantined: Vec<(DeviceName, String)>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.journals.is_empty() && self.hosts.is_empty()
    }
}

impl Farm {
    pub fn new(settings: Settings, now: Time) -> Farm {
        Farm {
            settings,
            fleet: Fleet::default(),
            runs: BTreeMap::new(),
            awake_since: now,
            last_tick: now,
            waited: BTreeMap::new(),
            offered: BTreeMap::new(),
            stirred: false,
            changes: Changes::default(),
        }
    }

    /// Takes in what was stored earlier, or by another controller.
    pub fn restore_host(&mut self, name: AgentName, host: Host) {
        self.fleet.restore(name, host);
    }

    pub fn restore_entries(&mut self, id: &RunId, entries: &[Entry]) {
        let run = Run::replay(id, self.runs.remove(id), entries);
        self.runs.extend(run.map(|run| (id.clone(), run)));
        self.stirred = true;
    }

    /// Also forgets the runs that have ended.
    pub fn take_changes(&mut self) -> Changes {
        self.runs.retain(|_, run| run.ending.is_none());
        Changes { hosts: self.fleet.take_changed(), ..std::mem::take(&mut self.changes) }
    }

    pub fn take_stirred(&mut self) -> bool {
        std::mem::take(&mut self.stirred)
    }

    pub fn open_run(&self, id: &RunId) -> Option<&Run> {
        self.runs.get(id).filter(|run| run.ending.is_none())
    }

    /// The kinds of device that a new run's targets come from.
    pub fn profiles(&self) -> BTreeSet<Profile> {
        let devices = self
            .fleet
            .devices()
            .filter(|(_, it)| it.condition.is_some() || !self.settings.closed_fleet);
        devices.map(|(_, device)| device.profile.clone()).collect()
    }

    pub fn devices(&self) -> Vec<DeviceSummary> {
        self.fleet.devices().map(|(name, device)| device.summary(&name)).collect()
    }

    pub fn submit(&mut self, id: RunId, plan: Plan, now: Time) -> Result<RunSummary, Refused> {
        self.open(id, vec![Entry { at: now, event: Event::Submitted(Box::new(plan)) }], now)
    }

    /// For an id that others derive too. Should their run have ended already, storing this one fails.
    pub fn submit_once(&mut self, id: RunId, plan: Plan, now: Time) -> Result<(), Refused> {
        if self.runs.contains_key(&id) { Ok(()) } else { self.submit(id, plan, now).map(drop) }
    }

    /// Opens a run that inherits the journal of the ended run `from`.
    pub fn retry(
        &mut self,
        id: RunId,
        from: RunId,
        mut journal: Vec<Entry>,
        now: Time,
    ) -> Result<RunSummary, Refused> {
        journal.push(Entry { at: now, event: Event::Reopened { from } });
        self.open(id, journal, now)
    }

    fn open(&mut self, id: RunId, journal: Vec<Entry>, now: Time) -> Result<RunSummary, Refused> {
        let run = Run::replay(&id, None, &journal)
            .ok_or_else(|| Refused::Invalid("the journal is damaged".into()))?;
        let summary = run.summary();
        self.changes.opened.push(summary.clone());
        self.changes.journals.insert(id.clone(), (0, journal));
        self.runs.insert(id.clone(), run);
        self.stirred = true;
        self.settle(&id, now);
        Ok(summary)
    }

    /// Does nothing to a run that has ended.
    pub fn cancel(&mut self, id: &RunId, now: Time) {
        self.cut_short(id, RunState::Cancelled, "the run was cancelled".to_owned(), now);
    }

    pub fn work(&self, run: &Run, now: Time) -> Vec<WorkStatus> {
        let status = |task: TaskIndex| {
            let running =
                run.live.iter().filter(|&(_, &shard)| run.ledger.shard(shard).grant.task == task);
            let running_on = Vec::from_iter(running.map(|(device, _)| device.clone()));
            let waiting = match &run.tasks[task].phase {
                Phase::Needs(suite) => Some(format!("needs the suite {suite}")),
                Phase::Active if running_on.is_empty() => {
                    let stall = Dispatcher { run, task, fleet: &self.fleet, now }.stall(false);
                    Some(stall.map_or_else(
                        || "its devices are busy with other work".to_owned(),
                        |stall| stall.reason,
                    ))
                }
                _ => None,
            };
            WorkStatus {
                name: run.plan.describe(task),
                counts: run.counts_of([task]),
                running_on,
                waiting,
            }
        };
        (0..run.tasks.len()).map(status).collect()
    }

    pub fn act_on(
        &mut self,
        name: &DeviceName,
        action: DeviceAction,
        now: Time,
    ) -> Result<DeviceSummary, Refused> {
        let unknown = || Refused::Unknown(format!("there is no device {name}"));
        let device = self.fleet.device(name).ok_or_else(unknown)?;
        if matches!(action, DeviceAction::Forget) && device.condition.is_some() {
            return Err(Refused::Conflict(format!("{name} is online; stop its agent first")));
        }
        let summary = self.fleet.edit_device(name, |device| {
            device.drained = matches!(action, DeviceAction::Drain);
            device.suspended.take_if(|_| matches!(action, DeviceAction::Resume));
            if let (DeviceAction::Resume, Some(quarantine)) = (action, &mut device.quarantine) {
                // It must still pass its probe.
                quarantine.until = quarantine.until.min(now);
            }
            device.summary(name)
        });
        if matches!(action, DeviceAction::Forget) {
            self.fleet.edit(&name.agent, |host| host.devices.remove(&name.id));
        }
        self.stirred = true;
        summary.ok_or_else(unknown)
    }

    /// Lets time pass: notices silent agents, and runs the queue and run clocks.
    pub fn tick(&mut self, now: Time) {
        let mut elapsed = now.since(std::mem::replace(&mut self.last_tick, now));
        if elapsed > self.settings.lease_time / 2 {
            (self.awake_since, elapsed) = (now, Duration::ZERO);
        }
        let silent =
            self.fleet.hosts().filter(|(_, host)| host.online && self.is_silent(host.heard, now));
        for name in Vec::from_iter(silent.map(|(name, _)| name.clone())) {
            self.fleet.edit(&name, |host| host.go_offline(now));
        }
        self.waited.retain(|(run, _), _| self.runs.contains_key(run));
        for id in Vec::from_iter(self.runs.keys().cloned()) {
            self.expire_leases(&id, now);
            self.run_clocks(&id, elapsed, now);
            self.settle(&id, now);
        }
        self.stirred = true;
    }

    fn is_silent(&self, heard: Time, now: Time) -> bool {
        now.since(heard.max(self.awake_since)) > self.settings.lease_time
    }

    /// A lease lives on its reports, and on polls that say that its device is busy with it.
    fn expire_leases(&mut self, id: &RunId, now: Time) {
        let Some(run) = self.open_run(id) else { return };
        let expired = run.live.iter().filter(|&(name, &shard)| {
            let host = self.fleet.host(&name.agent);
            let vouched =
                host.zip(self.fleet.device(name)).map(|(host, device)| match &device.condition {
                    Some(Condition::Busy { lease, .. })
                        if lease.run == *id && lease.number == shard =>
                    {
                        host.heard
                    }
                    _ => device.since.min(host.heard),
                });
            self.is_silent(run.ledger.shard(shard).heard.max(vouched.unwrap_or_default()), now)
        });
        for (device, shard) in
            Vec::from_iter(expired.map(|(device, &shard)| (device.clone(), shard)))
        {
            let reason = format!("lost contact with {}", device.agent);
            self.record(id, Event::Revoked { shard, reason, lost: true }, now);
        }
    }

    fn run_clocks(&mut self, id: &RunId, elapsed: Duration, now: Time) {
        let Some(run) = self.runs.get(id).filter(|run| run.ending.is_none()) else { return };
        if now.since(run.submitted) >= run.plan.deadline {
            let reason = format!(
                "the run reached its deadline of {}",
                humantime::format_duration(run.plan.deadline)
            );
            return self.cut_short(id, RunState::Finished, reason, now);
        }
        let mut abandoned = Vec::new();
        for task in run.active_tasks() {
            let dispatcher = Dispatcher { run, task, fleet: &self.fleet, now };
            let Some(stall) = dispatcher.stall(self.settings.closed_fleet) else { continue };
            let waited = self.waited.entry((id.clone(), task)).or_default();
            *waited += elapsed;
            let deadline = run.plan.tasks[task].queue_deadline;
            if !stall.hopeless && *waited < deadline {
                continue;
            }
            let wait = (!stall.hopeless)
                .then(|| format!(", after waiting {}", humantime::format_duration(deadline)));
            abandoned.push(match run.tasks[task].awaits_audits() {
                true => Event::AuditsWaived { task },
                false => {
                    Event::Abandoned { task, reason: stall.reason + &wait.unwrap_or_default() }
                }
            });
        }
        abandoned.into_iter().for_each(|event| self.record(id, event, now));
    }

    pub(super) fn record(&mut self, id: &RunId, event: Event, now: Time) {
        let Some(run) = self.runs.get_mut(id).filter(|run| run.ending.is_none()) else { return };
        let (entry, position) = (Entry { at: now, event }, run.length);
        self.stirred |= !matches!(entry.event, Event::Leased(_) | Event::Reported { .. });
        run.apply(&entry);
        self.changes
            .journals
            .entry(id.clone())
            .or_insert_with(|| (position, Vec::new()))
            .1
            .push(entry);
    }

    /// Stops what has become pointless, and ends the run once nothing is left.
    pub(super) fn settle(&mut self, id: &RunId, now: Time) {
        let is_pointless =
            |task: &Task| matches!(task.phase, Phase::Halted(_)) && task.live_shards > 0;
        if self.open_run(id).is_some_and(|run| run.tasks.iter().any(is_pointless)) {
            self.revoke(id, now, |run, shard| {
                match &run.tasks[run.ledger.shard(shard).grant.task].phase {
                    Phase::Halted(reason) => Some(reason.clone()),
                    _ => None,
                }
            });
        }
        if self.open_run(id).is_some_and(|run| run.tasks.iter().all(|task| task.is_over())) {
            self.end(id, RunState::Finished, None, now);
        }
    }

    /// Takes back each live shard for which there is a reason, at no cost to its cases.
    pub(super) fn revoke(
        &mut self,
        id: &RunId,
        now: Time,
        why: impl Fn(&Run, ShardNumber) -> Option<String>,
    ) {
        let Some(run) = self.open_run(id) else { return };
        let revoked = run.live.values().filter_map(|&shard| Some((shard, why(run, shard)?)));
        for (shard, reason) in Vec::from_iter(revoked) {
            self.record(id, Event::Revoked { shard, reason, lost: false }, now);
        }
    }

    fn cut_short(&mut self, id: &RunId, state: RunState, reason: String, now: Time) {
        self.revoke(id, now, |_, _| Some(reason.clone()));
        let tasks = self.open_run(id).into_iter().flat_map(|run| run.tasks.iter().enumerate());
        for task in
            Vec::from_iter(tasks.filter(|(_, task)| task.awaits_audits()).map(|(index, _)| index))
        {
            self.record(id, Event::AuditsWaived { task }, now);
        }
        self.end(id, state, Some(reason), now);
    }

    fn end(&mut self, id: &RunId, state: RunState, reason: Option<String>, now: Time) {
        if self.open_run(id).is_some() {
            self.record(id, Event::Ended { state, reason }, now);
            self.changes.ended.extend(self.runs.get(id).map(Run::summary));
        }
    }
}
