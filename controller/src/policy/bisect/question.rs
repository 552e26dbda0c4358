//! What a bisection asks: which case, on which device, over which builds, and what counts as bad.

use std::time::Duration;

use gfxfarm_jobs::id::{DeviceName, RunId};
use gfxfarm_jobs::job::Retry;
use gfxfarm_jobs::report::{SUITE_CASE, Status};
use gfxfarm_jobs::target::Pool;
use gfxfarm_jobs::wire::{Place, Publication, SubmittedBuild};
use serde::{Deserialize, Serialize};

use super::search::{Observation, Search, Test, Trial};
use crate::policy::fleet::Fleet;
use crate::policy::gate::is_slower;
use crate::policy::model::{Plan, Profile, TaskIndex};
use crate::policy::plan::{Experiment, Selected};
use crate::policy::results::{FailureKind, Results, Score, Scorecard};

/// Stored as JSON, so a field may be added, with a default, but never renamed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Question {
    /// The run whose job is used.
    pub run: RunId,
    pub job: String,
    task: TaskIndex,
    pub place: Place,
    pub case: String,
    pub device: DeviceName,
    pool: Pool,
    /// Oldest first, and last the run's own.
    pub builds: Vec<Candidate>,
    /// Empty for a slowdown.
    kinds: Vec<FailureKind>,
    before: Before,
    priority: i8,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Candidate {
    pub publication: Publication,
    /// `None` once retention has let it go.
    pub build: Option<SubmittedBuild>,
}

/// What the case did when it was last seen without this failure, which counts as good.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Before {
    Passed,
    WasAbsent,
    WasSkipped,
    Failed(Vec<FailureKind>),
}

/// The case in one run.
pub struct Sighting {
    pub card: Scorecard,
    /// When its build was published.
    pub published_at: u64,
    /// By the gate.
    pub is_accepted: bool,
    /// `None` if its suite was listed without it.
    pub score: Option<Score>,
}

impl Question {
    /// `earlier` are the line's runs of older builds, newest first. The error says why there is
    /// nothing to bisect.
    pub fn new(
        (plan, task, case): (&Plan, TaskIndex, &str),
        (own, earlier): (&Sighting, &[Sighting]),
        builds: Vec<Candidate>,
        fleet: &Fleet,
        (budget, priority): (Duration, i8),
    ) -> Result<(Question, Search), String> {
        let score = own.score.as_ref().filter(|_| case != SUITE_CASE);
        let score = score.ok_or("a suite's own failure cannot be run by itself")?;
        let kinds = score.kinds().to_vec();
        let (test, good) = match kinds.as_slice() {
            [] => slowdown(&own.card, score, earlier).ok_or(match score.status {
                Status::Skipped | Status::NotRun => "it did not run",
                _ => "it neither failed nor was slower than with an older build",
            })?,
            kinds => {
                let is_hang = kinds.iter().any(FailureKind::is_hang);
                (Test::Failure { is_hang }, earlier.iter().find(|it| before(it, score).is_some()))
            }
        };
        if builds.len() < 2 {
            return Err("its channel has no older build".to_owned());
        }
        let is_hang = matches!(test, Test::Failure { is_hang: true });
        let (device, profile) = choose_device((plan, task), &own.card, score, is_hang, fleet)
            .ok_or("no device of the kind that ran it can take it now")?;
        let is_runnable = |candidate: &Candidate| {
            candidate.build.as_ref().is_some_and(|build| {
                let signer = build.signature.as_ref().map(|signature| &signature.signer);
                profile.publisher.as_ref().is_none_or(|key| signer == Some(key))
            })
        };
        let position = |seen: &Sighting| {
            builds.iter().position(|it| it.publication.published_at == seen.published_at)
        };
        let search = Search {
            test,
            runnable: builds.iter().map(is_runnable).collect(),
            last_seen_good: good.and_then(position),
            budget,
            steps: Vec::new(),
        };
        let question = Question {
            run: own.card.summary.run.clone(),
            job: own.card.summary.job.clone(),
            task,
            place: own.card.tasks[task].place.clone(),
            case: case.to_owned(),
            device: device.clone(),
            pool: profile.pool.clone(),
            before: good.and_then(|it| before(it, score)).unwrap_or(Before::Passed),
            builds,
            kinds,
            priority,
        };
        Ok((question, search))
    }

    /// Whether both are about the same thing going wrong.
    pub fn has_symptom_of(&self, other: &Question) -> bool {
        let is_shared = |own: &FailureKind| other.kinds.iter().any(|it| it.resembles(own));
        self.kinds.iter().any(is_shared) || (self.kinds.is_empty() && other.kinds.is_empty())
    }

