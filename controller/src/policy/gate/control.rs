//! The control run: a few cases of each new cause, with the last good build on the device where they
//! failed, and then with the new build again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gfxfarm_jobs::device::version_differences;
use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::job::Retry;
use gfxfarm_jobs::report::{Answer, Blame, Status};
use gfxfarm_jobs::text::list;

use super::causes::Cause;
use crate::policy::blame::Budget;
use crate::policy::fleet::Fleet;
use crate::policy::model::{Plan, Profile};
use crate::policy::plan::{Experiment, Selected};
use crate::policy::results::{Results, Score, Scorecard};

const DEVICES_PER_CAUSE: usize = 2;
/// One failure could be chance.
const ATTEMPTS: u32 = 2;

pub enum Control {
    /// Why it has not been run.
    Missing(String),
    /// With the baseline's build, and with the run's.
    Ran(Box<[Results; 2]>),
}

/// Takes the baseline's plan and the run's. The error says why there can be no control.
pub fn control_experiments(
    plans: &[Arc<Plan>; 2],
    card: &Scorecard,
    causes: &[Cause],
    fleet: &Fleet,
) -> Result<[Plan; 2], String> {
    let mut budgets = Vec::from_iter(card.tasks.iter().map(|task| task.budget_left));
    let mut chosen: BTreeMap<_, BTreeSet<String>> = BTreeMap::new();
    let mut why_not = "no device on which it failed can take a control run";
    for cause in causes {
        let Some(tasks) = cause.key.baseline_task.map(|it| [it, cause.key.task]) else { continue };
        for (device, profile, names) in places(cause, tasks, plans, card, fleet) {
            // Each build may need a launch for each case, should they crash.
            let hangs = if cause.failure.is_hang { 2 * ATTEMPTS } else { 0 };
            let cost = Budget { launches: 2 * names.len() as u32, hangs };
            let Some(left) = budgets[cause.key.task].and_then(|it| it.after(cost)) else {
                why_not = "the budget for experiments is spent";
                continue;
            };
            budgets[cause.key.task] = Some(left);
            chosen.entry((tasks, device, &profile.pool)).or_default().extend(names.clone());
        }
    }
    if chosen.is_empty() {
        return Err(why_not.to_owned());
    }
    Ok([0, 1].map(|side| {
        let cases = chosen.iter().map(|(&(tasks, device, pool), names)| Selected {
            task: tasks[side],
            names: names.clone(),
            pool: pool.clone(),
            device: device.clone(),
        });
        let experiment = Experiment {
            build: &plans[side],
            cases: cases.collect(),
            repeats: 1,
            enough_failures: None,
            purpose: "control",
            retry: Retry { attempts: ATTEMPTS, confirm: 0, ..plans[side].retry },
            priority: plans[1].priority,
        };
        experiment.plan()
    }))
}

/// The devices that are to try the cause, each with its cases. They are the lab's if it saw any.
fn places<'a>(
    cause: &'a Cause,
    tasks: [usize; 2],
    plans: &[Arc<Plan>; 2],
    card: &'a Scorecard,
    fleet: &'a Fleet,
) -> Vec<(&'a DeviceName, &'a Profile, &'a BTreeSet<String>)> {
    let known = cause.samples.iter().filter_map(|(&index, names)| {
        let (name, _) = card.devices.get(index as usize)?;
        Some((name, fleet.device(name)?, names))
    });
    let has_lab = known.clone().any(|(_, device, _)| device.profile().volunteer.is_none());
    let fit = known.filter(|(_, device, _)| {
        let profile = device.profile();
        device.is_usable()
            && profile.volunteer.is_none() == has_lab
            && !(cause.failure.is_hang && profile.is_spared_hangs())
            && plans.iter().zip(tasks).all(|(plan, task)| plan.admits(task, profile))
    });
    let places = fit.map(|(name, device, names)| (name, device.profile(), names));
    places.take(DEVICES_PER_CAUSE).collect()
}

