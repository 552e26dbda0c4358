//! What one run has learned about its devices and their pools.

use std::collections::{BTreeMap, BTreeSet};

use gfxfarm_jobs::id::{AgentName, DeviceName};
use gfxfarm_jobs::job::Retry;
use gfxfarm_jobs::result::Outcome;
use gfxfarm_jobs::target::Pool;

use crate::policy::blame::PoolHealth;
use crate::policy::journal::Grant;
use crate::policy::model::{Profile, Subject};

#[derive(Default)]
pub struct Devices {
    records: BTreeMap<DeviceName, DeviceRecord>,
    pools: BTreeMap<Pool, PoolRecord>,
}

#[derive(Default)]
struct DeviceRecord {
    /// Only a case's first pass counts, or confirming one would make a device look ten times better.
    passes: u64,
    has_passed: bool,
    has_failed: bool,
    was_excused: bool,
    is_proven_bad: bool,
}

#[derive(Default)]
struct PoolRecord {
    health: PoolHealth,
    /// What its health meant when faults were last judged: whether it is sick, and what it explains.
    judged: (bool, usize),
    /// The devices that failed their probe after one of the run's shards, by owner.
    broken: BTreeMap<Option<String>, BTreeSet<DeviceName>>,
}

impl Devices {
    pub fn contains(&self, device: &DeviceName) -> bool {
        self.records.contains_key(device)
    }

    pub fn has_any_of(&self, agent: &AgentName) -> bool {
        self.records.keys().any(|device| device.agent == *agent)
    }

    pub fn passes(&self, device: &DeviceName) -> u64 {
        self.records.get(device).map_or(0, |record| record.passes)
    }

    pub fn is_proven_bad(&self, device: &DeviceName) -> bool {
        self.records.get(device).is_some_and(|record| record.is_proven_bad)
    }

    pub fn has_only_failed(&self, device: &DeviceName) -> bool {
        self.records.get(device).is_some_and(|it| it.has_failed && !it.has_passed)
    }

    pub fn health(&self, pool: &Pool) -> PoolHealth {
        self.pools.get(pool).map(|record| record.health).unwrap_or_default()
    }

    /// Whether the run has broken two of the lab's devices in this one's pool, or two of its owner's.
    pub fn is_closed(&self, device: &Profile) -> bool {
        let broken = |owner| self.pools.get(&device.pool)?.broken.get(owner);
        [&None, &device.volunteer].into_iter().filter_map(broken).any(|it| it.len() >= 2)
    }

    /// A probe excuses a device only once a run, or a case that breaks every device would never be
    /// found.
    pub(super) fn was_excused(&self, device: &DeviceName) -> bool {
        self.records.get(device).is_some_and(|record| record.was_excused)
    }

    pub(super) fn note_lease(&mut self, grant: &Grant) {
        self.pools.entry(grant.profile.pool.clone()).or_default();
        self.records.entry(grant.device.clone()).or_default();
    }

    pub(super) fn note_result(
        &mut self,
        grant: &Grant,
        subject: Subject,
        outcome: Outcome,
        had_passed: bool,
    ) {
        let Some(record) = self.records.get_mut(&grant.device) else { return };
        record.has_failed |= outcome.is_failure();
        // A listing may never touch the GPU, so only a case's pass shows that the device works.
        if outcome == Outcome::Passed && matches!(subject, Subject::Case(_)) {
            record.has_passed = true;
            record.passes += u64::from(!had_passed);
            if let Some(pool) = self.pools.get_mut(&grant.profile.pool) {
                pool.health.passes += u64::from(!had_passed);
            }
        }
    }

    pub(super) fn note_broken(&mut self, Grant { device, profile, .. }: &Grant) {
        let pool = self.pools.entry(profile.pool.clone()).or_default();
        pool.broken.entry(profile.volunteer.clone()).or_default().insert(device.clone());
    }

    pub(super) fn note_quarantine(&mut self, device: &DeviceName, is_proven_bad: bool) {
        if let Some(record) = self.records.get_mut(device) {
            record.was_excused = true;
            record.is_proven_bad |= is_proven_bad;
        }
    }

    /// Returns whether some pool's faults must now be judged again.
    pub(super) fn set_moved_faults(&mut self, moved: impl Fn(&Pool) -> u32, retry: Retry) -> bool {
        let mut has_changed = false;
        for (pool, PoolRecord { health, judged, .. }) in &mut self.pools {
            health.moved = moved(pool);
            let now = (health.is_sick(retry), health.explained_faults());
            has_changed |= *judged != now;
            *judged = now;
        }
        has_changed
    }
}