    /// `original` is the plan of [`Question::run`]. `None` for a build that is gone.
    pub fn plan(&self, original: &Plan, trial: Trial) -> Option<Plan> {
        let Candidate { publication, build } = self.builds.get(trial.build)?;
        let SubmittedBuild { tree, signature, manifest, .. } = build.clone()?;
        let (names, pool, device) =
            ([self.case.clone()].into(), self.pool.clone(), self.device.clone());
        let experiment = Experiment {
            build: original,
            cases: vec![Selected { task: self.task, names, pool, device }],
            repeats: trial.repeats,
            // Where good builds fail too, in their own way, one failure says nothing.
            enough_failures: trial
                .enough_failures
                .filter(|_| !matches!(self.before, Before::Failed(_))),
            purpose: "bisection",
            retry: Retry { attempts: 1, confirm: 0, ..original.retry },
            priority: self.priority,
        };
        let mut plan = experiment.plan();
        plan.replace_build(0, Some(tree), signature, manifest);
        plan.tags.builds = vec![publication.clone()];
        Some(plan)
    }

    /// Takes the results of the run that [`Question::plan`] made, and its time on the device.
    pub fn observe(&self, trial: Trial, results: &Results, seconds: f64) -> Observation {
        let mut seen = Observation { seconds, ..Observation::default() };
        let cases = || (0..results.scores.len()).flat_map(|task| results.cases(task));
        let own = || cases().filter(|(name, _)| *name == self.case).map(|(_, score)| score);
        let is_absent = cases().next().is_none() && results.card.listings().next().is_some();
        let has_kind =
            |score: &Score, kinds: &[FailureKind], like: fn(&FailureKind, &FailureKind) -> bool| {
                score.kinds().iter().any(|own| kinds.iter().any(|other| like(own, other)))
            };
        for score in own() {
            seen.hangs += u32::from(score.kinds().iter().any(FailureKind::is_hang));
            match (&self.before, score.status) {
                (Before::Failed(old), _) if has_kind(score, old, FailureKind::is_same_as) => {
                    seen.passes += 1;
                }
                _ if has_kind(score, &self.kinds, FailureKind::resembles) => seen.failures += 1,
                (Before::WasSkipped, Status::Skipped) => seen.passes = trial.repeats,
                (_, Status::Passed) => seen.passes += 1,
                _ => {}
            }
        }
        if is_absent && matches!(self.before, Before::WasAbsent) {
            seen.passes = trial.repeats;
        }
        let mut times = Vec::from_iter(own().filter_map(|score| Some(score.timing()?.kernel_ms)));
        times.sort_by(f64::total_cmp);
        let is_timed = self.kinds.is_empty();
        seen.kernel_ms = times.get(times.len() / 2).copied().filter(|_| is_timed);
        if seen.passes + seen.failures == 0 || (is_timed && seen.kernel_ms.is_none()) {
            let reason = cases().find_map(|(_, score)| score.reason());
            seen.problem = Some(reason.unwrap_or("it does not have the case").to_owned());
        }
        seen
    }
}

/// `None` if it tells nothing of a time before the failure of `now`.
fn before(seen: &Sighting, now: &Score) -> Option<Before> {
    let Some(score) = &seen.score else { return Some(Before::WasAbsent) };
    match score.status {
        Status::Passed => Some(Before::Passed),
        Status::Skipped => Some(Before::WasSkipped),
        // Only a build that the gate accepted shows what the line is content with.
        Status::Failed if seen.is_accepted && now.fails_otherwise_than(score) => {
            Some(Before::Failed(score.kinds().to_vec()))
        }
        _ => None,
    }
}

/// Against the newest run in which the case was faster by more than the job's rules allow.
fn slowdown<'a>(
    card: &Scorecard,
    score: &Score,
    earlier: &'a [Sighting],
) -> Option<(Test, Option<&'a Sighting>)> {
    let ((pool, slow), rules) = (card.timed(score)?, &card.gate.rules.performance);
    earlier.iter().find_map(|seen| {
        let (same_pool, fast) = seen.card.timed(seen.score.as_ref()?)?;
        let (ratio, repeats) = (slow.kernel_ms / fast.kernel_ms, rules.repeats.0 as u32);
        (pool == same_pool && is_slower([fast.kernel_ms, slow.kernel_ms], rules))
            .then_some((Test::Slowdown { ratio, repeats }, Some(seen)))
    })
}

/// One of the lab's if it has any, and then one that showed it if that is usable.
fn choose_device<'a>(
    (plan, task): (&Plan, TaskIndex),
    card: &Scorecard,
    score: &Score,
    is_hang: bool,
    fleet: &'a Fleet,
) -> Option<(&'a DeviceName, &'a Profile)> {
    let failed_on = score.note.iter().flat_map(|note| &note.failed_on);
    let mut showed = Vec::from_iter(failed_on.filter_map(|&it| card.devices.get(it as usize)));
    showed.extend(card.device(score).filter(|_| showed.is_empty()));
    let groups = fleet.usable().filter(|(profile, _)| {
        showed.iter().any(|(_, pool)| *pool == profile.pool)
            && plan.admits(task, profile)
            && !(is_hang && profile.is_spared_hangs())
    });
    let devices = groups.flat_map(|(profile, names)| names.iter().map(move |name| (name, profile)));
    devices.min_by_key(|(name, profile)| {
        (profile.volunteer.is_some(), showed.iter().all(|(own, _)| own != *name))
    })
}
