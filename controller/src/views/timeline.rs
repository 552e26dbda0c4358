//! A run's shards, laid out by device and time.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gfxfarm_jobs::id::DeviceName;
use serde::{Deserialize, Serialize};

use crate::policy::model::ShardNumber;
use crate::policy::results::{RunOutline, ShardOutline};

const MAX_LANES: usize = 48;
/// Like shards that together take less than this part of the run are drawn as one.
const NARROWEST: f64 = 1.0 / 150.0;
const MAX_BARS_IN_LANE: usize = 400;

#[derive(Serialize, Deserialize)]
pub struct Timeline {
    /// Beyond the limit, those with the most trouble.
    pub lanes: Vec<Lane>,
    pub devices: usize,
    /// For each shard. The first release kept none.
    #[serde(default)]
    pub outcomes: Vec<ShardOutcome>,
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
    /// The first with its outcome.
    pub shard: ShardNumber,
    pub name: String,
    pub shards: u32,
    pub cases: usize,
    /// Seconds since the run was submitted.
    pub began: f64,
    pub ended: f64,
    #[serde(rename = "mark")]
    pub outcome: ShardOutcome,
    pub retry: bool,
}

/// The worst that happened in a shard, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ShardOutcome {
    Clean,
    Running,
    Lost,
    Failure,
    Hang,
}

impl Timeline {
    pub fn of(outline: &RunOutline) -> Timeline {
        let (seconds, mut lanes) = (outline.report.seconds, BTreeMap::new());
        for shard in outline.shards.iter().filter(|shard| !shard.is_inherited) {
            let summary = &shard.summary;
            let lane = lanes.entry(&summary.device).or_insert_with(|| Lane {
                device: summary.device.clone(),
                arch: summary.pool.as_ref().map(|pool| pool.arch.clone()).unwrap_or_default(),
                quarantined: false,
                bars: Vec::new(),
            });
            lane.quarantined |= shard.was_excused;
            lane.bars.push(Bar {
                shard: summary.number,
                name: summary.name.clone(),
                shards: 1,
                cases: summary.cases,
                began: summary.began,
                ended: summary.ended.unwrap_or(seconds),
                outcome: outcome_of(shard),
                retry: shard.attempt > 1,
            });
        }
        let (devices, mut lanes) = (lanes.len(), Vec::from_iter(lanes.into_values()));
        let trouble = |lane: &Lane| {
            lane.bars.iter().filter(|bar| bar.outcome > ShardOutcome::Running).count()
        };
        lanes.sort_by_cached_key(|lane| Reverse(trouble(lane)));
        lanes.truncate(MAX_LANES);
        lanes.sort_by(|a, b| (&a.arch, &a.device).cmp(&(&b.arch, &b.device)));
        lanes.iter_mut().for_each(|lane| thin(&mut lane.bars, seconds * NARROWEST));
        Timeline { lanes, devices, outcomes: outline.shards.iter().map(outcome_of).collect() }
    }
}

fn outcome_of(shard: &ShardOutline) -> ShardOutcome {
    match shard {
        ShardOutline { has_hang: true, .. } => ShardOutcome::Hang,
        ShardOutline { has_failure: true, .. } => ShardOutcome::Failure,
        ShardOutline { was_lost: true, .. } => ShardOutcome::Lost,
        _ if shard.summary.ended.is_none() => ShardOutcome::Running,
        _ => ShardOutcome::Clean,
    }
}

/// Joins neighbours that are too narrow to see: like ones, and in a crowded lane any.
fn thin(bars: &mut Vec<Bar>, narrowest: f64) {
    let is_crowded = bars.len() > MAX_BARS_IN_LANE;
    bars.dedup_by(|next, bar| {
        let is_alike = (next.outcome, next.retry) == (bar.outcome, bar.retry);
        let joins = (is_alike || is_crowded) && next.ended - bar.began <= narrowest;
        if joins {
            if next.outcome > bar.outcome {
                bar.outcome = next.outcome;
                bar.shard = next.shard;
                bar.name.clone_from(&next.name);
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
            outcome: if shard == 7777 { ShardOutcome::Hang } else { ShardOutcome::Clean },
            retry: shard.is_multiple_of(2),
        };
        let mut bars = Vec::from_iter((0..20_000).map(bar));
        thin(&mut bars, 20_000.0 * NARROWEST);

        assert!(bars.len() <= MAX_BARS_IN_LANE);
        assert_eq!(bars.iter().map(|bar| bar.cases).sum::<usize>(), 40_000);
        let hangs = bars.iter().filter(|bar| bar.outcome == ShardOutcome::Hang);
        assert_eq!(Vec::from_iter(hangs.map(|bar| bar.shard)), [7777]);
    }
}
