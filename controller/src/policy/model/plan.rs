//! What a run is to do: its targets and tasks, fixed when it is submitted.

use std::collections::BTreeSet;
use std::time::Duration;

use gfxfarm_jobs::ability::Ability;
use gfxfarm_jobs::blob::{Digest, Tree};
use gfxfarm_jobs::id::{DeviceName, RunId};
use gfxfarm_jobs::job::{Retry, Vars};
use gfxfarm_jobs::report::origin;
use gfxfarm_jobs::signing::{PublicKey, Signature};
use gfxfarm_jobs::target::{Pool, Target};
use gfxfarm_jobs::wire::BuildManifest;
use gfxfarm_jobs::wire::{Choice, Place, RunTags};
use serde::{Deserialize, Serialize};

use super::device::Profile;
use super::gate_settings::GateSettings;
use super::ids::TaskIndex;
use super::line::LinePlace;
use super::listing::{KnownListing, Listed, ListingKey};
use super::subset::CaseChoice;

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
    #[serde(rename = "terms")]
    pub gate: GateSettings,
    /// It gets no device while this run is open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<RunId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: RunTags,
    #[serde(default, skip_serializing_if = "is_default")]
    pub submitter: Submitter,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Submitter {
    #[default]
    Trusted,
    Schedule,
    /// The `change` token of this id.
    Untrusted(String),
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TargetPlan {
    pub devices: Target,
    pub required: bool,
    pub build: Option<Tree>,
    pub build_signature: Option<Signature>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifest: Option<BuildManifest>,
    /// The position among the job's `targets` that it came from.
    pub entry: usize,
}

/// One part of one suite's variant on one target: a listing and its cases.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskPlan {
    /// A position in [`Plan::targets`].
    pub target: usize,
    pub choice: SuitePart,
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
    /// Whether one process runs many of its cases.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shares_process: bool,
    /// Whether a pass needs the files that its shard sends at its end.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_outputs: bool,
    /// Whether its passes hold data, which must not come from a quarantined device.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_tuning: bool,
    /// Whether a program makes its listing, which may then differ between hosts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_listed_by_program: bool,
    /// Whether a program in the build makes its listing, which later runs can then use.
    #[serde(default)]
    pub is_listed_by_build: bool,
    #[serde(default)]
    pub known_listings: Vec<KnownListing>,
    /// Only in an experiment.
    #[serde(default)]
    pub fixed: Option<FixedWork>,
}

/// Picks one thing to run out of a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SuitePart {
    /// The position among the job's `targets`.
    pub entry: usize,
    pub suite: String,
    pub variant: Option<String>,
    /// Empty where the suite's kind has only one.
    pub part: String,
}

/// Makes a task run only these cases, and only on these devices.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FixedWork {
    /// The first release gave a listing, in place of `names` and `repeats`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listed: Option<Listed>,
    pub devices: BTreeSet<DeviceName>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub names: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub repeats: u32,
    /// The rest is left unrun once so many have failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enough_failures: Option<u32>,
}

impl Submitter {
    pub fn may_act_on(&self, run: &Plan) -> bool {
        !matches!(self, Submitter::Untrusted(_)) || *self == run.submitter
    }
}

impl From<SuitePart> for Choice {
    fn from(SuitePart { entry, suite, variant, part }: SuitePart) -> Choice {
        Choice { entry, suite, variant, part }
    }
}

impl Plan {
    /// A plan with no work in it.
    pub fn empty(name: String, job: Digest) -> Plan {
        Plan {
            name,
            job,
            signature: None,
            files: None,
            set: Vars::default(),
            priority: 0,
            trust: Vec::new(),
            audit_seed: 0,
            retry: Retry::default(),
            deadline: Duration::ZERO,
            targets: Vec::new(),
            tasks: Vec::new(),
            gaps: Vec::new(),
            notes: Vec::new(),
            gate: GateSettings::default(),
            after: None,
            tags: RunTags::default(),
            submitter: Submitter::default(),
        }
    }

    pub fn is_drill(&self) -> bool {
        self.tasks.iter().any(|task| task.drill)
    }

    pub fn is_experiment(&self) -> bool {
        self.tasks.iter().any(|task| task.fixed.is_some())
    }

    /// `None` for a side run.
    pub fn line_place(&self) -> Option<LinePlace> {
        let is_side_run = self.tags.is_side_run() || self.is_experiment();
        (!is_side_run).then(|| LinePlace::of(&self.tags.builds, &self.set))
    }

