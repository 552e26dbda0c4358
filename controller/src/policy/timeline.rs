//! A run's shards, laid out by device and time.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gfxfarm_jobs::fault::Fault;
use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::result::Outcome;
use gfxfarm_jobs::wire::Execution;
use serde::{Deserialize, Serialize};

use super::event::ShardNumber;
use super::{Run, Time};

const MAX_LANES: usize = 48;
/// Like shards that together take less than this part of the run are drawn as one.
const NARROWEST: f64 = 1.0 / 150.0;
const MAX_BARS_IN_LANE: usize = 400;

#[derive(Serialize, Deserialize)]
pub struct Timeline {
    /// Beyond the limit, those with the most trouble.
    pub lanes: Vec<Lane>,
    pub devices: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Lane {
    pub device: DeviceName,
    pub arch: String,
    pub quarantined: bool,
    pub bars: Vec<Bar>,
}

#[derive(Serialize, Deserialize)]
pub struct Bar {
    /// The first with its mark.
    pub shard: ShardNumber,
    pub name: String,
    pub shards: u32,
    pub cases: usize,
    /// Seconds since the run was submitted.
    pub began: f64,
    pub ended: f64,
    pub mark: Mark,
    pub retry: bool,
}

/// The worst that happened in a shard, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    Clean,
    Running,
    Lost,
    Failure,
    Hang,
}

impl Run {
    /// `seconds` is how long the run has taken.
    pub(super) fn timeline(&self, seconds: f64) -> Timeline {
        let since_start = |time: Time| time.since(self.submitted).as_secs_f64();
        let mut lanes = BTreeMap::new();
        let shards = (0..).zip(&self.ledger.shards).zip(self.marks());
        for ((number, shard), mark) in shards.skip(self.first_shard as usize) {
            let grant = &shard.grant;
            let lane = lanes.entry(&grant.device).or_insert_with(|| Lane {
                device: grant.device.clone(),
                arch: grant.profile.pool.arch.clone(),
                quarantined: false,
                bars: Vec::new(),
            });
            lane.quarantined |= shard.excuse.is_some();
            lane.bars.push(Bar {
                shard: number,
                name: self.plan.describe(grant.task),
                shards: 1,
                cases: grant.cases.len(),
                began: since_start(shard.began),
                ended: shard.ended.map_or(seconds, since_start),
                mark,
                retry: grant.attempt > 1,
            });
        }
        let (devices, mut lanes) = (lanes.len(), Vec::from_iter(lanes.into_values()));
        let trouble = |lane: &Lane| lane.bars.iter().filter(|bar| bar.mark > Mark::Running).count();
        lanes.sort_by_cached_key(|lane| Reverse(trouble(lane)));
        lanes.truncate(MAX_LANES);
        lanes.sort_by(|a, b| (&a.arch, &a.device).cmp(&(&b.arch, &b.device)));
        lanes.iter_mut().for_each(|lane| thin(&mut lane.bars, seconds * NARROWEST));
        Timeline { lanes, devices }
    }

    fn marks(&self) -> Vec<Mark> {
        let shards = self.ledger.shards.iter();
        let mut marks = Vec::from_iter(shards.map(|shard| match (shard.ended, &shard.close) {
            (None, _) => Mark::Running,
            (Some(_), None) => Mark::Lost,
            (Some(_), Some(_)) => Mark::Clean,
        }));
        for task in &self.tasks {
            let incidents = task.incidents.iter().map(|incident| &incident.trouble);
            let troubles = task.cases.troubles().values().chain(incidents);
            for attempt in troubles.flat_map(|trouble| &trouble.attempts) {
                let mark = &mut marks[attempt.shard as usize];
                *mark = mark_of(&attempt.execution).max(*mark);
            }
        }
        marks
    }
}

fn mark_of(execution: &Execution) -> Mark {
    match execution.outcome {
        Outcome::Passed | Outcome::Skipped | Outcome::Interrupted => Mark::Clean,
        Outcome::Lost => Mark::Lost,
        Outcome::TimedOut => Mark::Hang,
        _ if execution.fault() == Some(Fault::GpuHang) => Mark::Hang,
        Outcome::Failed | Outcome::Crashed => Mark::Failure,
    }
}

/// Joins neighbours that are too narrow to see: like ones, and in a crowded lane any.
fn thin(bars: &mut Vec<Bar>, narrowest: f64) {
    let is_crowded = bars.len() > MAX_BARS_IN_LANE;
    bars.dedup_by(|next, bar| {
        let is_alike = (next.mark, next.retry) == (bar.mark, bar.retry);
        let joins = (is_alike || is_crowded) && next.ended - bar.began <= narrowest;
        if joins {
            if next.mark > bar.mark {
                (bar.mark, bar.shard, bar.name) = (next.mark, next.shard, next.name.clone());
            }
            bar.shards += 1;
            bar.cases += next.cases;
            bar.ended = next.ended;
            bar.retry |= next.retry;
        }
        joins
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowded_lane_is_thinned_and_its_one_hang_still_shows() {
        let bar = |shard: u32| Bar {
            shard,
            name: String::new(),
            shards: 1,
            cases: 2,
            began: shard.into(),
            ended: (shard + 1).into(),
            mark: if shard == 7777 { Mark::Hang } else { Mark::Clean },
            retry: shard.is_multiple_of(2),
        };
        let mut bars = Vec::from_iter((0..20_000).map(bar));
        thin(&mut bars, 20_000.0 * NARROWEST);

        assert!(bars.len() <= MAX_BARS_IN_LANE);
        assert_eq!(bars.iter().map(|bar| bar.cases).sum::<usize>(), 40_000);
        let hangs = bars.iter().filter(|bar| bar.mark == Mark::Hang);
        assert_eq!(Vec::from_iter(hangs.map(|bar| bar.shard)), [7777]);
    }
}
