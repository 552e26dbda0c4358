//! Plans for runs that only time some of an earlier run's cases again.

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::suite::Listing;
use gfxfarm_jobs::target::Pool;
use serde::{Deserialize, Serialize};

use super::Suspects;
use crate::policy::event::TaskIndex;
use crate::policy::plan::TaskPlan;
use crate::policy::{Farm, Listed, Plan};

/// Follows the job's name, to keep such runs out of its record.
pub const SAMPLE_SUFFIX: &str = " (timed again)";

/// Makes a task run this listing, in place of the one that its agent finds, and on one device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    pub listed: Listed,
    pub device: DeviceName,
}

impl Suspects {
    /// Every case in turn, again and again, so that a bad moment falls on each only once.
    pub fn listing(&self, repeats: usize) -> Listing {
        let names = self.cases.iter().map(|(name, _)| name.clone());
        Vec::from_iter(names.cycle().take(self.cases.len() * repeats)).into()
    }
}

impl Plan {
    /// Whether the task is free to run on this device.
    pub fn lets_run(&self, task: TaskIndex, device: &DeviceName) -> bool {
        self.samples.get(task).is_none_or(|sample| sample.device == *device)
    }

    /// The same job and builds, with only these tasks.
    fn sampled(&self, samples: Vec<(TaskIndex, Pool, Sample)>) -> Plan {
        let name = format!("{}{SAMPLE_SUFFIX}", self.name);
        let (targets, tasks, gaps, notes) = Default::default();
        let mut plan = Plan { name, targets, tasks, gaps, notes, ..self.clone() };
        for (task, pool, sample) in samples {
            let target = plan.position_of(self.target_of(task));
            let task = self.tasks[task].clone();
            plan.tasks.push(TaskPlan { target, pool: Some(pool), needs: Vec::new(), ..task });
            plan.samples.push(sample);
        }
        plan
    }
}

impl Farm {
    /// Takes the baseline's plan and the run's, and the digest of each [`Suspects::listing`].
    /// The error says which device is wanting.
    pub fn sample_plans(
        &self,
        plans: &[Plan; 2],
        suspects: &[Suspects],
        listings: &[Digest],
        repeats: usize,
    ) -> Result<[Plan; 2], String> {
        let mut samples = [Vec::new(), Vec::new()];
        for (turn, (Suspects { sheets, pool, cases, .. }, &digest)) in
            suspects.iter().zip(listings).enumerate()
        {
            let groups = self.fleet.usable().filter(|(profile, _)| {
                profile.pool == *pool
                    && plans.iter().zip(sheets).all(|(plan, &task)| plan.admits(task, profile))
            });
            let group = groups.min_by_key(|(profile, _)| profile.volunteer.is_some());
            let device = group.and_then(|(_, devices)| devices.iter().nth(turn % devices.len()));
            let device =
                device.ok_or_else(|| format!("no usable {pool} device could time it again"))?;
            let cases = (cases.len() * repeats) as u32;
            let listed = Listed { digest, cases, skipped: 0, forecast: None };
            for (side, &task) in samples.iter_mut().zip(sheets) {
                let sample = Sample { listed: listed.clone(), device: device.clone() };
                side.push((task, pool.clone(), sample));
            }
        }
        let [before, after] = samples;
        Ok([plans[0].sampled(before), plans[1].sampled(after)])
    }
}