    /// Whether this run makes that one pointless. Parts of a job at one commit may run side by side.
    pub fn supersedes(&self, other: &Plan) -> bool {
        let Some((own, its)) = self.tags.change.as_ref().zip(other.tags.change.as_ref()) else {
            return false;
        };
        let is_same_part = self.set == other.set && self.tags.selection == other.tags.selection;
        self.name == other.name
            && own.id == its.id
            && (own.commit.is_none() || own.commit != its.commit || is_same_part)
            && self.submitter.may_act_on(other)
    }

    /// `None` if the task runs each of its program's cases, once.
    pub fn case_choice(&self, task: TaskIndex) -> Option<CaseChoice> {
        if let Some(FixedWork { listed, names, repeats, .. }) = &self.tasks[task].fixed {
            let (names, repeats) = (names.clone(), *repeats);
            return listed.is_none().then(|| CaseChoice { names, repeats, patterns: Vec::new() });
        }
        let selection = self.tags.selection.as_ref()?;
        let (patterns, repeats) = (selection.patterns.clone(), selection.repeat.unwrap_or(1));
        (!patterns.is_empty() || repeats > 1).then(|| CaseChoice {
            patterns,
            repeats,
            names: BTreeSet::new(),
        })
    }

    /// False only for a device that an experiment or a selection has not chosen.
    pub fn lets_run(&self, task: TaskIndex, device: &DeviceName) -> bool {
        self.tasks[task].fixed.as_ref().is_none_or(|fixed| fixed.devices.contains(device))
            && self.tags.selection.as_ref().is_none_or(|selection| selection.has_device(device))
    }

    /// Whether a device of this kind fits the task, and its agent can and will run it.
    pub fn admits(&self, task: TaskIndex, device: &Profile) -> bool {
        self.fits(task, device)
            && self.missing_ability(task, device).is_none()
            && device.publisher.as_ref().is_none_or(|key| self.unsigned(task, key).is_none())
    }

    pub fn missing_ability(&self, task: TaskIndex, device: &Profile) -> Option<Ability> {
        self.tasks[task].abilities.difference(&device.abilities).next().copied()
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
        let selected = self.tags.selection.as_ref().map_or(&[][..], |it| &it.targets);
        device.is_in(&self.targets[task.target].devices)
            && (selected.is_empty() || selected.iter().any(|target| device.is_in(target)))
            && task.narrowed.iter().any(|target| device.is_in(target))
            && !(task.drill && device.drives_display)
            && task.pool.as_ref().is_none_or(|pool| *pool == device.pool)
    }

    pub fn target_of(&self, task: TaskIndex) -> &TargetPlan {
        &self.targets[self.tasks[task].target]
    }

    pub fn place(&self, task: TaskIndex) -> Place {
        let TaskPlan { choice, pool, .. } = &self.tasks[task];
        Place {
            suite: choice.suite.clone(),
            variant: choice.variant.clone(),
            target: self.target_of(task).devices.to_string(),
            pool: pool.clone(),
        }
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

    pub fn tasks_of(&self, target: usize) -> impl Iterator<Item = TaskIndex> {
        (0..self.tasks.len()).filter(move |&task| self.tasks[task].target == target)
    }

    /// `None` if the listing could change while the job and the build stay the same.
    pub fn listing_key(&self, task: TaskIndex) -> Option<ListingKey> {
        let build = self.target_of(task).build.as_ref()?.digest();
        self.tasks[task].is_listed_by_build.then(|| ListingKey { build, task: self.describe(task) })
    }

    pub fn known_listing(&self, task: TaskIndex, pool: &Pool) -> Option<&KnownListing> {
        self.tasks[task].known_listings.iter().find(|known| known.pool == *pool)
    }

    /// For an experiment, whose task is to run with another build than its job was submitted with.
    pub fn replace_build(
        &mut self,
        task: TaskIndex,
        build: Option<Tree>,
        signature: Option<Signature>,
        manifest: Option<BuildManifest>,
    ) {
        let target = &mut self.targets[self.tasks[task].target];
        (target.build, target.build_signature, target.manifest) = (build, signature, manifest);
        self.tasks[task].known_listings.clear();
    }

    /// Gives the target's position, and adds it if no task has needed it yet.
    pub fn add_target(&mut self, target: &TargetPlan) -> usize {
        let is_same =
            |other: &TargetPlan| other.devices == target.devices && other.build == target.build;
        if let Some(position) = self.targets.iter().position(is_same) {
            self.targets[position].required |= target.required;
            return position;
        }
        self.targets.push(target.clone());
        self.targets.len() - 1
    }
}
