//! What one run has learned about its devices and their pools.

use std::collections::{BTreeMap, BTreeSet};

use gfxfarm_jobs::id::{AgentName, DeviceName};
use gfxfarm_jobs::result::Outcome;
use gfxfarm_jobs::target::Pool;

use crate::policy::blame::PoolHealth;
use crate::policy::journal::Grant;
use crate::policy::model::{Subject, TaskIndex};

/// A device is steady if it has passed a case, and fewer than this many have failed on it since.
const STEADY_WITHIN: usize = 3;

#[derive(Default)]
pub struct Devices {
    records: BTreeMap<DeviceName, DeviceRecord>,
    pools: BTreeMap<Pool, PoolHealth>,
    /// The devices that failed their probe after one of the run's shards.
    broken: BTreeMap<Pool, BTreeSet<DeviceName>>,
    outliers: BTreeSet<DeviceName>,
}

struct DeviceRecord {
    pool: Pool,
    /// Only a case's first pass counts, or confirming one would make a device look ten times better.
    passes: u64,
    /// `None` until it has passed something.
    failed_since_pass: Option<BTreeSet<(TaskIndex, Subject)>>,
    has_failed: bool,
    was_excused: bool,
}

impl Devices {
    pub fn contains(&self, device: &DeviceName) -> bool {
        self.records.contains_key(device)
    }

    pub fn has_any_of(&self, agent: &AgentName) -> bool {
        self.records.keys().any(|device| device.agent == *agent)
    }

    pub fn passes(&self, device: &DeviceName) -> Option<u64> {
        self.records.get(device).map(|record| record.passes)
    }

    pub fn is_outlier(&self, device: &DeviceName) -> bool {
        self.outliers.contains(device)
    }

    pub fn is_steady(&self, device: &DeviceName) -> bool {
        let since_pass = self.records.get(device).and_then(|it| it.failed_since_pass.as_ref());
        since_pass.is_some_and(|failed| failed.len() < STEADY_WITHIN)
    }

    pub fn has_only_failed(&self, device: &DeviceName) -> bool {
        self.records.get(device).is_some_and(|it| it.has_failed && it.failed_since_pass.is_none())
    }

    pub fn health(&self, pool: &Pool) -> PoolHealth {
        self.pools.get(pool).copied().unwrap_or_default()
    }

    /// Whether the run has broken two of the pool's devices, and so gets no more there.
    pub fn is_closed(&self, pool: &Pool) -> bool {
        self.broken.get(pool).is_some_and(|devices| devices.len() >= 2)
    }

    /// Whether it had passed a case, and few others than this one have failed on it since.
    pub(super) fn is_steady_apart_from(&self, grant: &Grant, subject: Subject) -> bool {
        let since_pass =
            self.records.get(&grant.device).and_then(|it| it.failed_since_pass.as_ref());
        let is_other = |failure: &&(TaskIndex, Subject)| **failure != (grant.task, subject);
        since_pass.is_some_and(|failed| failed.iter().filter(is_other).count() < STEADY_WITHIN)
    }

    /// A device is excused only once a run, or a case that breaks every device would never be found.
    pub(super) fn may_be_excused(&self, device: &DeviceName) -> bool {
        self.records.get(device).is_some_and(|record| !record.was_excused)
    }

    pub(super) fn note_lease(&mut self, grant: &Grant) {
        self.pools.entry(grant.profile.pool.clone()).or_default();
        self.records.entry(grant.device.clone()).or_insert_with(|| DeviceRecord {
            pool: grant.profile.pool.clone(),
            passes: 0,
            failed_since_pass: None,
            has_failed: false,
            was_excused: false,
        });
    }

    pub(super) fn note_result(
        &mut self,
        grant: &Grant,
        subject: Subject,
        outcome: Outcome,
        had_passed: bool,
    ) {
        let Some(record) = self.records.get_mut(&grant.device) else { return };
        if outcome.is_failure() {
            record.has_failed = true;
            let since = record.failed_since_pass.as_mut();
            if let Some(since) = since.filter(|since| since.len() <= STEADY_WITHIN) {
                since.insert((grant.task, subject));
            }
        }
        // A listing may never touch the GPU, so only a case's pass shows that the device works.
        if outcome == Outcome::Passed && matches!(subject, Subject::Case(_)) {
            record.failed_since_pass = Some(BTreeSet::new());
            record.passes += u64::from(!had_passed);
            if let Some(health) = self.pools.get_mut(&record.pool) {
                health.passes += u64::from(!had_passed);
            }
        }
    }

    pub(super) fn note_broken(&mut self, grant: &Grant) {
        self.broken.entry(grant.profile.pool.clone()).or_default().insert(grant.device.clone());
    }

    pub(super) fn note_quarantine(&mut self, device: &DeviceName, is_outlier: bool) {
        if is_outlier {
            self.outliers.insert(device.clone());
        }
        if let Some(record) = self.records.get_mut(device) {
            record.was_excused = true;
        }
    }

    pub(super) fn set_moved_faults(&mut self, moved: &BTreeMap<Pool, u32>) {
        for (pool, health) in &mut self.pools {
            health.moved = moved.get(pool).copied().unwrap_or(0);
        }
    }
}
