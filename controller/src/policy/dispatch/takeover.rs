//! When idle devices should take over the cases that a slow one has not begun.

use std::collections::BTreeMap;

use gfxfarm_jobs::wire::DeviceState;
use roaring::RoaringBitmap;

use super::placement::Placement;
use crate::policy::blame::FIRST_RUN;
use crate::policy::fleet::Fleet;
use crate::policy::journal::Purpose;
use crate::policy::model::{ShardNumber, Time};
use crate::policy::run::{Run, Shard, Timings};

/// A shard is left alone for this long, and a takeover must save as much again.
const PATIENCE_SECONDS: f64 = 10.0;
/// The shard must be taking this many times as long as it would elsewhere.
const SLOWDOWN: f64 = 4.0;

pub fn shards_to_release(run: &Run, fleet: &Fleet, now: Time) -> Vec<ShardNumber> {
    let mut has_idle = BTreeMap::new();
    let slow = run.live_shards().filter(|shard| {
        let (grant, task) = (shard.grant(), run.task(shard.grant().task));
        let elapsed = shard.first_case_began().map_or(0.0, |it| now.since(it).as_secs_f64());
        let place = Placement { run, task: grant.task, fleet, now };
        (grant.purpose, grant.attempt) == (Purpose::Cases, 1)
            && elapsed >= PATIENCE_SECONDS
            && task.cases().fresh().is_empty()
            && *has_idle.entry(grant.task).or_insert_with(|| has_idle_device(place))
            && seconds_saved(shard, task.timings(), elapsed) > Some(PATIENCE_SECONDS)
    });
    slow.map(|shard| shard.grant().shard).collect()
}

fn has_idle_device(place: Placement) -> bool {
    place.candidates(&FIRST_RUN).any(|name| {
        place.fleet.device(name).is_some_and(|device| {
            device.state().0 == DeviceState::Idle
                && place.run.live_shard_on(name).is_none()
                && place.suits(&FIRST_RUN, name, device.profile())
        })
    })
}

/// `None` unless the shard is slow, and has cases to give.
fn seconds_saved(shard: &Shard, timings: &Timings, elapsed: f64) -> Option<f64> {
    let unstarted = shard.unstarted()?;
    let mean = timings.case_seconds_without(shard.answered().len(), shard.seconds());
    let elsewhere = |cases: &RoaringBitmap| match timings.forecast() {
        Some(forecast) => Some(cases.iter().map(|case| forecast.seconds(case)).sum()),
        None => Some(cases.len() as f64 * mean?),
    };
    let begun = shard.grant().cases.iter().filter(|&case| !unstarted.contains(case)).collect();
    let slowdown = elapsed / elsewhere(&begun)?;
    let saved = (slowdown - 1.0) * elsewhere(&unstarted)? - timings.start_seconds().unwrap_or(0.0);
    (slowdown >= SLOWDOWN).then_some(saved)
}
