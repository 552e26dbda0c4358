//! The thread that looks after one device: it runs leases, and checks the device between them.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use gfxfarm_jobs::wire::{Condition, Lease};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::health::Health;
use crate::host::Station;
use crate::link::{Delivery, Errand, Slot, Spool};
use crate::shard::{self, Means, Supplies};
use crate::{disk, platform};

const IDLE_TICK: Duration = Duration::from_secs(1);
/// A lease may have needed more room than the disk will ever have, and smaller ones can still run.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct Worker {
    pub station: Arc<Station>,
    pub health: Health,
    pub supplies: Supplies,
    pub spool: Spool,
    pub slot: Slot,
    pub errands: Receiver<Errand>,
    /// The state directory, whose disk is the one that counts.
    pub state: PathBuf,
    pub pause: Option<Pause>,
}

/// A wait for room on the disk.
pub struct Pause {
    since: Instant,
    free_bytes: u64,
}

impl Worker {
    /// `unsent` are the reports that an earlier start left for this device.
    pub fn run(mut self, unsent: Vec<Delivery>) {
        // What an earlier agent left running ends at once, whether or not the controller answers.
        self.health.end_leftovers();
        self.clear_work();
        if !unsent.into_iter().all(|delivery| self.spool.wait(delivery)) {
            return;
        }
        self.health.check();
        self.show(None);
        loop {
            match self.errands.recv_timeout(IDLE_TICK) {
                Ok(Errand::Work { lease, stop }) => self.work(*lease, &stop),
                _ if self.spool.shutdown.is_cancelled() => return,
                Ok(Errand::Probe { ticket }) => {
                    self.health.check();
                    self.show(Some(ticket).filter(|_| !self.health.owes_probe));
                }
                Ok(Errand::Leave) => return,
                Err(_) => self.idle(),
            }
        }
    }

    fn work(&mut self, lease: Lease, stop: &CancellationToken) {
        let device = &self.station.device.info.id;
        info!("{device} takes {} of the suite {}", lease.id, lease.choice.suite);
        let (journal, delivery) = self.spool.open(&lease.id, device, stop.clone());
        let (health, supplies) = (&mut self.health, &mut self.supplies);
        let is_disk_full = shard::carry_out(
            lease,
            journal,
            Means { station: &self.station, health, supplies, stop },
        );
        self.slot.let_go();
        if is_disk_full {
            self.pause_for_room();
        }
        self.clear_work();
        if self.spool.wait(delivery) {
            self.show(None);
            self.health.reboot_if_wanted();
        }
    }

    fn idle(&mut self) {
        if self.supplies.forget() {
            platform::release_memory();
        }
        let has_faulted = self.health.has_faulted();
        let wants_probe = has_faulted || self.health.owes_probe || self.health.is_due();
        if wants_probe && self.slot.objection().is_none() && self.slot.claim(Condition::Probing) {
            let _ = if has_faulted { self.health.recover() } else { self.health.check() };
            self.show(None);
            self.health.reboot_if_wanted();
        }
        let was_paused = self.pause.is_some();
        self.review_room();
        if was_paused != self.pause.is_some() {
            self.slot.claim(self.condition());
        }
    }

    fn show(&mut self, probed: Option<u64>) {
        self.review_room();
        self.slot.show(self.condition(), probed);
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

    fn review_room(&mut self) {
        let free = disk::free_bytes(&self.state);
        match &self.pause {
            None if free < disk::LEAST_FREE_BYTES => self.pause_for_room(),
            Some(pause) if free >= disk::LEAST_FREE_BYTES => {
                let has_grown = free.saturating_sub(pause.free_bytes) >= disk::LEAST_FREE_BYTES;
                if has_grown || pause.since.elapsed() > LONGEST_PAUSE {
                    info!("{} takes work again", self.station.device.info.id);
                    self.pause = None;
                }
            }
            _ => {}
        }
    }

    fn pause_for_room(&mut self) {
        let free_bytes = disk::free_bytes(&self.state);
        warn!(
            "{} pauses: the disk under {} is full",
            self.station.device.info.id,
            self.state.display()
        );
        self.pause = Some(Pause { since: Instant::now(), free_bytes });
        self.supplies.cache.trees.evict(0);
    }

    fn clear_work(&self) {
        if let Err(error) = disk::remove_tree(&self.supplies.directory) {
            warn!("cannot remove {}: {error}", self.supplies.directory.display());
        }
    }
}
