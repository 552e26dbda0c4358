//! The durations that a task has seen so far, by which its shards are sized.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::result::{CaseIndex, Outcome};
use gfxfarm_jobs::wire::early_stop_after;
use roaring::RoaringBitmap;

use crate::policy::journal::Execution;
use crate::policy::model::{Forecast, Listed, SHORTEST_SECONDS};

/// A start is worth planning around from this length, and costly once it is worth this many cases.
const NOTABLE_START_SECONDS: f64 = 1.0;
const CASES_PER_COSTLY_START: f64 = 100.0;
/// What a case is taken to last until one has been timed. rocBLAS's average is 11 ms.
const GUESSED_CASE_SECONDS: f64 = 0.01;
/// Once so many cases were stopped early that are, or may be, only slow, no more are.
const EARLY_STOPS_IN_DOUBT: u64 = 4;

#[derive(Default)]
pub struct Timings {
    forecast: Option<Arc<Forecast>>,
    start: Mean,
    case: Mean,
    unattempted_seconds: f64,
    paces: BTreeMap<DeviceName, Pace>,
    /// The cases that were stopped early, until another attempt shows that they are not just slow.
    early_stops: RoaringBitmap,
    /// The cases that passed, after so long that they would have been stopped early.
    slow: RoaringBitmap,
}

#[derive(Clone, Copy, Default)]
struct Mean {
    sum: f64,
    count: u32,
}

/// One device's passes, apart by whether they took so long that they would have been stopped early.
#[derive(Default)]
struct Pace {
    ordinary: Passes,
    overdue: Passes,
}

#[derive(Default)]
struct Passes {
    count: u32,
    seconds: f64,
    forecast_seconds: f64,
}

impl Pace {
    /// A few overdue cases among ordinary ones have become slow themselves. Held against their
    /// device, they would have it leave all work to one that has not met such a case yet.
    fn get(&self) -> f64 {
        let Pace { ordinary, overdue } = self;
        if overdue.count <= ordinary.count {
            return ordinary.seconds / ordinary.forecast_seconds;
        }
        (ordinary.seconds + overdue.seconds)
            / (ordinary.forecast_seconds + overdue.forecast_seconds)
    }
}

impl Mean {
    fn add(&mut self, seconds: f32) {
        self.sum += f64::from(seconds.max(SHORTEST_SECONDS));
        self.count += 1;
    }

    fn get(self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / f64::from(self.count))
    }
}

impl Timings {
    pub fn forecast(&self) -> Option<&Forecast> {
        self.forecast.as_deref()
    }

    /// How long the suite's program takes to start.
    pub fn start_seconds(&self) -> Option<f64> {
        self.start.get()
    }

    /// `None` unless starts are long enough to plan around.
    pub fn notable_start_seconds(&self) -> Option<f64> {
        self.start.get().filter(|&seconds| seconds >= NOTABLE_START_SECONDS)
    }

    /// The mean of this run's cases.
    pub fn case_seconds(&self) -> Option<f64> {
        self.case.get()
    }

    /// The mean of the run's cases, apart from so many that took so long in all.
    pub fn case_seconds_without(&self, cases: u64, seconds: f64) -> Option<f64> {
        let others = u64::from(self.case.count).checked_sub(cases).filter(|&others| others > 0)?;
        Some(((self.case.sum - seconds) / others as f64).max(SHORTEST_SECONDS.into()))
    }

    pub fn slow(&self) -> &RoaringBitmap {
        &self.slow
    }

    pub fn may_stop_early(&self) -> bool {
        self.early_stops.len() < EARLY_STOPS_IN_DOUBT
    }

    pub fn case_seconds_or_guess(&self) -> f64 {
        self.case.get().unwrap_or(GUESSED_CASE_SECONDS)
    }

    /// The forecast for all cases without an attempt.
    pub fn unattempted_seconds(&self) -> f64 {
        self.unattempted_seconds
    }

    /// Whether saving starts matters more than retrying at once.
    pub fn is_start_costly(&self) -> bool {
        let costly = CASES_PER_COSTLY_START * self.case_seconds_or_guess();
        self.notable_start_seconds().is_some_and(|start| start >= costly)
    }

    /// How many times longer than forecast the device takes: as in this run, else as in earlier ones.
    pub fn pace(&self, device: &DeviceName) -> f64 {
        match self.paces.get(device) {
            Some(pace) => pace.get(),
            None => self.forecast().map_or(1.0, |forecast| forecast.pace(device)),
        }
    }

    pub(super) fn expect(&mut self, listed: &Listed) {
        let Some(forecast) = &listed.forecast else { return };
        self.unattempted_seconds = (0..listed.cases).map(|case| forecast.seconds(case)).sum();
        self.forecast = Some(Arc::clone(forecast));
    }

    pub(super) fn note_start(&mut self, seconds: f32) {
        self.start.add(seconds);
    }

    pub(super) fn note_attempt(&mut self, case: CaseIndex, result: &Execution) {
        let Some(usual) = self.forecast().and_then(|forecast| forecast.usual(case)) else { return };
        if result.stopped_early() {
            self.early_stops.insert(case);
        } else if result.outcome() == Outcome::Passed && is_overdue(result, usual) {
            self.slow.insert(case);
        } else {
            self.early_stops.remove(case);
        }
    }

    pub(super) fn note_first_attempt(
        &mut self,
        device: &DeviceName,
        case: CaseIndex,
        result: &Execution,
    ) {
        if matches!(result.outcome(), Outcome::Passed | Outcome::Failed | Outcome::Skipped) {
            self.case.add(result.seconds());
        }
        let Some(forecast) = &self.forecast else { return };
        self.unattempted_seconds -= forecast.seconds(case);
        if let Some(usual) = forecast.usual(case).filter(|_| result.outcome() == Outcome::Passed) {
            let pace = match self.paces.get_mut(device) {
                Some(pace) => pace,
                None => self.paces.entry(device.clone()).or_default(),
            };
            let passes =
                if is_overdue(result, usual) { &mut pace.overdue } else { &mut pace.ordinary };
            passes.count += 1;
            passes.seconds += f64::from(result.seconds().max(SHORTEST_SECONDS));
            passes.forecast_seconds += usual;
        }
    }
}

fn is_overdue(result: &Execution, usual_seconds: f64) -> bool {
    let usual = Duration::try_from_secs_f64(usual_seconds).unwrap_or(Duration::MAX);
    result.seconds() > early_stop_after(usual).as_secs_f32()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_cases_that_have_become_slow_do_not_make_their_device_slow() {
        let passes = |count: u32, each: f64| {
            let cases = f64::from(count);
            Passes { count, seconds: cases * each, forecast_seconds: cases * 0.5 }
        };
        assert_eq!(Pace { ordinary: passes(9, 0.5), overdue: passes(1, 500.0) }.get(), 1.0);
        assert_eq!(Pace { ordinary: passes(0, 0.5), overdue: passes(1, 500.0) }.get(), 1000.0);
    }
}
