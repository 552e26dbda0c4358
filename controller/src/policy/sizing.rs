//! Which cases make the next shard. Shards are sized by time: large enough that start-up stays a
//! small share, and smaller toward the end, so that fast and slow devices finish together.

use std::collections::BTreeMap;
use std::f64::consts::SQRT_2;

use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::result::{CaseIndex, Outcome};
use gfxfarm_jobs::wire::Execution;
use roaring::RoaringBitmap;

use super::history::SHORTEST_SECONDS;
use super::task::SCOUTS;
use super::{Forecast, Listed};

/// A shard takes at most this part of a device's fair share of what is left.
const SHARE_PARTS: f64 = 3.0;
/// A shard should last this many start-ups.
const STARTUPS_PER_SHARD: f64 = 10.0;
/// Beyond this a shard holds up late joiners and more urgent runs.
const LONGEST_SHARD_SECONDS: f64 = 300.0;
/// With no duration known, each device first takes at most this part of its share.
const FIRST_SHARD_PARTS: f64 = 4.0;
/// A device counts as slow from this multiple of the usual time.
pub const SLOW_PACE: f64 = 1.5;
/// A start is worth planning around from this length, and dear once it is worth this many cases.
const NOTABLE_START_SECONDS: f64 = 1.0;
const CASES_PER_DEAR_START: f64 = 100.0;
/// What a case is taken to last until one has been timed. rocBLAS's average is 11 ms.
const GUESSED_CASE_SECONDS: f64 = 0.01;
/// What a lease costs beyond its program's start-up.
const LEASE_SECONDS: f64 = 0.02;

/// The times that a task has seen so far.
#[derive(Default)]
pub struct Stopwatch {
    startup: Mean,
    case: Mean,
    /// The forecast for all cases without an attempt.
    unfinished_seconds: f64,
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
        (self.sum, self.count) =
            (self.sum + f64::from(seconds.max(SHORTEST_SECONDS)), self.count + 1);
    }

    fn get(self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / f64::from(self.count))
    }
}

impl Stopwatch {
    pub fn expect(&mut self, listed: &Listed) {
        let forecasts = listed
            .forecast
            .iter()
            .flat_map(|forecast| (0..listed.cases).map(|case| forecast.seconds(case)));
        self.unfinished_seconds = forecasts.sum();
    }

    pub fn note_startup(&mut self, seconds: Option<f32>) {
        seconds.inspect(|&seconds| self.startup.add(seconds));
    }

    /// How long the suite's program takes to start.
    pub fn start_seconds(&self) -> Option<f64> {
        self.startup.get()
    }

    /// Whether saving starts matters more than retrying at once.
    pub fn is_start_dear(&self) -> bool {
        let case = self.case.get().unwrap_or(GUESSED_CASE_SECONDS);
        let dear = NOTABLE_START_SECONDS.max(CASES_PER_DEAR_START * case);
        self.startup.get().is_some_and(|start| start >= dear)
    }

    /// For a case's first attempt.
    pub fn note(
        &mut self,
        device: &DeviceName,
        case: CaseIndex,
        execution: &Execution,
        listed: Option<&Listed>,
    ) {
        if matches!(execution.outcome, Outcome::Passed | Outcome::Failed | Outcome::Skipped) {
            self.case.add(execution.seconds);
        }
        let Some(forecast) = listed.and_then(|listed| listed.forecast.as_ref()) else { return };
        self.unfinished_seconds -= forecast.seconds(case);
        if let Some(usual) = forecast.usual(case).filter(|_| execution.outcome == Outcome::Passed) {
            let (took, expected) = match self.paces.get_mut(device) {
                Some(sums) => sums,
                None => self.paces.entry(device.clone()).or_default(),
            };
            *took += f64::from(execution.seconds.max(SHORTEST_SECONDS));
            *expected += usual;
        }
    }

    /// How many times longer than forecast the device takes: as in this run, else as in earlier ones.
    pub fn pace(&self, device: &DeviceName, forecast: Option<&Forecast>) -> f64 {
        match self.paces.get(device) {
            Some((took, expected)) => took / expected,
            None => forecast.map_or(1.0, |forecast| forecast.pace(device)),
        }
    }
}

pub struct Sizer<'a> {
    pub stopwatch: &'a Stopwatch,
    pub forecast: Option<&'a Forecast>,
    /// The usable devices that could share the work.
    pub crew: usize,
    /// The cases that other devices are working on.
    pub out: &'a RoaringBitmap,
    pub pace: f64,
    /// Whether a faster device could take what would keep this one busy past the end.
    pub may_decline: bool,
}

