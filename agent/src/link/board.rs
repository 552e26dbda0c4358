//! Where the link and the workers meet: each device's state, and the way that orders reach it.

use std::collections::VecDeque;
use std::sync::mpsc;

use gfxfarm_jobs::device::DeviceInfo;
use gfxfarm_jobs::id::LeaseId;
use gfxfarm_jobs::wire::{Condition, DeviceStatus, Lease, Order};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

const REMEMBERED_LEASES: usize = 64;

/// What a worker is asked to do. The board has already shown the device as doing it.
pub enum Errand {
    Work {
        lease: Box<Lease>,
        stop: CancellationToken,
    },
    Probe {
        ticket: u64,
    },
    /// Wakes the worker to notice that the agent is shutting down.
    Leave,
}

pub struct Row {
    status: DeviceStatus,
    errands: mpsc::Sender<Errand>,
    /// Stops the lease in hand.
    stop: CancellationToken,
    recent_leases: VecDeque<LeaseId>,
}

#[derive(Clone)]
pub struct Board {
    rows: watch::Sender<Vec<Row>>,
    shutdown: CancellationToken,
}

impl Board {
    pub fn new(shutdown: CancellationToken) -> Board {
        Board { rows: watch::Sender::default(), shutdown }
    }

    /// Adds a device, which is busy if it has a lease from an earlier start still to report.
    pub fn add(&self, info: DeviceInfo, condition: Condition) -> (Slot, mpsc::Receiver<Errand>) {
        let (errands, inbox) = mpsc::channel();
        let mut recent_leases = VecDeque::new();
        if let Condition::Busy { lease, .. } = &condition {
            recent_leases.push_back(lease.clone());
        }
        let status = DeviceStatus { info, condition, probed: None, drives_display: false };
        let row = Row { status, errands, stop: CancellationToken::new(), recent_leases };
        let index = self.rows.borrow().len();
        self.rows.send_modify(|rows| rows.push(row));
        (Slot { rows: self.rows.clone(), index }, inbox)
    }

    pub fn subscribe(&self) -> watch::Receiver<Vec<Row>> {
        self.rows.subscribe()
    }

    pub fn statuses(&self) -> Vec<DeviceStatus> {
        self.rows.borrow().iter().map(|row| row.status.clone()).collect()
    }

    /// An order that does not fit the device's state is dropped, as if the answer had been lost.
    pub fn obey(&self, device: &str, order: Order) {
        self.rows.send_if_modified(|rows| {
            let row = rows.iter_mut().find(|row| row.status.info.id == device);
            !self.shutdown.is_cancelled() && row.is_some_and(|row| row.obey(order, &self.shutdown))
        });
    }

    pub fn shut_down(&self) {
        self.shutdown.cancel();
        for row in self.rows.borrow().iter() {
            let _ = row.errands.send(Errand::Leave);
        }
    }
}

impl Row {
    fn obey(&mut self, order: Order, shutdown: &CancellationToken) -> bool {
        use Condition::{Busy, Paused, Probing, Ready, Sick, Unproven};
        match (order, &mut self.status.condition) {
            (Order::Work(lease), Ready | Unproven { .. })
                if !self.recent_leases.contains(&lease.id) =>
            {
                self.recent_leases.truncate(REMEMBERED_LEASES);
                self.recent_leases.push_front(lease.id.clone());
                self.status.condition = Busy { lease: lease.id.clone(), stopping: false };
                self.stop = shutdown.child_token();
                let _ = self.errands.send(Errand::Work { lease, stop: self.stop.clone() });
            }
            (Order::Stop(id), Busy { lease, stopping: stopping @ false }) if id == *lease => {
                *stopping = true;
                self.stop.cancel();
            }
            (Order::Probe { ticket }, Ready | Unproven { .. } | Sick { .. } | Paused { .. })
                if self.status.probed != Some(ticket) =>
            {
                self.status.condition = Probing;
                let _ = self.errands.send(Errand::Probe { ticket });
            }
            _ => return false,
        }
        true
    }
}

/// A worker's own row of the board.
pub struct Slot {
    rows: watch::Sender<Vec<Row>>,
    index: usize,
}

impl Slot {
    pub fn show(&self, condition: Condition, probed: Option<u64>) {
        self.rows.send_modify(|rows| {
            let status = &mut rows[self.index].status;
            (status.condition, status.probed) = (condition, probed.or(status.probed));
        });
    }

    /// Takes an idle device for the worker's own purposes, unless an order has got there first.
    pub fn claim(&self, condition: Condition) -> bool {
        self.rows.send_if_modified(|rows| {
            let shown = &mut rows[self.index].status.condition;
            let is_idle = !matches!(shown, Condition::Busy { .. } | Condition::Probing);
            if is_idle {
                *shown = condition;
            }
            is_idle
        })
    }
}
