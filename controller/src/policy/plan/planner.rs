//! Turns a job into targets and tasks, once, from the devices that the farm has at submission.

use std::collections::{BTreeMap, BTreeSet};

use gfxfarm_jobs::ability::Ability;
use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::inspect::Inventory;
use gfxfarm_jobs::job::{BUILD_PLACEHOLDER, Job, JobError, JobSource, Outline, Suite};
use gfxfarm_jobs::suite::{Part, Placement, Requirement};
use gfxfarm_jobs::target::{Pool, Target};
use gfxfarm_jobs::text::list;

use super::build::Build;
use super::gate_settings::gate_settings;
use crate::policy::model::{Plan, Profile, SuitePart, TargetPlan, TaskPlan};

const NO_TARGET: &str = "there was no target: the job names none, and the farm has no device";

/// `builds` has one item for each of the job's targets.
pub fn plan_job(
    job: &Job,
    digest: Digest,
    source: &JobSource,
    builds: &[Option<Build>],
    devices: &BTreeSet<Profile>,
) -> Result<Plan, JobError> {
    let mut plan = Plan {
        files: source.files.clone(),
        set: source.set.clone(),
        priority: job.priority,
        trust: job.trust.clone(),
        retry: job.retry,
        deadline: job.timeouts.run,
        gate: gate_settings(job, builds),
        ..Plan::empty(job.name.clone(), digest)
    };
    let planner = Planner { job, builds, devices };
    let targets = planner.targets(&mut plan.notes);
    for outline in in_order_of_need(&job.suites) {
        for variant in outline.variants() {
            planner.add_tasks(&mut plan, outline, variant, &targets)?;
        }
    }
    plan.notes.extend(planner.notes_on_code(&targets));
    let mut seen = BTreeSet::new();
    plan.notes.retain(|note| seen.insert(note.clone()));
    if plan.gaps.is_empty() {
        find_gaps(&mut plan, job);
    }
    Ok(plan)
}

fn find_gaps(plan: &mut Plan, job: &Job) {
    for Outline { name, .. } in &job.suites {
        if !plan.tasks.iter().any(|task| task.choice.suite == *name) {
            let is_needed = plan.gate.needed.contains(name);
            let list = if is_needed { &mut plan.gaps } else { &mut plan.notes };
            list.push(format!("the suite {name} applies to none of the run's targets"));
        }
    }
    for entry in job.targets.iter().filter(|entry| entry.required) {
        if !job.suites.iter().any(|suite| suite.applies_to(&entry.target)) {
            plan.gaps.push(format!("no suite applies to the target {}", entry.target));
        }
    }
}

/// Works out what each task asks of its agent, which the first release's plans do not say.
pub fn add_abilities(plan: &mut Plan, job: &Job) -> Result<(), JobError> {
    for task in &mut plan.tasks {
        let SuitePart { entry, suite, variant, part } = &task.choice;
        let outline = job.suites.iter().find(|outline| outline.name == *suite);
        let Some((outline, entry)) = outline.zip(job.targets.get(*entry)) else { continue };
        let suite = job.resolve(outline, entry, variant.as_deref(), BUILD_PLACEHOLDER)?;
        let own = suite.parts.iter().filter(|other| other.name == part);
        task.abilities.extend(own.flat_map(|part| abilities(job, part)));
    }
    Ok(())
}

struct Planner<'a> {
    job: &'a Job,
    builds: &'a [Option<Build>],
    devices: &'a BTreeSet<Profile>,
}

