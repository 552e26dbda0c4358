//! One device's row of the board, as its worker and its steward use it.

use gfxfarm_jobs::wire::Condition;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::board::Row;

/// The kinds of reason for which a device takes no work, the foremost first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ground {
    Paused,
    Reset,
    Unconfined,
    Hours,
    Battery,
    Desktop,
    Load,
    Heat,
    Memory,
    Disk,
    /// The only one that lets the work in hand finish.
    Draining,
}

#[derive(Clone)]
pub struct Slot {
    pub(super) rows: watch::Sender<Vec<Row>>,
    pub(super) index: usize,
    pub(super) shutdown: CancellationToken,
}

impl Slot {
    pub fn show(&self, condition: Condition, probed: Option<u64>) {
        self.change(|Row { status, .. }| {
            (status.condition, status.probed) = (condition, probed.or(status.probed));
        });
    }

    /// Takes an idle device for the worker's own purposes, unless an order has got there first.
    pub fn claim(&self, condition: Condition) -> bool {
        self.rows.send_if_modified(|rows| {
            let row = &mut rows[self.index];
            let is_idle = row.is_idle();
            if is_idle {
                row.status.condition = condition;
            }
            is_idle
        })
    }

    /// The lease's programs have ended, though its reports may have yet to go.
    pub fn let_go(&self) {
        self.rows.send_modify(|rows| rows[self.index].task = None);
    }

    pub fn holds_gpu(&self) -> bool {
        self.read(Row::holds_gpu)
    }

    /// Raises an objection, which stops whatever runs on the device, or drops it.
    pub fn object(&self, ground: Ground, why: Option<String>) {
        if self.read(|row| row.objections.get(&ground) == why.as_ref()) {
            return;
        }
        self.change(|row| {
            match why {
                Some(why) => {
                    info!("{} stands aside: {why}", row.status.info.id);
                    row.objections.insert(ground, why);
                    row.permit.cancel();
                }
                None => drop(row.objections.remove(&ground)),
            }
            if row.objections.is_empty() {
                info!("{} is free to work", row.status.info.id);
                row.permit = self.shutdown.child_token();
            }
        });
    }

    pub fn objection(&self) -> Option<String> {
        self.read(|row| row.objection().cloned())
    }

    /// Cancelled once the device may no longer be used.
    pub fn permit(&self) -> CancellationToken {
        self.read(|row| row.permit.clone())
    }

    pub fn drives_display(&self) -> bool {
        self.read(|row| row.status.drives_display)
    }

    pub fn note_display(&self) {
        self.change(|row| row.status.drives_display = true);
    }

    fn read<T>(&self, look: impl FnOnce(&Row) -> T) -> T {
        look(&self.rows.borrow()[self.index])
    }

    fn change(&self, change: impl FnOnce(&mut Row)) {
        self.rows.send_modify(|rows| change(&mut rows[self.index]));
    }
}
