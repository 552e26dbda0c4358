//! Durations carried from one run of a task to the next.

use std::collections::{BTreeMap, HashMap, HashSet};

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::result::{CaseIndex, Outcome};
use gfxfarm_jobs::selection::Selection;
use serde::{Deserialize, Serialize};

use crate::policy::model::{Forecast, SHORTEST_SECONDS, SLOW_PACE, Subject, TaskIndex};
use crate::policy::run::Run;

/// Keeps every stored figure finite, which JSON needs.
const SLOWEST_PACE: f64 = 1e6;
/// A case is worth placing by itself from this part of its suite's time.
const HEAVY_SHARE: f64 = 1.0 / 2000.0;
/// With no earlier run to compare with, fewer cases than this show their own spread, not a pace.
const CASES_FOR_A_PACE: u32 = 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct History {
    listing: Digest,
    /// For each of the listing's cases, on a usual device; 0 if it has never passed.
    seconds: Vec<f32>,
    slow: BTreeMap<DeviceName, f32>,
    /// The cases that hung when they last ran.
    hung: Selection,
}

impl History {
    pub fn listing(&self) -> Digest {
        self.listing
    }

    /// `earlier` holds the names of [`History::listing`].
    pub fn forecast(self, earlier: &[String], names: &[String]) -> Option<Forecast> {
        let hung: HashSet<_> =
            self.hung.iter().filter_map(|case| earlier.get(case as usize)).collect();
        let hung = (0..)
            .zip(names)
            .filter(|(_, name)| hung.contains(name))
            .map(|(case, _)| case)
            .collect();
        let seconds = if earlier == names {
            self.seconds
        } else {
            let by_name: HashMap<_, _> = earlier.iter().zip(self.seconds).collect();
            names.iter().map(|name| by_name.get(name).copied().unwrap_or(0.0)).collect()
        };
        let known = seconds.iter().filter(|&&seconds| seconds > 0.0).count();
        let total: f64 = seconds.iter().copied().map(f64::from).sum();
        if known == 0 || seconds.len() != names.len() {
            return None;
        }
        let weight = |case: CaseIndex| {
            Some(seconds[case as usize]).filter(|&own| f64::from(own) >= total * HEAVY_SHARE)
        };
        let mut order = Vec::from_iter(0..names.len() as CaseIndex);
        order.sort_by(|&a, &b| {
            let by_weight = weight(b).unwrap_or(0.0).total_cmp(&weight(a).unwrap_or(0.0));
            by_weight.then_with(|| names[a as usize].cmp(&names[b as usize]))
        });
        Some(Forecast {
            mean: (total / known as f64) as f32,
            seconds,
            slow: self.slow,
            order,
            hung,
        })
    }
}

/// What each task's passes teach, under its history key.
pub fn histories(run: &Run) -> impl Iterator<Item = (String, History)> {
    let tasks = (0..run.tasks().len()).filter(|&task| run.task(task).cases().has_pass());
    tasks.filter_map(|task| Some((run.plan().history_key(task), history(run, task)?)))
}

fn history(run: &Run, task: TaskIndex) -> Option<History> {
    let (listed, cases) = (run.task(task).listing()?, run.task(task).cases());
    let usual = |case| listed.forecast.as_ref().and_then(|forecast| forecast.usual(case));
    let pass = |case| {
        let pass =
            cases.attempts(case).iter().find(|it| it.execution.outcome() == Outcome::Passed)?;
        let seconds = f64::from(pass.execution.seconds().max(SHORTEST_SECONDS));
        Some((&run.shard(pass.shard)?.grant().device, seconds))
    };
    let ratios = (0..listed.cases).filter_map(|case| match (pass(case)?, &listed.forecast) {
        ((device, seconds), Some(_)) => Some((device, seconds / usual(case)?)),
        (pass, None) => Some(pass),
    });
    let paces = paces(ratios, if listed.forecast.is_some() { 1 } else { CASES_FOR_A_PACE });
    let seconds = (0..listed.cases).map(|case| {
        let now = pass(case).map(|(device, seconds)| seconds / paces.get(device).unwrap_or(&1.0));
        // Quick to rise and slow to fall, since a case is stopped for exceeding it.
        let blended = now.zip(usual(case)).map(|(now, usual)| now.max(now.midpoint(usual)));
        round(blended.or(now).or(usual(case)).unwrap_or(0.0))
    });
    let slow = paces.iter().map(|(&device, &pace)| (device.clone(), pace as f32)).collect();
    let has_hung =
        |&case: &CaseIndex| run.evidence(task, Subject::Case(case)).iter().any(|it| it.has_hung());
    let hung_before = listed.forecast.iter().flat_map(|forecast| forecast.hung.iter());
    let not_cleared = hung_before.filter(|&case| pass(case).is_none());
    let faulted = run.task(task).faults().subjects().filter_map(Subject::case);
    let hung = faulted.filter(has_hung).chain(not_cleared).collect();
    Some(History { listing: listed.digest, seconds: seconds.collect(), slow, hung })
}

/// The slow devices, each against the median one. Geometric means keep one long case from deciding.
fn paces<'a>(
    ratios: impl Iterator<Item = (&'a DeviceName, f64)>,
    fewest: u32,
) -> BTreeMap<&'a DeviceName, f64> {
    let mut logs: BTreeMap<_, (f64, u32)> = BTreeMap::new();
    for (device, ratio) in ratios {
        let (sum, count) = logs.entry(device).or_default();
        *sum += ratio.ln();
        *count += 1;
    }
    let enough = logs.into_iter().filter(|(_, (_, count))| *count >= fewest);
    let mut means = Vec::from_iter(
        enough.map(|(device, (sum, count))| (device, (sum / f64::from(count)).exp())),
    );
    means.sort_by(|a, b| a.1.total_cmp(&b.1));
    let Some(&(_, median)) = means.get(means.len().saturating_sub(1) / 2) else {
        return BTreeMap::new();
    };
    means
        .into_iter()
        .map(|(device, mean)| (device, (mean / median).min(SLOWEST_PACE)))
        .filter(|&(_, pace)| pace >= SLOW_PACE)
        .collect()
}

/// To within 1%, which packs far smaller than noise does.
pub(super) fn round(seconds: f64) -> f32 {
    f32::from_bits((seconds as f32).to_bits() & !0xffff)
}
