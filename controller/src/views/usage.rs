//! What one run cost each device, and how long it waited for them.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::policy::model::Time;
use crate::policy::results::RunOutline;

pub struct RunUsage {
    pub job: String,
    pub ended: Time,
    /// By target and device. The device is empty for a target that none took.
    pub times: BTreeMap<(String, String), Seconds>,
}

#[derive(Default)]
pub struct Seconds {
    pub busy: f64,
    pub queued: f64,
    pub lost: f64,
}

impl RunUsage {
    pub fn of(outline: &RunOutline) -> RunUsage {
        let (plan, length) = (&outline.plan, outline.report.seconds);
        let mut times = BTreeMap::<_, Seconds>::new();
        let mut waiting =
            Vec::from_iter(plan.targets.iter().map(|target| target.devices.to_string()));
        for shard in outline.shards.iter().filter(|shard| !shard.is_inherited) {
            let (target, summary) =
                (plan.target_of(shard.task).devices.to_string(), &shard.summary);
            let time = times.entry((target.clone(), summary.device.to_string())).or_default();
            if waiting.contains(&target) {
                waiting.retain(|other| *other != target);
                time.queued = summary.began;
            }
            let busy = (summary.ended.unwrap_or(length) - summary.began).max(0.0);
            time.busy += busy;
            time.lost += if shard.was_lost || shard.was_excused {
                busy
            } else {
                shard.fault_seconds.min(busy)
            };
        }
        // A retry has no work for the targets that passed.
        for target in waiting.into_iter().filter(|_| outline.report.retry_of.is_none()) {
            times.insert((target, String::new()), Seconds { queued: length, ..Seconds::default() });
        }
        let ended = Time(outline.summary.submitted_at)
            + Duration::try_from_secs_f64(length).unwrap_or_default();
        RunUsage { job: plan.name.clone(), ended, times }
    }
}
