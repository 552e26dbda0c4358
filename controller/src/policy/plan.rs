//! Turns a job into targets and tasks, once, from the devices that the farm has at submission.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gfxfarm_jobs::ability::Ability;
use gfxfarm_jobs::blob::{Digest, Tree};
use gfxfarm_jobs::inspect::Inventory;
use gfxfarm_jobs::job::{BUILD_PLACEHOLDER, Job, JobError, JobSource, Outline, Retry, Suite, Vars};
use gfxfarm_jobs::report::origin;
use gfxfarm_jobs::signing::{PublicKey, Signature};
use gfxfarm_jobs::suite::{Part, Placement, Requirement};
use gfxfarm_jobs::target::{Pool, Target};
use gfxfarm_jobs::text::list;
use gfxfarm_jobs::wire::Choice;
use serde::{Deserialize, Serialize};

use super::Terms;
use super::event::TaskIndex;
use super::fleet::Profile;
use super::gate::Sample;
use super::listings::KnownListing;

const NO_TARGET: &str = "there was no target: the job names none, and the farm has no device";

pub struct Build {
    pub tree: Tree,
    pub inventory: Option<Inventory>,
    pub signature: Option<Signature>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    pub job: Digest,
    pub signature: Option<Signature>,
    pub files: Option<Tree>,
    /// The `--set` values.
    pub set: Vars,
    pub priority: i8,
    /// The volunteers whose word is enough for a release.
    pub trust: Vec<String>,
    /// Draws the volunteers' results that are repeated.
    pub audit_seed: u64,
    pub retry: Retry,
    pub deadline: Duration,
    pub targets: Vec<TargetPlan>,
    /// Each comes after those that it needs.
    pub tasks: Vec<TaskPlan>,
    /// Required work that no task stands for, which keeps the run from passing.
    pub gaps: Vec<String>,
    /// What else the job names and this run leaves out.
    pub notes: Vec<String>,
    pub terms: Terms,
    /// One for each task, in a run that only times cases again.
    pub samples: Vec<Sample>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TargetPlan {
    pub devices: Target,
    pub required: bool,
    pub build: Option<Tree>,
    pub build_signature: Option<Signature>,
    /// The position among the job's `targets` that it came from.
    entry: usize,
}

/// One part of one suite's variant on one target: a listing and its cases.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskPlan {
    /// A position in [`Plan::targets`].
    pub target: usize,
    pub choice: Choice,
    pub pool: Option<Pool>,
    /// The suite's own `targets`, one of which must admit a device as well.
    pub narrowed: Vec<Target>,
    pub needs: Vec<TaskIndex>,
    pub queue_deadline: Duration,
    pub retry_whole_shard: bool,
    pub drill: bool,
    /// The memory class of the largest device that could run it.
    pub largest_gib: u64,
    /// What the suite requires and the build does not have.
    pub lacks: Option<String>,
    /// What an agent must be able to do.
    #[serde(default)]
    pub abilities: BTreeSet<Ability>,
    /// Whether its program can run a case several times in one process.
    #[serde(default)]
    pub can_repeat: bool,
    /// Whether a program in the build makes its listing, which later runs can then use.
    #[serde(default)]
    pub is_listed_by_build: bool,
    #[serde(default)]
    pub known_listings: Vec<KnownListing>,
}

impl Plan {
    /// `builds` has one item for each of the job's targets.
    pub fn new(
        job: &Job,
        digest: Digest,
        source: &JobSource,
        builds: &[Option<Build>],
        devices: &BTreeSet<Profile>,
    ) -> Result<Plan, JobError> {
        let mut plan = Plan {
            name: job.name.clone(),
            job: digest,
            signature: None,
            files: source.files.clone(),
            set: source.set.clone(),
            priority: job.priority,
            trust: job.trust.clone(),
            audit_seed: 0,
            retry: job.retry,
            deadline: job.timeouts.run,
            targets: Vec::new(),
            tasks: Vec::new(),
            gaps: Vec::new(),
            notes: Vec::new(),
            terms: Terms::new(job, builds),
            samples: Vec::new(),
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
            plan.find_gaps(job);
        }
        Ok(plan)
    }

    fn find_gaps(&mut self, job: &Job) {
        for Outline { name, .. } in &job.suites {
            if !self.tasks.iter().any(|task| task.choice.suite == *name) {
                let is_needed = self.terms.needed.contains(name);
                let list = if is_needed { &mut self.gaps } else { &mut self.notes };
                list.push(format!("the suite {name} applies to none of the run's targets"));
            }
        }
        for entry in job.targets.iter().filter(|entry| entry.required) {
            if !job.suites.iter().any(|suite| suite.applies_to(&entry.target)) {
                self.gaps.push(format!("no suite applies to the target {}", entry.target));
            }
        }
    }

    pub fn admits(&self, task: TaskIndex, device: &Profile) -> bool {
        self.fits(task, device)
            && self.missing_ability(task, device).is_none()
            && device.publisher.as_ref().is_none_or(|key| self.unsigned(task, key).is_none())
    }

    pub fn missing_ability(&self, task: TaskIndex, device: &Profile) -> Option<Ability> {
        self.tasks[task].abilities.difference(&device.abilities).next().copied()
    }

