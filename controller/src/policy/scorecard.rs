//! An ended run boiled down to one result for each case: all that the gate, comparisons and case
//! histories ever read of it.

use std::collections::{BTreeMap, HashMap};

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::{DeviceName, RunId};
use gfxfarm_jobs::job::Vars;
use gfxfarm_jobs::report::{Counts, SUITE_CASE, Status, TargetReport};
use gfxfarm_jobs::result::{CaseIndex, Measurement, Outcome};
use gfxfarm_jobs::suite::Listing;
use gfxfarm_jobs::target::{Pool, Target};
use gfxfarm_jobs::wire::{Execution, Place, RunSummary};
use serde::{Deserialize, Serialize};

use super::event::TaskIndex;
use super::history::round;
use super::ledger::Attempt;
use super::report::ruling;
use super::{Listings, Run, Terms, Time};

const REASON_CHARS: usize = 300;

/// Small, however many cases the run has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scorecard {
    pub summary: RunSummary,
    /// See [`Run::dated`].
    pub dated: Time,
    pub set: Vars,
    pub retry_of: Option<RunId>,
    pub drill: bool,
    /// It only timed some of another run's cases again.
    pub is_sample: bool,
    pub terms: Terms,
    /// What the job names and the run leaves out.
    pub notes: Vec<String>,
    pub targets: Vec<(Target, TargetReport)>,
    /// For each target, all but its failures that keeps it from passing.
    pub doubts: Vec<Vec<String>>,
    /// One for each task.
    pub sheets: Vec<Sheet>,
    pub devices: Vec<(DeviceName, Pool)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sheet {
    pub place: Place,
    pub part: String,
    /// A position in [`Scorecard::targets`].
    pub target: usize,
    pub listing: Option<Digest>,
    pub counts: Counts,
    pub has_pass: bool,
    /// What the suite requires and the build does not have.
    pub lacks: Option<String>,
    /// The `(suite)` case.
    pub own: Option<Score>,
    pub totals: Vec<Total>,
}

/// The timed cases of one model on one kind of device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Total {
    pub pool: Pool,
    pub model: Option<String>,
    pub cases: u64,
    pub kernel_ms: f64,
}

/// A position in [`Scorecard::devices`].
pub type DeviceIndex = u32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Score {
    pub status: Status,
    /// Of the last pass, or else of the last attempt.
    pub device: Option<DeviceIndex>,
    pub seconds: f32,
    /// A case that simply passed, and was not timed, has none.
    pub note: Option<Box<Note>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub reason: Option<String>,
    pub failed_on: Vec<DeviceIndex>,
    pub timing: Option<Timing>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// Above zero, and finite.
    pub kernel_ms: f64,
    pub solver: Option<String>,
    pub model: Option<String>,
}

/// A scorecard with all of its cases.
pub struct Results {
    pub card: Scorecard,
    /// For each sheet: its listing's `names`, then its `skipped`.
    pub scores: Vec<Vec<Score>>,
    pub listings: Listings,
}

/// A case, with its score before and after. It has at least one.
pub type Pair<'a> = (&'a str, Option<&'a Score>, Option<&'a Score>);

impl Score {
    fn unattempted(status: Status, reason: Option<&str>) -> Score {
        let note = Note { reason: reason.map(shorten), ..Note::default() };
        Score { status, device: None, seconds: 0.0, note: Some(Box::new(note)) }
    }

    pub fn reason(&self) -> Option<&str> {
        self.note.as_ref()?.reason.as_deref()
    }

    pub fn timing(&self) -> Option<&Timing> {
        self.note.as_ref()?.timing.as_ref()
    }
}

impl Scorecard {
    pub fn device(&self, score: &Score) -> Option<&(DeviceName, Pool)> {
        self.devices.get(score.device? as usize)
    }

