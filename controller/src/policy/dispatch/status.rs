//! What each of an open run's tasks is doing, for `status` and the metrics.

use std::collections::BTreeMap;

use gfxfarm_jobs::wire::WorkStatus;

use super::placement::Placement;
use super::waiting::{is_stalled, why_stalled};
use crate::policy::fleet::Fleet;
use crate::policy::model::Time;
use crate::policy::run::{Phase, Run};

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

pub fn open_work(run: &Run, fleet: &Fleet, now: Time) -> Vec<OpenWork> {
    let open = run.tasks().iter().enumerate().filter_map(|(index, task)| {
        let activity = match task.phase() {
            Phase::Done | Phase::Halted(_) => return None,
            Phase::Needs(_) => Activity::Blocked,
            Phase::Active if task.is_running() => Activity::Running,
            Phase::Active if is_stalled(Placement { run, task: index, fleet, now }) => {
                Activity::Stalled
            }
            Phase::Active => Activity::Queued,
        };
        let (counts, target) = (task.counts(), run.plan().target_of(index).devices.to_string());
        Some(OpenWork { target, activity, cases_left: counts.total - counts.settled() })
    });
    open.collect()
}

pub fn work_status(run: &Run, fleet: &Fleet, now: Time) -> Vec<WorkStatus> {
    let mut devices: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for grant in run.live_shards().map(|shard| shard.grant()) {
        devices.entry(grant.task).or_default().push(grant.device.clone());
    }
    let statuses = run.tasks().iter().enumerate().map(|(index, task)| {
        let place = Placement { run, task: index, fleet, now };
        let waiting = match task.phase() {
            Phase::Needs(suite) => Some(format!("needs the suite {suite}")),
            Phase::Active if is_stalled(place) => Some(why_stalled(place)),
            Phase::Active if !task.is_running() => {
                Some("its devices are busy with other work".to_owned())
            }
            _ => None,
        };
        let running_on = devices.get(&index).cloned().unwrap_or_default();
        WorkStatus { name: run.plan().describe(index), counts: task.counts(), running_on, waiting }
    });
    statuses.collect()
}
