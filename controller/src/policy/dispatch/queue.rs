//! The tasks that have work to give, and the order in which a device serves their runs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gfxfarm_jobs::id::RunId;

use crate::policy::fleet::Device;
use crate::policy::model::{Plan, Profile, TaskIndex, Time};
use crate::policy::run::Run;

/// After this many leases in a row to more urgent runs, a device serves the longest-waiting one.
const MAX_OVERTAKES: u32 = 7;

/// It lasts for one round of orders.
pub struct Queue(Vec<QueuedRun>);

pub struct QueuedRun {
    id: RunId,
    plan: Arc<Plan>,
    last_served: Time,
    tasks: Vec<TaskIndex>,
    /// Those of `tasks` that each kind of device is admitted to, so that a thousand idle devices
    /// of a kind cost one look at each task.
    admitted: BTreeMap<Profile, Vec<TaskIndex>>,
}

/// A run that has work for some device.
pub struct Candidate<'a> {
    pub run: &'a RunId,
    pub tasks: &'a [TaskIndex],
    /// The device's count of overtakes, should it serve this run.
    pub overtakes: u32,
}

impl QueuedRun {
    pub fn of(run: &Run) -> QueuedRun {
        QueuedRun {
            id: run.id().clone(),
            plan: Arc::clone(run.plan()),
            last_served: run.last_served(),
            tasks: run.active_tasks().filter(|&task| run.task(task).has_work()).collect(),
            admitted: BTreeMap::new(),
        }
    }
}

impl Queue {
    /// Takes every open run.
    pub fn new(runs: Vec<QueuedRun>) -> Queue {
        let open = BTreeSet::from_iter(runs.iter().map(|run| run.id.clone()));
        let is_ready =
            |run: &QueuedRun| run.plan.after.as_ref().is_none_or(|it| !open.contains(it));
        Queue(runs.into_iter().filter(|run| !run.tasks.is_empty() && is_ready(run)).collect())
    }

    /// The most urgent first, and among equals the one that has waited longest.
    pub fn candidates(&mut self, device: &Device) -> Vec<Candidate<'_>> {
        let profile = device.profile();
        for run in self.0.iter_mut().filter(|run| !run.admitted.contains_key(profile)) {
            let tasks = run.tasks.iter().copied().filter(|&task| run.plan.admits(task, profile));
            run.admitted.insert(profile.clone(), tasks.collect());
        }
        let mut runs =
            Vec::from_iter(self.0.iter().filter(|run| !run.admitted[profile].is_empty()));
        let heeds_priority = device.overtakes() < MAX_OVERTAKES;
        runs.sort_by_key(|run| {
            (Reverse(heeds_priority.then_some(run.plan.priority)), run.last_served)
        });
        let lowest = runs.iter().map(|run| run.plan.priority).min();
        let candidates = runs.into_iter().map(|run| Candidate {
            run: &run.id,
            tasks: &run.admitted[profile],
            overtakes: if Some(run.plan.priority) > lowest { device.overtakes() + 1 } else { 0 },
        });
        candidates.collect()
    }

    /// For a run that has just leased a shard of this task.
    pub fn note_lease(&mut self, run: &Run, task: TaskIndex) {
        let Some(queued) = self.0.iter_mut().find(|queued| queued.id == *run.id()) else { return };
        queued.last_served = run.last_served();
        if !run.task(task).has_work() {
            for tasks in queued.admitted.values_mut().chain([&mut queued.tasks]) {
                tasks.retain(|&other| other != task);
            }
        }
    }
}
