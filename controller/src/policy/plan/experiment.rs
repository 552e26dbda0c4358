//! An experiment: chosen cases, on a chosen build, on chosen devices, a chosen number of times.

use std::collections::BTreeSet;
use std::sync::Arc;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::job::Retry;
use gfxfarm_jobs::suite::Listing;
use gfxfarm_jobs::target::Pool;

use crate::policy::model::{FixedWork, Listed, Plan, TaskIndex, TaskPlan};

/// These follow the job's name, to keep experiments out of its record.
pub const TIMING_SUFFIX: &str = " (timed again)";
pub const CONTROL_SUFFIX: &str = " (control)";

/// It runs as an ordinary run, with one task for each of `cases`, in order.
pub struct Experiment {
    /// The plan of an earlier run, whose job and builds are used.
    pub build: Arc<Plan>,
    pub cases: Vec<Selected>,
    pub repeats: usize,
    pub suffix: &'static str,
    pub retry: Retry,
}

/// Some cases of one task, and where to run them.
pub struct Selected {
    /// A task of [`Experiment::build`].
    pub task: TaskIndex,
    pub names: Vec<String>,
    pub pool: Pool,
    pub devices: BTreeSet<DeviceName>,
}

impl Experiment {
    /// One for each task. Each has every case in turn, again and again, so that a bad moment on the
    /// device spoils only one repeat of each.
    pub fn listings(&self) -> impl Iterator<Item = Listing> {
        self.cases.iter().map(|Selected { names, .. }| {
            Vec::from_iter(names.iter().cycle().take(names.len() * self.repeats).cloned()).into()
        })
    }

    /// `listings` are the digests under which [`Experiment::listings`] were stored.
    pub fn plan(&self, listings: &[Digest]) -> Plan {
        let mut plan = Plan {
            name: format!("{}{}", self.build.name, self.suffix),
            retry: self.retry,
            targets: Vec::new(),
            tasks: Vec::new(),
            gaps: Vec::new(),
            notes: Vec::new(),
            ..Plan::clone(&self.build)
        };
        for (Selected { task, names, pool, devices }, &digest) in self.cases.iter().zip(listings) {
            let cases = (names.len() * self.repeats) as u32;
            let listed = Listed { digest, cases, skipped: 0, forecast: None };
            let target = plan.add_target(self.build.target_of(*task));
            plan.tasks.push(TaskPlan {
                target,
                pool: Some(pool.clone()),
                needs: Vec::new(),
                fixed: Some(FixedWork { listed, devices: devices.clone() }),
                ..self.build.tasks[*task].clone()
            });
        }
        plan
    }
}
