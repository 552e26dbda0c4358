//! How much the farm has to do and how its devices are doing, for monitoring.

use gfxfarm_jobs::id::DeviceName;

use super::dispatch::Dispatcher;
use super::task::Phase;
use super::{Farm, Run, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Running,
    /// Usable devices could take it, and are busy.
    Queued,
    /// No usable device could take it.
    Stalled,
    /// It needs another suite first.
    Blocked,
}

/// One suite on one target that is not over.
pub struct OpenWork {
    pub target: String,
    pub activity: Activity,
    pub cases_left: u64,
}

impl Farm {
    pub fn open_runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.values().filter(|run| run.ending.is_none())
    }

    pub fn open_work(&self, now: Time) -> Vec<OpenWork> {
        let tasks = self.open_runs().flat_map(|run| (0..run.tasks.len()).map(move |it| (run, it)));
        let open = tasks.filter_map(|(run, task)| {
            let dispatcher = Dispatcher { run, task, fleet: &self.fleet, now };
            let activity = match run.tasks[task].phase {
                Phase::Done | Phase::Halted(_) => return None,
                Phase::Needs(_) => Activity::Blocked,
                Phase::Active if run.tasks[task].live_shards > 0 => Activity::Running,
                Phase::Active if dispatcher.stall(false).is_some() => Activity::Stalled,
                Phase::Active => Activity::Queued,
            };
            let counts = run.counts_of([task]);
            let target = run.plan.target_of(task).devices.to_string();
            Some(OpenWork { target, activity, cases_left: counts.total - counts.settled() })
        });
        open.collect()
    }

    /// Each device under the controller's quarantine, with how many it has had in a row.
    pub fn strikes(&self) -> Vec<(DeviceName, u32)> {
        let quarantined = self.fleet.devices().filter(|(_, device)| device.quarantine.is_some());
        quarantined.map(|(name, device)| (name, device.strikes)).collect()
    }
}
