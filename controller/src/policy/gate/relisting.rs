//! Which of the baseline's cases a side run with other variables asked for.
//!
//! A variable may choose a filter or a ctest category, whose meaning only the build knows. So the
//! run's job lists its suites again, with the baseline's build.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use crate::policy::fleet::Fleet;
use crate::policy::model::{Plan, TaskIndex};
use crate::policy::plan::{Experiment, Selected};
use crate::policy::results::{Results, Scorecard, paired};

pub struct Relisting {
    /// The baseline's task and the run's, for each of the tasks of `results`.
    pub tasks: Vec<[TaskIndex; 2]>,
    pub results: Results,
}

impl Relisting {
    /// Takes a task of the run. `None` if it could not be listed, and so excuses nothing.
    pub(super) fn cases_of(&self, task: TaskIndex) -> Option<HashSet<&str>> {
        let position = self.tasks.iter().position(|&[_, own]| own == task)?;
        self.results.card.tasks.get(position)?.listing?;
        Some(self.results.cases(position).map(|(name, _)| name).collect())
    }
}

/// Those that lack a case of the baseline's: the baseline's task, and the run's.
pub fn tasks_to_relist(baseline: &Results, run: &Results) -> Vec<[TaskIndex; 2]> {
    if !run.card.summary.tags.is_side_run() || run.card.set == baseline.card.set {
        return Vec::new();
    }
    let listed = (0..run.card.tasks.len()).filter(|&task| run.card.tasks[task].listing.is_some());
    let tasks = listed.filter_map(|task| Some([run.card.counterpart(task, &baseline.card)?, task]));
    let lacks_a_case = |&[old, new]: &[TaskIndex; 2]| {
        paired(Some((baseline, old)), Some((run, new))).iter().any(|(.., after)| after.is_none())
    };
    tasks.filter(lacks_a_case).collect()
}

/// Takes the baseline's plan and the run's. `None` if some task has no device.
pub fn relisting_experiment(
    [old, new]: &[Arc<Plan>; 2],
    tasks: &[[TaskIndex; 2]],
    card: &Scorecard,
    fleet: &Fleet,
) -> Option<Plan> {
    let select = |&[earlier, task]: &[TaskIndex; 2]| {
        let groups = fleet.usable().filter(|(profile, _)| {
            card.devices.iter().any(|(_, pool)| *pool == profile.pool)
                && old.admits(earlier, profile)
                && new.admits(task, profile)
        });
        let (profile, devices) = groups.min_by_key(|(profile, _)| profile.volunteer.is_some())?;
        let (pool, device) = (profile.pool.clone(), devices.first()?.clone());
        Some(Selected { task, names: BTreeSet::new(), pool, device })
    };
    let experiment = Experiment {
        build: new,
        cases: tasks.iter().map(select).collect::<Option<_>>()?,
        repeats: 0,
        enough_failures: None,
        purpose: "listing",
        retry: new.retry,
        priority: new.priority,
    };
    let mut plan = experiment.plan();
    for (position, &[earlier, _]) in tasks.iter().enumerate() {
        let target = old.target_of(earlier).clone();
        plan.replace_build(position, target.build, target.build_signature, target.manifest);
    }
    plan.tags.builds.clone_from(&old.tags.builds);
    Some(plan)
}