impl Planner<'_> {
    fn target(&self, entry: usize, devices: Target, required: bool) -> TargetPlan {
        let build = self.builds[entry].as_ref().map(|build| build.tree.clone());
        let build_signature = self.builds[entry].as_ref().and_then(|build| build.signature.clone());
        let manifest = self.builds[entry].as_ref().and_then(|build| build.manifest.clone());
        TargetPlan { devices, required, build, build_signature, manifest, entry }
    }

    /// One for each architecture and OS that an entry finds. An entry that finds none stays as it
    /// is, so that its work waits and is missed.
    fn targets(&self, notes: &mut Vec<String>) -> Vec<TargetPlan> {
        let mut entries: Vec<_> = self.job.targets.iter().enumerate().collect();
        // Where two entries find the same target, the one that names it more exactly has it.
        entries.sort_by_key(|(_, entry)| {
            let arch = entry.target.arch.as_ref();
            (arch.is_none(), arch.is_some_and(|arch| arch.is_family()), entry.target.os.is_none())
        });
        let mut targets: Vec<TargetPlan> = Vec::new();
        for (index, entry) in entries {
            let mut found = BTreeMap::new();
            for device in self.devices.iter().filter(|device| device.is_in(&entry.target)) {
                *found.entry((&device.pool.arch, device.pool.os)).or_default() |=
                    device.volunteer.is_none();
            }
            if entry.target.arch.is_none() {
                let foreign = self.not_made_for(index, found.keys().map(|(arch, _)| arch.as_str()));
                found.retain(|(arch, _), _| !foreign.contains(arch.as_str()));
                notes.extend(foreign.iter().map(|arch| {
                    format!("{arch} is left out, since the build was not made for it")
                }));
            }
            if found.is_empty() && entry.target != Target::default() {
                targets.push(self.target(index, entry.target.clone(), entry.required));
            }
            let any_in_lab = found.values().any(|&in_lab| in_lab);
            for (&(arch, os), &in_lab) in &found {
                let devices =
                    Target { arch: arch.parse().ok(), os: Some(os), ..entry.target.clone() };
                // A target that only volunteers have is optional, or their joining could hold up a nightly.
                let asked_for = in_lab || !any_in_lab || entry.target.arch == devices.arch;
                if !targets.iter().any(|other| other.devices.to_string() == devices.to_string()) {
                    targets.push(self.target(index, devices, entry.required && asked_for));
                }
            }
            if let Some(family) = entry.target.arch.as_ref().filter(|_| !found.is_empty()) {
                let is_absent = |member: &&str| !found.keys().any(|(arch, _)| arch == member);
                let absent = list(family.known_members().filter(is_absent));
                if !absent.is_empty() {
                    notes.push(format!("of {family}, the farm has no {absent}"));
                }
            }
        }
        targets.sort_by_key(|target| target.entry);
        targets
    }

    /// Those of the GPUs that an entry's build is not for, such as a desktop's integrated one.
    /// If that is all of them, none is left out, so that the run shows what is wrong.
    fn not_made_for<'a>(
        &self,
        entry: usize,
        arches: impl Iterator<Item = &'a str>,
    ) -> BTreeSet<&'a str> {
        let Some(inventory) = self.inventory(entry) else { return BTreeSet::new() };
        let gpus = arches.filter(|arch| arch.starts_with("gfx"));
        let (own, foreign): (BTreeSet<_>, _) = gpus.partition(|arch| inventory.is_made_for(arch));
        if own.is_empty() { own } else { foreign }
    }

    fn inventory(&self, entry: usize) -> Option<&Inventory> {
        self.builds[entry].as_ref()?.inventory.as_ref()
    }

    fn add_tasks(
        &self,
        plan: &mut Plan,
        outline: &Outline,
        variant: Option<&str>,
        targets: &[TargetPlan],
    ) -> Result<(), JobError> {
        let mut checked_builds = Vec::new();
        for (index, entry) in self.job.targets.iter().enumerate() {
            if !outline.applies_to(&entry.target) {
                continue;
            }
            let suite = self.job.resolve(outline, entry, variant, BUILD_PLACEHOLDER)?;
            for part in &suite.parts {
                let new_task = |plan: &Plan, choice, target| TaskPlan {
                    abilities: abilities(self.job, part).collect(),
                    drill: part.kind.is_drill(),
                    can_repeat: part.kind.can_repeat(),
                    is_tuning: part.kind.is_tuning(),
                    shares_process: part.kind.shares_process(),
                    is_listed_by_program: part.kind.lister().is_some(),
                    is_listed_by_build: part
                        .kind
                        .lister()
                        .is_some_and(|it| it.starts_with(BUILD_PLACEHOLDER)),
                    ..task(plan, outline, &suite, choice, target)
                };
                let choice = SuitePart {
                    entry: index,
                    suite: outline.name.clone(),
                    variant: variant.map(str::to_owned),
                    part: part.name.to_owned(),
                };
                if part.placement == Placement::Once {
                    let target =
                        plan.add_target(&self.target(index, Target::default(), entry.required));
                    if !checked_builds.contains(&(part.name, target)) {
                        checked_builds.push((part.name, target));
                        let narrowed = vec![Target::default()];
                        let task = TaskPlan { narrowed, ..new_task(plan, choice, target) };
                        plan.tasks.push(task);
                    }
                    continue;
                }
                if targets.is_empty() {
                    plan.gaps = vec![NO_TARGET.to_owned()];
                }
                for target in
                    targets.iter().filter(|it| it.entry == index && outline.applies_to(&it.devices))
                {
                    let position = plan.add_target(target);
                    let task = new_task(plan, choice.clone(), position);
                    plan.tasks.extend(self.place(task, &suite, target, part.placement));
                }
            }
        }
        Ok(())
    }

    fn place(
        &self,
        task: TaskPlan,
        suite: &Suite,
        target: &TargetPlan,
        placement: Placement,
    ) -> Vec<TaskPlan> {
        let admitted = self.devices.iter().filter(|device| {
            device.is_in(&target.devices) && task.narrowed.iter().any(|target| device.is_in(target))
        });
        let pools = Vec::from_iter(admitted.map(|device| &device.pool).collect::<BTreeSet<_>>());
        let over = |pools: &[&Pool], pool| TaskPlan {
            pool,
            largest_gib: pools.iter().map(|pool| pool.memory_gib).max().unwrap_or(0),
            lacks: self.lacks(suite, target, pools),
            ..task.clone()
        };
        if placement == Placement::EachPool && !pools.is_empty() {
            pools.iter().map(|&pool| over(&[pool], Some(pool.clone()))).collect()
        } else {
            vec![over(&pools, None)]
        }
    }

    fn lacks(&self, suite: &Suite, target: &TargetPlan, pools: &[&Pool]) -> Option<String> {
        let inventory = self.inventory(target.entry).filter(|_| !suite.require.is_empty())?;
        let Target { arch, compute_units, os, .. } = &target.devices;
        let arch = arch.as_ref().filter(|arch| !arch.is_family())?;
        let sizes = pools.iter().map(|pool| Some(pool.compute_units));
        sizes.chain(pools.is_empty().then_some(*compute_units)).find_map(|units| {
            let support =
                inventory.support_for(&Vec::from_iter(suite.kinds()), arch.as_str(), units, *os);
            suite.require.iter().find_map(|&it| support.why_unmet(it).map(String::from))
        })
    }

    /// What `require: code` has passed over in each build, since none of the job's suites uses it.
    fn notes_on_code(&self, targets: &[TargetPlan]) -> Vec<String> {
        let suites = Vec::from_iter(self.job.every_suite().filter_map(|(_, suite)| suite.ok()));
        if !suites.iter().any(|suite| suite.require.contains(&Requirement::Code)) {
            return Vec::new();
        }
        let kinds = Vec::from_iter(suites.iter().flat_map(Suite::kinds));
        let notes = targets.iter().filter_map(|target| {
            let Target { arch, compute_units, os, .. } = &target.devices;
            let arch = arch.as_ref().filter(|arch| !arch.is_family())?.as_str();
            Some(self.inventory(target.entry)?.support_for(&kinds, arch, *compute_units, *os).notes)
        });
        notes.flatten().map(|note| format!("in the build, {note}")).collect()
    }
}

