//! The thread for one device: it runs leases, and checks the device between them.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use gfxfarm_jobs::text::{count, printable};
use gfxfarm_jobs::wire::{Condition, Lease};
use tokio_util::sync::CancellationToken;
use tracing::{info, info_span, warn};

use super::inputs::InputCache;
use super::lease::{LeaseSummary, ShardContext, run_lease};
use crate::activity::ActivityLog;
use crate::devices::{DeviceHandle, WorkerCommand};
use crate::health::HealthMonitor;
use crate::host::DeviceContext;
use crate::link::{Delivery, Spool};
use crate::platform::{self, disk};

const IDLE_TICK: Duration = Duration::from_secs(1);
/// A pause for disk space ends after this long, even if none was freed: the lease may have needed
/// more than the disk will ever have, and smaller ones can still run.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct Worker {
    device: Arc<DeviceContext>,
    health: HealthMonitor,
    inputs: InputCache,
    spool: Spool,
    handle: DeviceHandle,
    commands: Receiver<WorkerCommand>,
    /// The state directory, on whose disk free space is measured.
    state: PathBuf,
    activity: ActivityLog,
    pause: Option<DiskPause>,
}

/// A wait for room on the disk.
struct DiskPause {
    since: Instant,
    free_bytes: u64,
}

impl Worker {
    pub fn new(
        device: Arc<DeviceContext>,
        health: HealthMonitor,
        inputs: InputCache,
        spool: Spool,
        handle: DeviceHandle,
        commands: Receiver<WorkerCommand>,
        activity: ActivityLog,
    ) -> Worker {
        let state = activity.directory().to_owned();
        Worker { device, health, inputs, spool, handle, commands, state, activity, pause: None }
    }

    /// `unsent` are the reports that an earlier start left for this device.
    pub fn run(mut self, unsent: Vec<Delivery>) {
        // What an earlier agent left running ends at once, whether or not the controller answers.
        self.health.end_leftovers();
        self.clear_work();
        for delivery in unsent {
            let is_delivered = self.spool.wait(delivery);
            if !is_delivered {
                return;
            }
        }
        self.health.check();
        self.publish_condition(None);
        loop {
            match self.commands.recv_timeout(IDLE_TICK) {
                Ok(WorkerCommand::Work { lease, stop }) => self.work(*lease, &stop),
                _ if self.handle.is_shutting_down() => return,
                Ok(WorkerCommand::Probe { ticket }) => {
                    self.health.check();
                    self.publish_condition(Some(ticket).filter(|_| !self.health.owes_probe()));
                }
                Ok(WorkerCommand::ShutDown) => return,
                Err(_) => self.idle(),
            }
        }
    }

    fn work(&mut self, lease: Lease, stop: &CancellationToken) {
        let id = self.device.id();
        let (lease_id, suite) = (lease.id.clone(), printable(&lease.choice.suite));
        let _span = info_span!("shard", run = %lease_id.run, device = id).entered();
        info!("{id} takes {lease_id} of the suite {suite}");
        let (writer, delivery) = self.spool.open(&lease.id, id, stop.clone());
        let context = ShardContext {
            device: &self.device,
            handle: &self.handle,
            health: &mut self.health,
            inputs: &mut self.inputs,
            privacy: self.spool.privacy(),
            stop,
        };
        let LeaseSummary { is_disk_full, refusal, tally } = run_lease(lease, writer, context);
        match &refusal {
            Some(why) => warn!("giving {lease_id} back: {}", printable(why)),
            None => info!(cases = tally.cases, failures = tally.failures, "{lease_id} has ended"),
        }
        self.activity.change(|activity| {
            activity.cases += tally.cases;
            activity.failures += tally.failures;
            if tally.failures > 0 {
                let failures = count(tally.failures, "failure");
                activity.add_finding(format!("{failures} in {suite}, in run {}", lease_id.run));
            }
        });
        self.handle.end_task(refusal);
        if is_disk_full {
            self.pause_for_disk();
        }
        self.clear_work();
        let is_delivered = self.spool.wait(delivery);
        if is_delivered {
            self.publish_condition(None);
            self.health.reboot_if_wanted();
        }
    }

    fn idle(&mut self) {
        let has_freed = self.inputs.free_memory();
        if has_freed {
            platform::release_memory();
        }
        let has_faulted = self.health.has_faulted();
        let wants_probe = has_faulted || self.health.owes_probe() || self.health.is_probe_due();
        if wants_probe && self.handle.blocker().is_none() {
            self.probe_while_idle(has_faulted);
        }
        let was_paused = self.pause.is_some();
        self.update_disk_pause();
        if was_paused != self.pause.is_some() {
            self.handle.claim(self.condition());
        }
    }

    fn probe_while_idle(&mut self, has_faulted: bool) {
        let is_claimed = self.handle.claim(Condition::Probing);
        if !is_claimed {
            return;
        }
        if has_faulted {
            self.health.recover();
        } else {
            self.health.check();
        }
        self.publish_condition(None);
        self.health.reboot_if_wanted();
    }

    fn publish_condition(&mut self, probed: Option<u64>) {
        self.update_disk_pause();
        let runtime = self.device.expected_runtime(None);
        let mut versions = self.device.versions(runtime.as_deref());
        self.spool.privacy().versions(&mut versions);
        self.handle.set_versions(versions);
        self.handle.set_condition(self.condition(), probed);
    }

    fn condition(&self) -> Condition {
        match &self.pause {
            Some(pause) if self.health.sickness().is_none() => {
                let (free, state) = (ByteSize(pause.free_bytes), self.state.display());
                Condition::Paused { reason: format!("the disk is full: {free} free under {state}") }
            }
            _ => self.health.condition(),
        }
    }

    fn update_disk_pause(&mut self) {
        let free = disk::free_bytes(&self.state);
        match &self.pause {
            None if free < disk::LEAST_FREE_BYTES => self.pause_for_disk(),
            Some(pause) if free >= disk::LEAST_FREE_BYTES => {
                let has_grown = free.saturating_sub(pause.free_bytes) >= disk::LEAST_FREE_BYTES;
                if has_grown || pause.since.elapsed() > LONGEST_PAUSE {
                    info!("{} takes work again", self.device.id());
                    self.pause = None;
                }
            }
            _ => {}
        }
    }

    fn pause_for_disk(&mut self) {
        let free_bytes = disk::free_bytes(&self.state);
        warn!("{} pauses: the disk under {} is full", self.device.id(), self.state.display());
        self.pause = Some(DiskPause { since: Instant::now(), free_bytes });
        self.inputs.free_disk();
    }

    fn clear_work(&self) {
        if let Err(error) = disk::remove_tree(self.device.work()) {
            warn!("cannot remove {}: {error}", self.device.work().display());
        }
    }
}
