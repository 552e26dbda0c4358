//! The experiments that time suspected slowdowns again: each build, on one and the same device.

use std::sync::Arc;

use gfxfarm_jobs::id::DeviceName;

use super::speed::Suspects;
use crate::policy::fleet::Fleet;
use crate::policy::model::Plan;
use crate::policy::plan::{Experiment, Selected};

/// Takes the baseline's plan and the run's. The error says which device is missing.
pub fn timing_experiments(
    plans: &[Arc<Plan>; 2],
    suspects: &[Suspects],
    repeats: usize,
    fleet: &Fleet,
) -> Result<[Plan; 2], String> {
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
            device: device.clone(),
        });
        let experiment = Experiment {
            build: &plans[side],
            cases: cases.collect(),
            repeats: repeats as u32,
            enough_failures: None,
            purpose: "timed again",
            retry: plans[side].retry,
            priority: plans[1].priority,
        };
        experiment.plan()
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