/// One case on one device, with each build.
struct Trial<'a> {
    name: &'a str,
    device: &'a DeviceName,
    old: &'a Score,
    new: Option<&'a Score>,
}

impl Control {
    /// `run` and `baseline` are those that the gate compares.
    pub fn answer(&self, cause: &Cause, run: &Results, baseline: Option<&Results>) -> Blame {
        let own = &cause.failure.blame;
        let untried = |why: &str| own.answer.because(format!("{}; {why}", own.experiment));
        let (old, new, baseline, task) = match (self, baseline.zip(cause.key.baseline_task)) {
            (_, None) => return own.clone(),
            (Control::Missing(why), _) => return untried(why),
            (Control::Ran(both), Some((baseline, task))) => (&both[0], &both[1], baseline, task),
        };
        let trials = trials(cause, &run.card, old, new);
        let passes = |score: &Score| score.status == Status::Passed;
        let fails = |score: &Score| score.failure().is_some_and(|it| cause.key.matches(it));
        if let Some(trial) = trials.iter().find(|it| passes(it.old) && it.new.is_some_and(fails)) {
            let device = trial.device;
            return Answer::Build
                .because(format!("the last good build passes on the same device, {device}"));
        }
        let Some(first) = trials.first() else { return untried("it had no control run") };
        let device = first.device;
        if trials.iter().all(|trial| fails(trial.old)) {
            let changes = what_changed(first, &old.card, baseline, task);
            return Answer::Machine
                .because(format!("the last good build now fails too on {device}; {changes}"));
        }
        let has_passed = |score: &Score| matches!(score.status, Status::Passed | Status::Flaky);
        if trials.iter().all(|trial| trial.new.is_some_and(has_passed)) {
            return Answer::Intermittent.because(format!("it passed when tried again on {device}"));
        }
        Answer::NotKnown.because(format!("the control run on {device} settled nothing"))
    }
}

fn trials<'a>(
    cause: &Cause,
    card: &Scorecard,
    old: &'a Results,
    new: &'a Results,
) -> Vec<Trial<'a>> {
    let (own, mut trials) = (&card.tasks[cause.key.task].place, Vec::new());
    let is_sampled = |name: &str| cause.samples.values().flatten().any(|it| it == name);
    for (index, task) in new.card.tasks.iter().enumerate().take(old.card.tasks.len()) {
        let (its, part) = (&task.place, &card.tasks[cause.key.task].part);
        if (&its.suite, &its.variant, &its.target, &task.part)
            != (&own.suite, &own.variant, &own.target, part)
        {
            continue;
        }
        trials.extend(old.cases(index).filter(|(name, _)| is_sampled(name)).filter_map(
            |(name, score)| {
                let again = new.cases(index).find(|(other, _)| *other == name).map(|(_, it)| it);
                Some(Trial { name, device: &old.card.device(score)?.0, old: score, new: again })
            },
        ));
    }
    trials
}

/// Both sides ran the baseline's build, so a runtime that came with it does not differ.
fn what_changed(trial: &Trial, control: &Scorecard, baseline: &Results, task: usize) -> String {
    let pass = baseline.cases(task).find(|(name, _)| *name == trial.name);
    let passed_on = pass.and_then(|(_, score)| baseline.card.device(score)).map(|(name, _)| name);
    let earlier = [Some(trial.device), passed_on].into_iter().flatten();
    let mut earlier = earlier.filter_map(|device| baseline.card.versions.get_key_value(device));
    let Some((now, (device, then))) = control.versions.get(trial.device).zip(earlier.next()) else {
        return "its versions were not recorded for both runs".to_owned();
    };
    let since = match device == trial.device {
        true => "since the baseline".to_owned(),
        false => format!("from {device} in the baseline"),
    };
    match version_differences(now, then) {
        none if none.is_empty() => format!("no version has changed {since}"),
        changes => format!("changed {since}: {}", list(changes)),
    }
}