    pub fn timed<'a>(&'a self, score: &'a Score) -> Option<(&'a Pool, &'a Timing)> {
        Some((&self.device(score)?.1, score.timing()?))
    }

    pub fn listings(&self) -> impl Iterator<Item = Digest> {
        self.sheets.iter().filter_map(|sheet| sheet.listing)
    }

    pub fn sheets_of(&self, target: usize) -> impl Iterator<Item = &Sheet> + Clone {
        self.sheets.iter().filter(move |sheet| sheet.target == target)
    }

    /// The sheet that means here what `other` means in its own run. Only checks that need no GPU
    /// can be there twice, once for each build, and `nth` tells those apart.
    pub fn sheet_like(&self, place: &Place, part: &str, nth: usize) -> Option<usize> {
        let alike =
            |&index: &usize| self.sheets[index].place == *place && self.sheets[index].part == part;
        (0..self.sheets.len()).filter(alike).nth(nth)
    }

    /// How many sheets of the same place and part come before this one.
    pub fn rank(&self, sheet: usize) -> usize {
        let Sheet { place, part, .. } = &self.sheets[sheet];
        self.sheets[..sheet].iter().filter(|it| it.place == *place && it.part == *part).count()
    }

    /// The sheet of `other` that means what this run's `sheet` does.
    pub fn counterpart(&self, sheet: usize, other: &Scorecard) -> Option<usize> {
        other.sheet_like(&self.sheets[sheet].place, &self.sheets[sheet].part, self.rank(sheet))
    }
}

impl Results {
    /// How often a case occurs in its list.
    pub fn occurrences(&self, sheet: usize, case: &str) -> u32 {
        let listing = self.card.sheets[sheet].listing.and_then(|digest| self.listings.get(&digest));
        listing.map_or(1, |listing| listing.occurrences_of(case))
    }

    pub fn cases(&self, sheet: usize) -> impl Iterator<Item = (&str, &Score)> {
        let Sheet { listing, own, .. } = &self.card.sheets[sheet];
        let listing = listing.and_then(|digest| self.listings.get(&digest));
        let listed = listing.into_iter().flat_map(|it| it.all_names()).zip(&self.scores[sheet]);
        own.iter().map(|own| (SUITE_CASE, own)).chain(listed)
    }
}

/// Matches two sheets' cases by name, in the order of `after` and then of those that it lacks.
pub fn paired<'a>(
    before: Option<(&'a Results, usize)>,
    after: Option<(&'a Results, usize)>,
) -> Vec<Pair<'a>> {
    let cases = |side: Option<(&'a Results, usize)>| {
        side.into_iter().flat_map(|(results, sheet)| results.cases(sheet))
    };
    let mut earlier: HashMap<_, _> = cases(before).collect();
    let mut pairs =
        Vec::from_iter(cases(after).map(|(name, score)| (name, earlier.remove(name), Some(score))));
    let gone = cases(before).filter(|(name, _)| earlier.contains_key(name));
    pairs.extend(gone.map(|(name, score)| (name, Some(score), None)));
    pairs
}

impl Run {
    pub fn results(&self, listings: Listings) -> Results {
        let mut devices = Vec::new();
        let mut device_of = |device: (DeviceName, Pool)| {
            devices.iter().position(|known| *known == device).unwrap_or_else(|| {
                devices.push(device);
                devices.len() - 1
            }) as DeviceIndex
        };
        let grants = self.ledger.shards.iter().map(|shard| &shard.grant);
        let shard_devices = Vec::from_iter(
            grants.map(|it| device_of((it.device.clone(), it.profile.pool.clone()))),
        );
        let targets = self.plan.targets.iter().map(|target| target.devices.clone());
        let doubts = |target| {
            let tasks = (0..self.tasks.len()).filter(|&it| self.plan.tasks[it].target == target);
            self.doubts(target, &Vec::from_iter(tasks.clone()), self.counts_of(tasks), &[])
        };
        let mut card = Scorecard {
            summary: self.summary(),
            dated: self.dated,
            set: self.plan.set.clone(),
            retry_of: self.retry_of.clone(),
            drill: self.plan.tasks.iter().any(|task| task.drill),
            is_sample: !self.plan.samples.is_empty(),
            terms: self.plan.terms.clone(),
            notes: self.plan.notes.clone(),
            targets: targets.zip(self.target_reports(&[])).collect(),
            doubts: (0..self.plan.targets.len()).map(doubts).collect(),
            sheets: Vec::new(),
            devices,
        };
        let mut scores = Vec::new();
        for (index, task) in self.tasks.iter().enumerate() {
            let listing = task.listing.as_ref().and_then(|listed| listings.get(&listed.digest));
            let skipped = listing.into_iter().flat_map(|listing| &listing.skipped);
            let skipped = skipped.map(|(_, why)| Score::unattempted(Status::Skipped, Some(why)));
            let listed = (0..task.cases.len()).map(|case| self.score(index, case, &shard_devices));
            let all = Vec::from_iter(listed.chain(skipped));
            card.sheets.push(self.sheet(index, totals(&card, &all, listing.map(|it| &**it))));
            scores.push(all);
        }
        Results { card, scores, listings }
    }