fn abilities(job: &Job, part: &Part) -> impl Iterator<Item = Ability> {
    part.kind.ability().into_iter().chain(job.has_newer_settings.then_some(Ability::NewerSettings))
}

fn task(
    plan: &Plan,
    outline: &Outline,
    suite: &Suite,
    choice: SuitePart,
    target: usize,
) -> TaskPlan {
    let is_needed = |other: &TaskPlan| {
        let theirs = &plan.targets[other.target];
        let checks_our_build =
            theirs.devices == Target::default() && theirs.build == plan.targets[target].build;
        (other.target == target || checks_our_build) && outline.needs.contains(&other.choice.suite)
    };
    // Looking at every earlier task is slow in a wide job.
    let earlier = if outline.needs.is_empty() { 0 } else { plan.tasks.len() };
    TaskPlan {
        target,
        choice,
        pool: None,
        narrowed: outline.targets.clone(),
        needs: (0..earlier).filter(|&other| is_needed(&plan.tasks[other])).collect(),
        queue_deadline: suite.timeouts.queue,
        retry_whole_shard: suite.retry_whole_shard,
        drill: false,
        largest_gib: 0,
        lacks: None,
        abilities: BTreeSet::new(),
        can_repeat: false,
        shares_process: false,
        has_outputs: !suite.outputs.is_empty(),
        is_tuning: false,
        is_listed_by_program: false,
        is_listed_by_build: false,
        known_listings: Vec::new(),
        fixed: None,
    }
}

/// The job has been checked for cycles, so each suite finds its place.
fn in_order_of_need(suites: &[Outline]) -> Vec<&Outline> {
    let mut ordered: Vec<&Outline> = Vec::new();
    loop {
        let is_placed = |name: &String| ordered.iter().any(|suite| suite.name == *name);
        match suites
            .iter()
            .find(|suite| !is_placed(&suite.name) && suite.needs.iter().all(is_placed))
        {
            Some(next) => ordered.push(next),
            None => return ordered,
        }
    }
}
