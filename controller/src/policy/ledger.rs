//! A run's shards and what it has learned about its devices, which give each attempt its weight.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gfxfarm_jobs::fault::Fault;
use gfxfarm_jobs::id::{AgentName, DeviceName};
use gfxfarm_jobs::job::Retry;
use gfxfarm_jobs::result::{CaseIndex, Outcome};
use gfxfarm_jobs::target::Pool;
use gfxfarm_jobs::wire::{Close, Execution};
use roaring::RoaringBitmap;

use super::event::{Grant, Purpose, ShardNumber, TaskIndex};
use super::judge::{PoolHealth, Sign, Trial, Weight};
use super::{Time, audit};

/// A device has "just passed other cases" if fewer than this many have failed on it since.
const STEADY_WITHIN: usize = 3;

/// Something that is attempted and judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Case(CaseIndex),
    /// Reported as the suite's own case.
    Incident(usize),
}

#[derive(Clone, Debug)]
pub struct Attempt {
    pub shard: ShardNumber,
    pub execution: Execution,
    pub steady: bool,
    pub audited: bool,
    pub inherited: bool,
}

pub struct Shard {
    pub grant: Grant,
    pub began: Time,
    pub heard: Time,
    pub ended: Option<Time>,
    /// The agent's last word, which a revoked shard may never get.
    pub close: Option<Close>,
    pub sequences: RoaringBitmap,
    pub answered: RoaringBitmap,
    /// The cases taken from the queue for it that have no result yet.
    pub owed: RoaringBitmap,
    /// Whether a case that it owed has finished.
    pub progressed: bool,
    has_audit: bool,
    pub in_flight: Option<CaseIndex>,
    /// What had the latest result, and whether that was a failure.
    pub latest: Option<(Subject, bool)>,
    /// Why its device was quarantined, if that excuses its failures.
    pub excuse: Option<Arc<str>>,
    /// Why its agent was suspended, which voids its passes too.
    pub distrust: Option<Arc<str>>,
}

pub struct DeviceRecord {
    pub pool: Pool,
    /// Only a case's first pass counts, or confirming one would make a device look ten times better.
    pub passes: u64,
    /// `None` until it has passed something.
    failed_since_pass: Option<BTreeSet<(TaskIndex, Subject)>>,
    has_failed: bool,
    pub excused: bool,
}

#[derive(Default)]
pub struct Ledger {
    pub retry: Retry,
    pub audit_seed: u64,
    pub shards: Vec<Shard>,
    pub devices: BTreeMap<DeviceName, DeviceRecord>,
    pub pools: BTreeMap<Pool, PoolHealth>,
    /// The devices that failed their check after one of the run's shards.
    pub broken: BTreeMap<Pool, BTreeSet<DeviceName>>,
    pub outliers: BTreeSet<DeviceName>,
}

impl Ledger {
    pub fn shard(&self, number: ShardNumber) -> &Shard {
        &self.shards[number as usize]
    }

    pub fn shard_mut(&mut self, number: ShardNumber) -> &mut Shard {
        &mut self.shards[number as usize]
    }

    pub fn open_shard(&mut self, grant: Grant, owed: RoaringBitmap, now: Time) {
        self.pools.entry(grant.profile.pool.clone()).or_default();
        self.devices.entry(grant.device.clone()).or_insert_with(|| DeviceRecord {
            pool: grant.profile.pool.clone(),
            passes: 0,
            failed_since_pass: None,
            has_failed: false,
            excused: false,
        });
        self.shards.push(Shard {
            grant,
            began: now,
            heard: now,
            ended: None,
            close: None,
            sequences: RoaringBitmap::new(),
            answered: RoaringBitmap::new(),
            owed,
            progressed: false,
            has_audit: false,
            in_flight: None,
            latest: None,
            excuse: None,
            distrust: None,
        });
    }

    /// Notes a result in its device's record and makes an attempt of it.
    pub fn witness(
        &mut self,
        number: ShardNumber,
        subject: Subject,
        execution: Execution,
        is_new_pass: bool,
    ) -> Attempt {
        let shard = &mut self.shards[number as usize];
        let (failed, this) = (execution.outcome.is_failure(), (shard.grant.task, subject));
        let share = shard.grant.audit_share;
        // A shard's first claim is always drawn, so that none goes wholly unchecked.
        let audited = share > 0.0
            && matches!(execution.outcome, Outcome::Passed | Outcome::Skipped)
            && matches!(subject, Subject::Case(case) if !shard.has_audit || audit::is_drawn(self.audit_seed, case, share));
        shard.has_audit |= audited;
        shard.latest = Some((subject, failed));
        let mut steady = false;
        if let Some(record) = self.devices.get_mut(&shard.grant.device) {
            record.has_failed |= failed;
            if let Some(since) = &mut record.failed_since_pass {
                steady = since.iter().filter(|&&other| other != this).count() < STEADY_WITHIN;
                if failed && since.len() <= STEADY_WITHIN {
                    since.insert(this);
                }
            }
            // A listing may never touch the GPU, so it vouches for nothing.
            if execution.outcome == Outcome::Passed && matches!(subject, Subject::Case(_)) {
                record.failed_since_pass = Some(BTreeSet::new());
                record.passes += u64::from(is_new_pass);
                if let Some(health) = self.pools.get_mut(&record.pool) {
                    health.passes += u64::from(is_new_pass);
                }
            }
        }
        Attempt { shard: number, execution, steady, audited, inherited: false }
    }

