//! What a selection, a proposed change and an untrusted submitter each do to a job's plan.

use std::collections::BTreeSet;

use gfxfarm_jobs::ability::Ability;
use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::job::{BUILD_PLACEHOLDER, Job, Retry};
use gfxfarm_jobs::text::{list, suggestion};
use gfxfarm_jobs::wire::{MAX_REPEATS, RunSelection};

use crate::policy::model::{Plan, Profile, SuitePart, TaskIndex, TaskPlan};

/// Of each kind of choice.
const MAX_CHOICES: usize = 100;

/// Keeps only the selected tasks. The error says what matches nothing.
pub fn select(
    mut plan: Plan,
    job: &Job,
    selection: RunSelection,
    fleet: &[(DeviceName, Profile)],
) -> Result<Plan, String> {
    check_size(&selection)?;
    plan.tags.selection = Some(selection.clone());
    let RunSelection { suites, patterns, targets, devices, repeat } = &selection;
    let suite_names = || job.suites.iter().map(|suite| suite.name.as_str());
    if let Some(unknown) = suites.iter().find(|&name| suite_names().all(|own| own != name)) {
        let (hint, known) = (suggestion(unknown, suite_names()), list(suite_names()));
        return Err(format!("--suite {unknown}: the job has only {known}{hint}"));
    }
    if let Some(unknown) = devices.iter().find(|it| !fleet.iter().any(|(name, _)| it.covers(name)))
    {
        return Err(format!("--device {unknown}: there is no such device; `devices` lists them"));
    }

    let has_device = |task: TaskIndex, covers: &dyn Fn(&DeviceName) -> bool| {
        fleet.iter().any(|(name, profile)| covers(name) && plan.fits(task, profile))
    };
    let mut kept = Vec::from_iter((0..plan.tasks.len()).filter(|&task| {
        selection.has_suite(&plan.tasks[task].choice.suite)
            && selection.has_target(&plan.target_of(task).devices)
            && (devices.is_empty() || has_device(task, &|name| selection.has_device(name)))
    }));
    let lacks = |test: &dyn Fn(TaskIndex) -> bool| !kept.iter().any(|&task| test(task));
    if let Some(target) =
        targets.iter().find(|it| lacks(&|task| it.overlaps(&plan.target_of(task).devices)))
    {
        return Err(format!("--target {target}: nothing that is selected runs on it"));
    }
    if let Some(device) =
        devices.iter().find(|it| lacks(&|task| has_device(task, &|name| it.covers(name))))
    {
        return Err(format!("--device {device}: nothing that is selected runs on it"));
    }
    if let Some(suite) =
        suites.iter().find(|&it| lacks(&|task| plan.tasks[task].choice.suite == *it))
    {
        return Err(format!("--suite {suite}: it runs on none of the run's targets"));
    }
    // Most suites must be listed on a device before anyone knows their cases.
    let may_match = |task: TaskIndex, matches: &dyn Fn(&str) -> bool| {
        named_cases(job, &plan.tasks[task].choice)
            .is_none_or(|all| all.iter().any(|it| matches(it)))
    };
    if let Some(pattern) =
        patterns.iter().find(|it| lacks(&|task| may_match(task, &|name| it.matches(name))))
    {
        return Err(no_case_matches(&pattern.to_string()));
    }
    kept.retain(|&task| patterns.is_empty() || may_match(task, &|name| selection.has_case(name)));

    let mut plan = with_only(plan, &kept);
    // Whoever names a target, or has only optional ones left, wants a verdict on them.
    if targets.len() + devices.len() > 0 || plan.targets.iter().all(|target| !target.required) {
        plan.targets.iter_mut().for_each(|target| target.required = true);
    }
    if repeat.is_some() {
        plan.retry = Retry { attempts: 1, confirm: 0, ..plan.retry };
        plan.tasks.iter_mut().for_each(|task| task.needs.clear());
    }
    Ok(plan)
}

pub fn no_case_matches(pattern: &str) -> String {
    format!("--case {pattern}: no case matches; give a whole name, with * and ? as wildcards")
}

/// For a plan whose code may be a stranger's.
pub fn distrust(plan: &mut Plan) {
    if plan.priority > 0 {
        plan.priority = 0;
        plan.notes.push("the job's priority is lowered to 0, the most for a change token".into());
    }
    plan.tasks.iter_mut().for_each(|task| task.abilities.extend([Ability::UntrustedCode]));
    // Agents keep a build under its archives' digest, which a false manifest would misuse.
    plan.targets.iter_mut().for_each(|target| target.manifest = None);
}

fn check_size(selection: &RunSelection) -> Result<(), String> {
    let RunSelection { suites, patterns, targets, devices, repeat } = selection;
    if repeat.is_some_and(|repeat| !(1..=MAX_REPEATS).contains(&repeat)) {
        return Err(format!("--repeat takes 1 to {MAX_REPEATS}"));
    }
    match [suites.len(), patterns.len(), targets.len(), devices.len()] {
        counts if counts.iter().any(|&count| count > MAX_CHOICES) => {
            Err(format!("give at most {MAX_CHOICES} each of suites, cases, targets and devices"))
        }
        _ => Ok(()),
    }
}

fn named_cases(job: &Job, choice: &SuitePart) -> Option<Vec<String>> {
    let outline = job.suites.iter().find(|outline| outline.name == choice.suite)?;
    let (entry, variant) = (job.targets.get(choice.entry)?, choice.variant.as_deref());
    let suite = job.resolve(outline, entry, variant, BUILD_PLACEHOLDER).ok()?;
    let part = suite.parts.iter().find(|part| part.name == choice.part)?;
    Some(part.kind.named_cases()?.into_iter().map(String::from).collect())
}

/// `kept` is ascending. What is left out is neither needed by the rest nor missed by the gate.
fn with_only(whole: Plan, kept: &[TaskIndex]) -> Plan {
    let mut plan = Plan { targets: Vec::new(), tasks: Vec::new(), ..whole.clone() };
    for &index in kept {
        let (task, target) = (&whole.tasks[index], plan.add_target(whole.target_of(index)));
        let needs = task.needs.iter().filter_map(|need| kept.binary_search(need).ok()).collect();
        plan.tasks.push(TaskPlan { target, needs, ..task.clone() });
    }
    if !kept.is_empty() {
        plan.notes.append(&mut plan.gaps);
    }
    let suites = BTreeSet::from_iter(plan.tasks.iter().map(|task| &task.choice.suite));
    plan.gate.needed.retain(|suite| suites.contains(suite));
    plan.gate.named.retain(|named| plan.targets.iter().any(|it| named.target.covers(&it.devices)));
    plan
}
