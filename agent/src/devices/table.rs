//! The live state of all devices, shared between the poll, the workers and the status file.

use std::sync::mpsc;
use std::time::Duration;

use gfxfarm_jobs::device::DeviceInfo;
use gfxfarm_jobs::wire::{Condition, DeviceStatus, Order};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::entry::{DeviceActivity, DeviceEntry, WorkerCommand};
use super::handle::DeviceHandle;

#[derive(Clone)]
pub struct DeviceTable {
    entries: watch::Sender<Vec<DeviceEntry>>,
    contact_error: watch::Sender<Option<String>>,
    shutdown: CancellationToken,
}

impl DeviceTable {
    pub fn new(shutdown: CancellationToken) -> DeviceTable {
        DeviceTable {
            entries: watch::Sender::default(),
            contact_error: watch::Sender::default(),
            shutdown,
        }
    }

    /// Adds a device, which is busy if it has a lease from an earlier start still to report.
    pub fn add(
        &self,
        info: DeviceInfo,
        condition: Condition,
    ) -> (DeviceHandle, mpsc::Receiver<WorkerCommand>) {
        let (commands, receiver) = mpsc::channel();
        let entry = DeviceEntry::new(info, condition, commands, &self.shutdown);
        let index = self.entries.borrow().len();
        self.entries.send_modify(|entries| entries.push(entry));
        (DeviceHandle::new(self.entries.clone(), index, self.shutdown.clone()), receiver)
    }

    pub fn subscribe(&self) -> watch::Receiver<Vec<DeviceEntry>> {
        self.entries.subscribe()
    }

    pub fn statuses(&self) -> Vec<DeviceStatus> {
        self.entries.borrow().iter().map(DeviceEntry::status).collect()
    }

    pub fn activities(&self) -> Vec<DeviceActivity> {
        self.entries.borrow().iter().map(DeviceEntry::activity).collect()
    }

    /// Why the controller cannot be reached, if it cannot.
    pub fn contact_error(&self) -> Option<String> {
        self.contact_error.borrow().clone()
    }

    pub fn set_contact_error(&self, contact_error: Option<String>) {
        self.contact_error.send_replace(contact_error);
        // Wakes the subscribers, which watch only the entries.
        self.entries.send_modify(|_| {});
    }

    /// An order that does not fit the device's state is dropped, as if the answer had been lost.
    pub fn apply_order(&self, device: &str, order: Order) {
        self.entries.send_if_modified(|entries| {
            match entries.iter_mut().find(|entry| entry.id() == device) {
                Some(entry) if !self.shutdown.is_cancelled() => entry.apply_order(order),
                _ => false,
            }
        });
    }

    /// Once `drain` is cancelled, takes no more work and waits for the current leases' last
    /// reports.
    pub async fn drained(&self, drain: &CancellationToken) {
        drain.cancelled().await;
        self.entries.send_modify(|entries| {
            for entry in entries {
                entry.start_draining();
            }
        });
        let _ =
            self.subscribe().wait_for(|entries| !entries.iter().any(DeviceEntry::is_busy)).await;
    }

    /// Waits until no device has done anything for so long; without a time, for ever.
    pub async fn idle_for(&self, time: Option<Duration>) {
        let Some(time) = time else { return std::future::pending().await };
        let mut entries = self.subscribe();
        loop {
            let _ = entries.wait_for(|entries| entries.iter().all(DeviceEntry::is_idle)).await;
            if timeout(time, entries.wait_for(|entries| entries.iter().any(DeviceEntry::is_busy)))
                .await
                .is_err()
            {
                return;
            }
        }
    }

    pub fn shut_down(&self) {
        self.shutdown.cancel();
        for entry in self.entries.borrow().iter() {
            entry.wake_for_shutdown();
        }
    }
}