    /// Only once a run, or a case that breaks every device would never be found out.
    pub fn excuse(&mut self, device: &DeviceName, reason: &str) {
        if self
            .devices
            .get_mut(device)
            .is_some_and(|record| !std::mem::replace(&mut record.excused, true))
        {
            let reason = Arc::<str>::from(format!("the device was quarantined: {reason}"));
            let its = self.shards.iter_mut().filter(|shard| shard.grant.device == *device);
            its.for_each(|shard| shard.excuse = Some(reason.clone()));
        }
    }

    pub fn distrust(&mut self, agent: &AgentName, reason: &str) {
        let reason = Arc::<str>::from(format!("the agent was suspended: {reason}"));
        let its = self.shards.iter_mut().filter(|shard| shard.grant.device.agent == *agent);
        its.for_each(|shard| shard.distrust = Some(reason.clone()));
    }

    pub fn is_steady(&self, device: &DeviceName) -> bool {
        let since_pass = self.devices.get(device).and_then(|it| it.failed_since_pass.as_ref());
        since_pass.is_some_and(|failed| failed.len() < STEADY_WITHIN)
    }

    pub fn has_only_failed(&self, device: &DeviceName) -> bool {
        self.devices.get(device).is_some_and(|it| it.has_failed && it.failed_since_pass.is_none())
    }

    /// Each device whose failures were set aside, and why.
    pub fn excuses(&self) -> BTreeMap<&DeviceName, &str> {
        self.shards
            .iter()
            .filter_map(|it| Some((&it.grant.device, it.excuse.as_deref()?)))
            .collect()
    }

    pub fn health(&self, pool: &Pool) -> PoolHealth {
        self.pools.get(pool).copied().unwrap_or_default()
    }

    /// Whether the run has broken two of the pool's devices, and so gets no more there.
    pub fn has_worn_out(&self, pool: &Pool) -> bool {
        self.broken.get(pool).is_some_and(|devices| devices.len() >= 2)
    }

    pub fn trials<'a>(&'a self, subject: Subject, attempts: &'a [Attempt]) -> Vec<Trial<'a>> {
        let (mut was_lost, mut was_stopped_early) = (false, false);
        let trial = |attempt: &'a Attempt| {
            let (shard, execution) = (self.shard(attempt.shard), &attempt.execution);
            let sign = match execution.outcome {
                Outcome::Lost if !attempt.inherited && std::mem::replace(&mut was_lost, true) => {
                    Sign::Fault
                }
                _ => sign_of(execution),
            };
            let excuse = shard.excuse.as_ref().filter(|_| sign.is_failure());
            let weight = match shard.distrust.as_ref().or(excuse) {
                Some(reason) => Weight::Excused(reason),
                _ if attempt.inherited => Weight::Inherited,
                _ if execution.stopped_early()
                    && !std::mem::replace(&mut was_stopped_early, true) =>
                {
                    Weight::Early
                }
                _ => Weight::Counts,
            };
            let broke = shard.close.as_ref().is_some_and(|close| close.broke.is_some());
            Trial {
                shard: attempt.shard,
                device: &shard.grant.device,
                pool: &shard.grant.profile.pool,
                volunteer: shard.grant.profile.volunteer.as_deref(),
                audited: attempt.audited,
                sign,
                weight,
                reason: execution.reason().unwrap_or("no reason was given"),
                steady: attempt.steady,
                broke: broke && !attempt.inherited && shard.latest == Some((subject, true)),
                repeats: shard.grant.repeats.max(1),
                replayed: shard.grant.purpose == Purpose::Replay,
                preceded: matches!(subject, Subject::Case(case) if shard.grant.cases.iter().next() != Some(case)),
            }
        };
        attempts.iter().map(trial).collect()
    }
}

fn sign_of(execution: &Execution) -> Sign {
    let fault = execution.fault();
    match execution.outcome {
        Outcome::Passed => Sign::Pass,
        Outcome::Skipped if execution.details().is_some_and(|details| details.too_big) => {
            Sign::TooBig
        }
        Outcome::Skipped => Sign::Skip,
        Outcome::Lost | Outcome::Interrupted => Sign::Nothing,
        Outcome::TimedOut => Sign::Hang,
        _ if fault == Some(Fault::GpuHang) => Sign::Hang,
        _ if fault.is_some_and(Fault::implicates_device) => Sign::Fault,
        Outcome::Failed => Sign::Wrong,
        Outcome::Crashed => Sign::Crash,
    }
}
