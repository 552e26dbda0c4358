//! Where the link and the workers meet: each device's state, and the way that orders reach it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::mpsc;
use std::time::Duration;

use gfxfarm_jobs::device::DeviceInfo;
use gfxfarm_jobs::id::LeaseId;
use gfxfarm_jobs::wire::{Condition, DeviceStatus, Lease, Order};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{Ground, Slot};
use crate::owner::Activity;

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
    pub(super) status: DeviceStatus,
    errands: mpsc::Sender<Errand>,
    /// Stops the lease in hand.
    stop: CancellationToken,
    recent_leases: VecDeque<LeaseId>,
    pub(super) objections: BTreeMap<Ground, String>,
    /// Cancelled while there is an objection, and at shutdown.
    pub(super) permit: CancellationToken,
    /// In words, until the lease's programs have ended.
    pub(super) task: Option<String>,
}

#[derive(Clone)]
pub struct Board {
    rows: watch::Sender<Vec<Row>>,
    trouble: watch::Sender<Option<String>>,
    shutdown: CancellationToken,
}

impl Board {
    pub fn new(shutdown: CancellationToken) -> Board {
        Board { rows: watch::Sender::default(), trouble: watch::Sender::default(), shutdown }
    }

    /// Adds a device, which is busy if it has a lease from an earlier start still to report.
    pub fn add(&self, info: DeviceInfo, condition: Condition) -> (Slot, mpsc::Receiver<Errand>) {
        let (errands, inbox) = mpsc::channel();
        let mut recent_leases = VecDeque::new();
        if let Condition::Busy { lease, .. } = &condition {
            recent_leases.push_back(lease.clone());
        }
        let status = DeviceStatus { info, condition, probed: None, drives_display: false };
        let (stop, objections) = (CancellationToken::new(), BTreeMap::new());
        let permit = self.shutdown.child_token();
        let row = Row { status, errands, stop, recent_leases, objections, permit, task: None };
        let index = self.rows.borrow().len();
        self.rows.send_modify(|rows| rows.push(row));
        (Slot { rows: self.rows.clone(), index, shutdown: self.shutdown.clone() }, inbox)
    }

    pub fn subscribe(&self) -> watch::Receiver<Vec<Row>> {
        self.rows.subscribe()
    }

    pub fn statuses(&self) -> Vec<DeviceStatus> {
        self.rows.borrow().iter().map(Row::shown).collect()
    }

    pub fn activities(&self) -> Vec<Activity> {
        self.rows.borrow().iter().map(Row::activity).collect()
    }

    /// Why the controller cannot be reached, if it cannot.
    pub fn trouble(&self) -> Option<String> {
        self.trouble.borrow().clone()
    }

    pub fn note_trouble(&self, trouble: Option<String>) {
        self.trouble.send_replace(trouble);
        self.rows.send_modify(|_| {});
    }

    /// An order that does not fit the device's state is dropped, as if the answer had been lost.
    pub fn obey(&self, device: &str, order: Order) {
        self.rows.send_if_modified(|rows| {
            let row = rows.iter_mut().find(|row| row.status.info.id == device);
            !self.shutdown.is_cancelled() && row.is_some_and(|row| row.obey(order))
        });
    }

    /// Once `drain` is cancelled, takes no more work and waits for the last report of what is in hand.
    pub async fn drained(&self, drain: &CancellationToken) {
        drain.cancelled().await;
        self.rows.send_modify(|rows| {
            for row in rows {
                row.objections.insert(Ground::Draining, "the agent is shutting down".to_owned());
            }
        });
        let _ = self.subscribe().wait_for(|rows| !rows.iter().any(Row::is_busy)).await;
    }

    /// Waits until no device has done anything for so long; without a time, for ever.
    pub async fn idle_for(&self, time: Option<Duration>) {
        let Some(time) = time else { return std::future::pending().await };
        let mut rows = self.subscribe();
        loop {
            let _ = rows.wait_for(|rows| rows.iter().all(Row::is_idle)).await;
            if timeout(time, rows.wait_for(|rows| rows.iter().any(Row::is_busy))).await.is_err() {
                return;
            }
        }
    }

    pub fn shut_down(&self) {
        self.shutdown.cancel();
        for row in self.rows.borrow().iter() {
            let _ = row.errands.send(Errand::Leave);
        }
    }
}

impl Row {
    fn is_busy(&self) -> bool {
        matches!(self.status.condition, Condition::Busy { .. })
    }

    pub(super) fn is_idle(&self) -> bool {
        !self.is_busy() && self.status.condition != Condition::Probing
    }

    pub(super) fn holds_gpu(&self) -> bool {
        self.task.is_some() || self.status.condition == Condition::Probing
    }

    fn activity(&self) -> Activity {
        let words = match (&self.task, self.objection(), &self.status.condition) {
            (Some(task), ..) => format!("running {task}"),
            (_, _, Condition::Probing) => "checking that it works".to_owned(),
            (_, Some(reason), _) | (_, _, Condition::Paused { reason }) => {
                format!("paused: {reason}")
            }
            (_, _, Condition::Busy { .. }) => "sending its results".to_owned(),
            (_, _, Condition::Ready) => "idle: the farm has no work for it".to_owned(),
            (_, _, Condition::Unproven { reason, .. }) => {
                format!("waiting for work that brings a GPU runtime: {reason}")
            }
            (_, _, Condition::Sick { reason }) => format!("out of order: {reason}"),
        };
        let info = &self.status.info;
        Activity {
            device: format!("{} ({})", info.id, info.arch),
            words,
            holds_gpu: self.holds_gpu(),
            awaits_resume: self
                .objections
                .keys()
                .any(|it| matches!(it, Ground::Paused | Ground::Reset)),
        }
    }

    pub(super) fn objection(&self) -> Option<&String> {
        self.objections.values().next()
    }

    fn shown(&self) -> DeviceStatus {
        let mut status = self.status.clone();
        if let (Condition::Ready | Condition::Unproven { .. }, Some(reason)) =
            (&status.condition, self.objection())
        {
            status.condition = Condition::Paused { reason: reason.clone() };
        }
        status
    }

    fn obey(&mut self, order: Order) -> bool {
        use Condition::{Busy, Paused, Probing, Ready, Sick, Unproven};
        match (order, &mut self.status.condition) {
            (Order::Work(_) | Order::Probe { .. }, _) if !self.objections.is_empty() => {
                return false;
            }
            (Order::Work(lease), Ready | Unproven { .. })
                if !self.recent_leases.contains(&lease.id) =>
            {
                self.recent_leases.truncate(REMEMBERED_LEASES);
                self.recent_leases.push_front(lease.id.clone());
                self.status.condition = Busy { lease: lease.id.clone(), stopping: false };
                self.stop = self.permit.child_token();
                self.task =
                    Some(format!("the suite {} of run {}", lease.choice.suite, lease.id.run));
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
