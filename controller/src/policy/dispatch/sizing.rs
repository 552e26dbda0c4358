//! Which cases make the next shard. Shards are sized by time: large enough that start-up stays a
//! small share, and smaller toward the end, so that fast and slow devices finish together.

use std::f64::consts::SQRT_2;

use roaring::RoaringBitmap;

use crate::policy::model::Forecast;
use crate::policy::run::{SAMPLE_CASES, Timings};

/// A shard takes at most this part of a device's fair share of what is left.
const SHARE_PARTS: f64 = 3.0;
/// A shard should last this many start-ups.
const STARTUPS_PER_SHARD: f64 = 10.0;
/// Beyond this a shard holds up late joiners and more urgent runs.
const LONGEST_SHARD_SECONDS: f64 = 300.0;
/// With no duration known, each device first takes at most this part of its share.
const FIRST_SHARD_PARTS: f64 = 4.0;
/// What a lease costs beyond its program's start-up.
const LEASE_SECONDS: f64 = 0.02;

pub struct Sizer<'a> {
    pub timings: &'a Timings,
    /// The usable devices that could share the work.
    pub devices: usize,
    /// The cases that other devices are working on.
    pub leased: &'a RoaringBitmap,
    pub pace: f64,
    /// Whether a faster device could take what would keep this one busy past the end.
    pub may_decline: bool,
}

impl Sizer<'_> {
    /// Empty if the device had better leave them all to others.
    pub fn pick(&self, queue: &RoaringBitmap, is_fresh: bool) -> RoaringBitmap {
        let (cases, devices) = (queue.len() as f64, self.devices.max(1) as f64);
        let last_shards = self.last_shards(queue, devices);
        let is_strided = is_fresh && queue.len() > u64::from(SAMPLE_CASES);
        let most = match (self.timings.forecast(), last_shards, self.timings.case_seconds()) {
            (Some(_), Some(1), _) => return queue.clone(),
            (Some(forecast), ..) => {
                return self.longest_first(queue, forecast, devices, last_shards);
            }
            // Strides come in powers of two, and one too small would leave a shard over.
            (None, Some(shards), _) if is_strided => 1.9 * cases / shards as f64,
            (None, Some(shards), _) => (cases / shards as f64).ceil(),
            (None, None, Some(mean)) => SQRT_2 * self.budget(cases * mean / devices) / mean,
            (None, None, None) => SQRT_2 * cases / (FIRST_SHARD_PARTS * devices.max(2.0)),
        };
        let most = most.max(1.0) as usize;
        is_strided
            .then(|| stride(queue, most))
            .flatten()
            .unwrap_or_else(|| queue.iter().take(most).collect())
    }

    /// Where starts count and no device has two worthwhile shards ahead of it: into how many the
    /// queue is cut, which is one for each device that would bring the end nearer.
    fn last_shards(&self, queue: &RoaringBitmap, devices: f64) -> Option<usize> {
        let start = self.timings.notable_start_seconds()?;
        let mean = self.timings.case_seconds();
        let seconds = |cases: &RoaringBitmap| match self.timings.forecast() {
            Some(forecast) => cases.iter().map(|case| forecast.seconds(case)).sum(),
            None => cases.len() as f64 * self.timings.case_seconds_or_guess(),
        };
        let (queued, is_timed) =
            (seconds(queue), self.timings.forecast().is_some() || mean.is_some());
        let share = (queued + seconds(self.leased)) / devices;
        let is_alone = devices == 1.0 && is_timed && self.timings.is_start_costly();
        let is_last = is_alone || share < 2.0 * STARTUPS_PER_SHARD * start;
        // With only a guess at the durations, every device gets a shard.
        let shard = if is_timed { share.max(start) } else { share };
        (is_last && !self.may_decline).then(|| ((queued / shard).round() as usize).max(1))
    }

    /// The seconds that a shard should take, given each device's share of what is queued.
    fn budget(&self, share: f64) -> f64 {
        let startup = self.timings.start_seconds().unwrap_or(0.0) + LEASE_SECONDS;
        let worthwhile = (STARTUPS_PER_SHARD * startup).min(share).max(startup);
        (share / SHARE_PARTS).min(LONGEST_SHARD_SECONDS).max(worthwhile)
    }

    fn longest_first(
        &self,
        queue: &RoaringBitmap,
        forecast: &Forecast,
        devices: f64,
        last_shards: Option<usize>,
    ) -> RoaringBitmap {
        let queued: f64 = queue.iter().map(|case| forecast.seconds(case)).sum();
        let mut left =
            last_shards.map_or(self.budget(queued / devices), |shards| queued / shards as f64);
        let time_to_end = (self.timings.unattempted_seconds() / devices).max(left);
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
        stride.len() <= most && holes.nth(SAMPLE_CASES as usize).is_none()
    })?;
    Some(stride.filter(|&case| queue.contains(case)).collect())
}
