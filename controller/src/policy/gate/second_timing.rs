//! The experiments that time suspected slowdowns again: each build, on one and the same device.

use std::collections::BTreeSet;
use std::sync::Arc;

use gfxfarm_jobs::id::DeviceName;

use super::speed::Suspects;
use crate::policy::fleet::Fleet;
use crate::policy::model::Plan;
use crate::policy::plan::{Experiment, Selected, TIMING_SUFFIX};

/// Takes the baseline's plan and the run's. The error says which device is missing.
pub fn timing_experiments(
    plans: &[Arc<Plan>; 2],
    suspects: &[Suspects],
    repeats: usize,
    fleet: &Fleet,
) -> Result<[Experiment; 2], String> {
    let devices = suspects.iter().enumerate().map(|(turn, group)| {
        choose_device(plans, group, turn, fleet)
            .ok_or_else(|| format!("no usable {} device could time it again", group.pool))
    });
    let devices: Vec<_> = devices.collect::<Result<_, _>>()?;
    Ok([0, 1].map(|side| {
        let cases = suspects.iter().zip(&devices).map(|(group, &device)| Selected {
            task: group.tasks[side],
            names: group.cases.iter().map(|(name, _)| name.clone()).collect(),
            pool: group.pool.clone(),
            devices: BTreeSet::from([device.clone()]),
        });
        let (build, retry) = (Arc::clone(&plans[side]), plans[side].retry);
        Experiment { build, cases: cases.collect(), repeats, suffix: TIMING_SUFFIX, retry }
    }))
}

/// A lab's if there is one. `turn` spreads the work over those that are alike.
fn choose_device<'a>(
    plans: &[Arc<Plan>; 2],
    Suspects { tasks, pool, .. }: &Suspects,
    turn: usize,
    fleet: &'a Fleet,
) -> Option<&'a DeviceName> {
    let groups = fleet.usable().filter(|(profile, _)| {
        profile.pool == *pool
            && plans.iter().zip(tasks).all(|(plan, &task)| plan.admits(task, profile))
    });
    let (_, devices) = groups.min_by_key(|(profile, _)| profile.volunteer.is_some())?;
    devices.iter().nth(turn % devices.len())
}
