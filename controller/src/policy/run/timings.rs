//! The durations that a task has seen so far, by which its shards are sized.

use std::collections::BTreeMap;
use std::sync::Arc;

use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::result::{CaseIndex, Outcome};

use crate::policy::journal::Execution;
use crate::policy::model::{Forecast, Listed, SHORTEST_SECONDS};

/// A start is worth planning around from this length, and costly once it is worth this many cases.
const NOTABLE_START_SECONDS: f64 = 1.0;
const CASES_PER_COSTLY_START: f64 = 100.0;
/// What a case is taken to last until one has been timed. rocBLAS's average is 11 ms.
const GUESSED_CASE_SECONDS: f64 = 0.01;

#[derive(Default)]
pub struct Timings {
    forecast: Option<Arc<Forecast>>,
    start: Mean,
    case: Mean,
    unattempted_seconds: f64,
    /// The seconds that each device took, and the seconds forecast for the same cases.
    paces: BTreeMap<DeviceName, (f64, f64)>,
}

#[derive(Clone, Copy, Default)]
struct Mean {
    sum: f64,
    count: u32,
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
            Some((took, expected)) => took / expected,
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
            let (took, expected) = match self.paces.get_mut(device) {
                Some(sums) => sums,
                None => self.paces.entry(device.clone()).or_default(),
            };
            *took += f64::from(result.seconds().max(SHORTEST_SECONDS));
            *expected += usual;
        }
    }
}
