//! An experiment: chosen cases, on a chosen build, on chosen devices, a chosen number of times.

use std::collections::BTreeSet;

use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::job::Retry;
use gfxfarm_jobs::target::Pool;
use gfxfarm_jobs::wire::RunTags;

use crate::policy::model::{FixedWork, Plan, TaskIndex, TaskPlan};

/// It runs as an ordinary run, with one task for each of `cases`, in order.
pub struct Experiment<'a> {
    /// The plan of an earlier run, whose job and builds are used.
    pub build: &'a Plan,
    pub cases: Vec<Selected>,
    pub repeats: u32,
    pub enough_failures: Option<u32>,
    /// Follows the job's name, in brackets.
    pub purpose: &'static str,
    pub retry: Retry,
    pub priority: i8,
}

/// Some cases of one task, and where to run them.
pub struct Selected {
    /// A task of [`Experiment::build`].
    pub task: TaskIndex,
    pub names: BTreeSet<String>,
    pub pool: Pool,
    pub device: DeviceName,
}

impl Experiment<'_> {
    pub fn plan(self) -> Plan {
        let Experiment { build, cases, repeats, enough_failures, purpose, retry, priority } = self;
        let mut plan = Plan {
            name: format!("{} ({purpose})", build.name),
            retry,
            priority,
            targets: Vec::new(),
            tasks: Vec::new(),
            gaps: Vec::new(),
            notes: Vec::new(),
            tags: RunTags { selection: None, experiment: true, ..build.tags.clone() },
            ..build.clone()
        };
        for Selected { task, names, pool, device } in cases {
            let (target, devices) = (plan.add_target(build.target_of(task)), [device].into());
            plan.tasks.push(TaskPlan {
                target,
                pool: Some(pool),
                needs: Vec::new(),
                fixed: Some(FixedWork { listed: None, devices, names, repeats, enough_failures }),
                ..build.tasks[task].clone()
            });
        }
        plan
    }
}