impl Sizer<'_> {
    /// Empty if the device had better leave them all to others.
    pub fn pick(&self, queue: &RoaringBitmap, is_fresh: bool) -> RoaringBitmap {
        let (cases, crew) = (queue.len() as f64, self.crew.max(1) as f64);
        let last_shards = self.last_shards(queue, crew);
        let is_strided = is_fresh && queue.len() > u64::from(SCOUTS);
        let most = match (self.forecast, last_shards, self.stopwatch.case.get()) {
            (Some(_), Some(1), _) => return queue.clone(),
            (Some(forecast), ..) => return self.longest_first(queue, forecast, crew, last_shards),
            // Strides come in powers of two, and one too small would leave a shard over.
            (None, Some(shards), _) if is_strided => 1.9 * cases / shards as f64,
            (None, Some(shards), _) => (cases / shards as f64).ceil(),
            (None, None, Some(mean)) => SQRT_2 * self.budget(cases * mean / crew) / mean,
            (None, None, None) => SQRT_2 * cases / (FIRST_SHARD_PARTS * crew.max(2.0)),
        };
        let most = most.max(1.0) as usize;
        is_strided
            .then(|| stride(queue, most))
            .flatten()
            .unwrap_or_else(|| queue.iter().take(most).collect())
    }

    /// Where starts count and no device has two worthwhile shards ahead of it: into how many the
    /// queue is cut, which is one for each device that would bring the end nearer.
    fn last_shards(&self, queue: &RoaringBitmap, crew: f64) -> Option<usize> {
        let start = self.stopwatch.startup.get().filter(|&it| it >= NOTABLE_START_SECONDS)?;
        let mean = self.stopwatch.case.get();
        let seconds = |cases: &RoaringBitmap| match self.forecast {
            Some(forecast) => cases.iter().map(|case| forecast.seconds(case)).sum(),
            None => cases.len() as f64 * mean.unwrap_or(GUESSED_CASE_SECONDS),
        };
        let (queued, is_timed) = (seconds(queue), self.forecast.is_some() || mean.is_some());
        let share = (queued + seconds(self.out)) / crew;
        let is_alone = crew == 1.0 && is_timed && self.stopwatch.is_start_dear();
        let is_last = is_alone || share < 2.0 * STARTUPS_PER_SHARD * start;
        // A guess leaves no device idle.
        let shard = if is_timed { share.max(start) } else { share };
        (is_last && !self.may_decline).then(|| ((queued / shard).round() as usize).max(1))
    }

    /// The seconds that a shard should take, given each device's share of what is queued.
    fn budget(&self, share: f64) -> f64 {
        let startup = self.stopwatch.startup.get().unwrap_or(0.0) + LEASE_SECONDS;
        let worthwhile = (STARTUPS_PER_SHARD * startup).min(share).max(startup);
        (share / SHARE_PARTS).min(LONGEST_SHARD_SECONDS).max(worthwhile)
    }

    fn longest_first(
        &self,
        queue: &RoaringBitmap,
        forecast: &Forecast,
        crew: f64,
        last_shards: Option<usize>,
    ) -> RoaringBitmap {
        let queued: f64 = queue.iter().map(|case| forecast.seconds(case)).sum();
        let mut left =
            last_shards.map_or(self.budget(queued / crew), |shards| queued / shards as f64);
        let time_to_end = (self.stopwatch.unfinished_seconds / crew).max(left);
        let mut picked = RoaringBitmap::new();
        for case in forecast.order.iter().copied().filter(|&case| queue.contains(case)) {
            let seconds = forecast.seconds(case) * self.pace;
            if self.may_decline && seconds > time_to_end {
                continue;
            }
            if seconds > left && !picked.is_empty() {
                break;
            }
            picked.insert(case);
            left -= seconds;
        }
        picked
    }
}

/// Every 2ⁿ-th case. Test programs select those cheaply, a slow stretch of the listing is shared
/// out, and what is left is made of strides again. Two strides together are not one, and would be
/// selected name by name, so even the last of a queue goes a stride at a time.
fn stride(queue: &RoaringBitmap, most: usize) -> Option<RoaringBitmap> {
    // Taking 0 and then 4 of every 8 leaves two strides, where 0 and then 1 would leave four.
    let head = || queue.iter().take(256);
    let anchor = head().min_by_key(|case| case.reverse_bits())?;
    let end = queue.max()? + 1;
    let mut strides = (0..u32::BITS).map(|power| 1 << power).map(|step: u32| {
        let first = head().find(|case| case % step == anchor % step).unwrap_or(anchor);
        (first..end).step_by(step as usize)
    });
    let stride = strides.find(|stride| {
        let mut holes = stride.clone().filter(|&case| !queue.contains(case));
        stride.len() <= most && holes.nth(SCOUTS as usize).is_none()
    })?;
    Some(stride.filter(|&case| queue.contains(case)).collect())
}