    /// Works out what each task asks of its agent, which the first release's plans do not say.
    pub fn set_abilities(&mut self, job: &Job) -> Result<(), JobError> {
        for task in &mut self.tasks {
            let Choice { entry, suite, variant, part } = &task.choice;
            let outline = job.suites.iter().find(|outline| outline.name == *suite);
            let Some((outline, entry)) = outline.zip(job.targets.get(*entry)) else { continue };
            let suite = job.resolve(outline, entry, variant.as_deref(), BUILD_PLACEHOLDER)?;
            let own = suite.parts.iter().filter(|other| other.name == part);
            task.abilities.extend(own.flat_map(|part| abilities(job, part)));
        }
        Ok(())
    }

    /// What the task uses that this publisher has not signed: `job` or `build`.
    pub fn unsigned(&self, task: TaskIndex, publisher: &PublicKey) -> Option<&'static str> {
        let lacks = |it: &Option<Signature>| it.as_ref().is_none_or(|it| it.signer != *publisher);
        let TargetPlan { build, build_signature, .. } = self.target_of(task);
        let job = lacks(&self.signature).then_some("job");
        job.or((build.is_some() && lacks(build_signature)).then_some("build"))
    }

    /// Whether it is the kind of device that the task is for.
    pub fn fits(&self, task: TaskIndex, device: &Profile) -> bool {
        let task = &self.tasks[task];
        device.is_in(&self.targets[task.target].devices)
            && task.narrowed.iter().any(|target| device.is_in(target))
            && !(task.drill && device.drives_display)
            && task.pool.as_ref().is_none_or(|pool| *pool == device.pool)
    }

    pub fn target_of(&self, task: TaskIndex) -> &TargetPlan {
        &self.targets[self.tasks[task].target]
    }

    /// `databases/library on gfx1201:64/linux (16 GiB)`.
    pub fn describe(&self, task: TaskIndex) -> String {
        let TaskPlan { choice, pool, .. } = &self.tasks[task];
        let place =
            pool.as_ref().map_or_else(|| self.target_of(task).devices.to_string(), Pool::to_string);
        let suite = match choice.part.as_str() {
            "" => choice.suite.clone(),
            part => format!("{}/{part}", choice.suite),
        };
        origin(&suite, choice.variant.as_deref(), &place)
    }

    /// What a task has in common with those of other runs whose durations say something about it.
    pub fn history_key(&self, task: TaskIndex) -> String {
        format!("{}: {}", self.name, self.describe(task))
    }

    /// Adds the target if no task has needed it yet.
    pub(super) fn position_of(&mut self, target: &TargetPlan) -> usize {
        let same =
            |other: &TargetPlan| other.devices == target.devices && other.build == target.build;
        let position = self.targets.iter().position(same).unwrap_or_else(|| {
            self.targets.push(target.clone());
            self.targets.len() - 1
        });
        self.targets[position].required |= target.required;
        position
    }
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
        TargetPlan { devices, required, build, build_signature, entry }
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
                // A volunteer's joining must not give a nightly a new way to be held up.
                let asked_for = in_lab || !any_in_lab || entry.target.arch == devices.arch;
                if !targets.iter().any(|other| other.devices.to_string() == devices.to_string()) {
                    targets.push(self.target(index, devices, entry.required && asked_for));
                }
            }
            if let Some(family) = entry.target.arch.as_ref().filter(|_| !found.is_empty()) {
                let is_absent = |member: &&str| !found.keys().any(|(arch, _)| arch == member);
                let absent = list(family.known_members().filter(is_absent));
                notes.extend(
                    (!absent.is_empty()).then(|| format!("of {family}, the farm has no {absent}")),
                );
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
                    is_listed_by_build: part
                        .kind
                        .lister()
                        .is_some_and(|it| it.starts_with(BUILD_PLACEHOLDER)),
                    ..task(plan, outline, &suite, choice, target)
                };
                let choice = Choice {
                    entry: index,
                    suite: outline.name.clone(),
                    variant: variant.map(str::to_owned),
                    part: part.name.to_owned(),
                };
                if part.placement == Placement::Once {
                    let target =
                        plan.position_of(&self.target(index, Target::default(), entry.required));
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
                    let position = plan.position_of(target);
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

fn task(plan: &Plan, outline: &Outline, suite: &Suite, choice: Choice, target: usize) -> TaskPlan {
    let is_needed = |other: &TaskPlan| {
        let theirs = &plan.targets[other.target];
        let checks_our_build =
            theirs.devices == Target::default() && theirs.build == plan.targets[target].build;
        outline.needs.contains(&other.choice.suite) && (other.target == target || checks_our_build)
    };
    TaskPlan {
        target,
        choice,
        pool: None,
        narrowed: outline.targets.clone(),
        needs: (0..plan.tasks.len()).filter(|&other| is_needed(&plan.tasks[other])).collect(),
        queue_deadline: suite.timeouts.queue,
        retry_whole_shard: suite.retry_whole_shard,
        drill: false,
        largest_gib: 0,
        lacks: None,
        abilities: BTreeSet::new(),
        can_repeat: false,
        is_listed_by_build: false,
        known_listings: Vec::new(),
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