    fn sheet(&self, index: TaskIndex, totals: Vec<Total>) -> Sheet {
        let (task, plan) = (&self.tasks[index], &self.plan.tasks[index]);
        Sheet {
            place: Place {
                suite: plan.choice.suite.clone(),
                variant: plan.choice.variant.clone(),
                target: self.plan.target_of(index).devices.to_string(),
                pool: plan.pool.clone(),
            },
            part: plan.choice.part.clone(),
            target: plan.target,
            listing: task.listing.as_ref().map(|listed| listed.digest),
            counts: self.counts_of([index]),
            has_pass: task.cases.has_pass,
            lacks: plan.lacks.clone(),
            own: self.suite_case(index).map(|(status, reason)| {
                Score::unattempted(status.unwrap_or(Status::NotRun), reason.as_deref())
            }),
            totals,
        }
    }

    fn score(&self, task: TaskIndex, case: CaseIndex, shard_devices: &[DeviceIndex]) -> Score {
        let (status, reason) = ruling(&self.tasks[task], case);
        let status = status.unwrap_or(Status::NotRun);
        let attempts = self.tasks[task].cases.attempts(case);
        let device = |attempt: &Attempt| shard_devices[attempt.shard as usize];
        let pass = attempts.iter().rfind(|it| it.execution.outcome == Outcome::Passed);
        let pass = pass.filter(|_| matches!(status, Status::Passed | Status::Flaky));
        let failures = attempts.iter().filter(|it| it.execution.outcome.is_failure());
        let mut failed_on = Vec::from_iter(failures.map(device));
        failed_on.sort_unstable();
        failed_on.dedup();
        let timing = pass.and_then(|pass| timing(&pass.execution));
        let note = Note { reason: reason.as_deref().map(shorten), failed_on, timing };
        let telling = pass.or(attempts.last());
        Score {
            status,
            device: telling.map(device),
            seconds: telling.map_or(0.0, |attempt| round(attempt.execution.seconds.into())),
            note: (note != Note::default()).then(|| Box::new(note)),
        }
    }
}

fn timing(execution: &Execution) -> Option<Timing> {
    let measurements = &execution.details()?.measurements;
    let text = |name: &str| match measurements.get(name)? {
        Measurement::Text(text) => Some(shorten(text)),
        Measurement::Number(_) => None,
    };
    match *measurements.get("kernel_ms")? {
        // The bounds keep every sum and ratio finite, which JSON needs.
        Measurement::Number(kernel_ms @ 1e-9..1e12) => {
            Some(Timing { kernel_ms, solver: text("solver"), model: text("source") })
        }
        _ => None,
    }
}

fn totals(card: &Scorecard, scores: &[Score], listing: Option<&Listing>) -> Vec<Total> {
    let Some(listing) = listing else { return Vec::new() };
    let mut sums: BTreeMap<_, (u64, f64)> = BTreeMap::new();
    for (name, score) in listing.names.iter().zip(scores) {
        let Some((pool, timing)) = card.timed(score) else { continue };
        let in_model = timing.kernel_ms * f64::from(listing.occurrences_of(name));
        let (cases, kernel_ms) = sums.entry((pool, &timing.model)).or_default();
        (*cases, *kernel_ms) = (*cases + 1, *kernel_ms + in_model);
    }
    let total = |((pool, model), (cases, kernel_ms))| Total {
        pool: Pool::clone(pool),
        model: Option::clone(model),
        cases,
        kernel_ms,
    };
    sums.into_iter().map(total).collect()
}

fn shorten(text: &str) -> String {
    text.chars().take(REASON_CHARS).collect()
}
