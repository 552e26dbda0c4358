//! Reads and changes one device's entry in the table, from its worker and the owner's limits.

use gfxfarm_jobs::device::Versions;
use gfxfarm_jobs::wire::Condition;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::entry::{BlockerKind, DeviceEntry};

#[derive(Clone)]
pub struct DeviceHandle {
    entries: watch::Sender<Vec<DeviceEntry>>,
    index: usize,
    shutdown: CancellationToken,
}

impl DeviceHandle {
    pub(super) fn new(
        entries: watch::Sender<Vec<DeviceEntry>>,
        index: usize,
        shutdown: CancellationToken,
    ) -> DeviceHandle {
        DeviceHandle { entries, index, shutdown }
    }

    pub fn is_shutting_down(&self) -> bool {
        self.shutdown.is_cancelled()
    }

    pub fn set_condition(&self, condition: Condition, probed: Option<u64>) {
        self.change(|entry| entry.set_condition(condition, probed));
    }

    /// They are sent with the next poll, and do not call for one.
    pub fn set_versions(&self, versions: Versions) {
        self.entries.send_if_modified(|entries| {
            entries[self.index].set_versions(versions);
            false
        });
    }

    /// Sets the condition only if the device is idle, since an order may have just arrived. Tells
    /// whether it did.
    pub fn claim(&self, condition: Condition) -> bool {
        self.entries.send_if_modified(|entries| {
            let entry = &mut entries[self.index];
            let is_idle = entry.is_idle();
            if is_idle {
                entry.set_condition(condition, None);
            }
            is_idle
        })
    }

    /// The lease's programs have ended, though its reports may have yet to go.
    pub fn end_task(&self, refusal: Option<String>) {
        self.change(|entry| entry.end_task(refusal));
    }

    pub fn holds_gpu(&self) -> bool {
        self.read(DeviceEntry::holds_gpu)
    }

    /// Adds a blocker, which stops whatever runs on the device, or with `None` removes it.
    pub fn set_blocker(&self, kind: BlockerKind, why: Option<String>) {
        if self.read(|entry| entry.blocker_of(kind) == why.as_ref()) {
            return;
        }
        self.change(|entry| entry.set_blocker(kind, why, &self.shutdown));
    }

    pub fn blocker(&self) -> Option<String> {
        self.read(|entry| entry.blocker().cloned())
    }

    /// Cancelled once the device may no longer be used.
    pub fn cancel_token(&self) -> CancellationToken {
        self.read(DeviceEntry::cancel_token)
    }

    pub fn drives_display(&self) -> bool {
        self.read(DeviceEntry::drives_display)
    }

    pub fn note_display(&self) {
        self.change(DeviceEntry::note_display);
    }

    fn read<T>(&self, read: impl FnOnce(&DeviceEntry) -> T) -> T {
        read(&self.entries.borrow()[self.index])
    }

    fn change(&self, change: impl FnOnce(&mut DeviceEntry)) {
        self.entries.send_modify(|entries| change(&mut entries[self.index]));
    }
}
