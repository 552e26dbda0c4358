//! What one device is doing, why it may not work, and which orders it accepts.

use std::collections::{BTreeMap, VecDeque};
use std::sync::mpsc;

use gfxfarm_jobs::device::{DeviceInfo, Versions};
use gfxfarm_jobs::id::LeaseId;
use gfxfarm_jobs::wire::{Condition, DeviceStatus, Lease, Order};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use tracing::info;

const REMEMBERED_LEASES: usize = 64;

/// What a worker is asked to do. The device's entry already shows it as doing so.
pub enum WorkerCommand {
    Work {
        lease: Box<Lease>,
        stop: CancellationToken,
    },
    Probe {
        ticket: u64,
    },
    /// Wakes the worker to notice that the agent is shutting down.
    ShutDown,
}

/// Why a device takes no work. With several, the first in this order is the one shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BlockerKind {
    Paused,
    Reset,
    Unconfined,
    Hours,
    Battery,
    Desktop,
    GpuLoad,
    Heat,
    Memory,
    Disk,
    /// The only one that lets the current lease finish.
    Draining,
}

/// One device's line of `status`.
#[derive(Serialize, Deserialize)]
pub struct DeviceActivity {
    pub device: String,
    #[serde(rename = "words")]
    pub description: String,
    pub holds_gpu: bool,
    pub awaits_resume: bool,
}

pub struct DeviceEntry {
    status: DeviceStatus,
    commands: mpsc::Sender<WorkerCommand>,
    /// Stops the current lease.
    stop: CancellationToken,
    recent_leases: VecDeque<LeaseId>,
    blockers: BTreeMap<BlockerKind, String>,
    /// Cancelled when a blocker is set and at shutdown; replaced when the last blocker goes.
    cancel_token: CancellationToken,
    /// Describes the current lease, until its programs have ended.
    task: Option<String>,
    /// Why the last lease was given back unrun, if it was.
    refusal: Option<String>,
}

impl DeviceEntry {
    pub fn new(
        info: DeviceInfo,
        condition: Condition,
        commands: mpsc::Sender<WorkerCommand>,
        shutdown: &CancellationToken,
    ) -> DeviceEntry {
        let mut recent_leases = VecDeque::new();
        if let Condition::Busy { lease, .. } = &condition {
            recent_leases.push_back(lease.clone());
        }
        DeviceEntry {
            status: DeviceStatus {
                info,
                condition,
                probed: None,
                drives_display: false,
                versions: Versions::new(),
            },
            commands,
            stop: CancellationToken::new(),
            recent_leases,
            blockers: BTreeMap::new(),
            cancel_token: shutdown.child_token(),
            task: None,
            refusal: None,
        }
    }

    pub fn id(&self) -> &str {
        &self.status.info.id
    }

    /// `probed` is the ticket of the probe that the controller ordered, if this answers one.
    pub fn set_condition(&mut self, condition: Condition, probed: Option<u64>) {
        self.status.condition = condition;
        if probed.is_some() {
            self.status.probed = probed;
        }
    }

    pub fn set_versions(&mut self, versions: Versions) {
        self.status.versions = versions;
    }

    pub fn end_task(&mut self, refusal: Option<String>) {
        (self.task, self.refusal) = (None, refusal);
    }

    pub fn cancel_token(&self) -> CancellationToken {
        self.cancel_token.clone()
    }

    pub fn drives_display(&self) -> bool {
        self.status.drives_display
    }

    pub fn note_display(&mut self) {
        self.status.drives_display = true;
    }

    pub fn blocker_of(&self, kind: BlockerKind) -> Option<&String> {
        self.blockers.get(&kind)
    }

    /// Adds a blocker, which stops whatever runs on the device, or with `None` removes it.
    pub fn set_blocker(
        &mut self,
        kind: BlockerKind,
        why: Option<String>,
        shutdown: &CancellationToken,
    ) {
        match why {
            Some(why) => {
                info!("{} stands aside: {why}", self.id());
                self.blockers.insert(kind, why);
                self.cancel_token.cancel();
            }
            None => {
                self.blockers.remove(&kind);
            }
        }
        if self.blockers.is_empty() {
            info!("{} is free to work", self.id());
            self.cancel_token = shutdown.child_token();
        }
    }

    /// Blocks new work, and lets the current lease finish.
    pub fn start_draining(&mut self) {
        self.blockers.insert(BlockerKind::Draining, "the agent is shutting down".to_owned());
    }

    pub fn wake_for_shutdown(&self) {
        let _ = self.commands.send(WorkerCommand::ShutDown);
    }

    pub fn is_busy(&self) -> bool {
        matches!(self.status.condition, Condition::Busy { .. })
    }

    pub fn is_idle(&self) -> bool {
        !self.is_busy() && self.status.condition != Condition::Probing
    }

    pub fn holds_gpu(&self) -> bool {
        self.task.is_some() || self.status.condition == Condition::Probing
    }

    pub fn activity(&self) -> DeviceActivity {
        let description = match (&self.task, self.blocker(), &self.status.condition) {
            (Some(task), ..) => format!("running {task}"),
            (_, _, Condition::Probing) => "checking that it works".to_owned(),
            (_, Some(reason), _) | (_, _, Condition::Paused { reason }) => {
                format!("paused: {reason}")
            }
            (_, _, Condition::Busy { .. }) => "sending its results".to_owned(),
            (_, _, Condition::Ready) => match &self.refusal {
                Some(why) => format!("idle: it gave its last work back, since {why}"),
                None => "idle: the farm has no work for it".to_owned(),
            },
            (_, _, Condition::Unproven { reason, .. }) => {
                format!("waiting for work that brings a GPU runtime: {reason}")
            }
            (_, _, Condition::Sick { reason }) => format!("out of order: {reason}"),
        };
        let info = &self.status.info;
        DeviceActivity {
            device: format!("{} ({})", info.id, info.arch),
            description,
            holds_gpu: self.holds_gpu(),
            awaits_resume: self
                .blockers
                .keys()
                .any(|it| matches!(it, BlockerKind::Paused | BlockerKind::Reset)),
        }
    }

    pub fn blocker(&self) -> Option<&String> {
        self.blockers.values().next()
    }

    /// The status that a poll carries, in which a blocked device is paused.
    pub fn status(&self) -> DeviceStatus {
        let mut status = self.status.clone();
        if let (Condition::Ready | Condition::Unproven { .. }, Some(reason)) =
            (&status.condition, self.blocker())
        {
            status.condition = Condition::Paused { reason: reason.clone() };
        }
        status
    }

    /// Tells whether the order was accepted.
    pub fn apply_order(&mut self, order: Order) -> bool {
        use Condition::{Busy, Paused, Probing, Ready, Sick, Unproven};
        match (order, &mut self.status.condition) {
            (Order::Work(_) | Order::Probe { .. }, _) if !self.blockers.is_empty() => {
                return false;
            }
            (Order::Work(lease), Ready | Unproven { .. })
                if !self.recent_leases.contains(&lease.id) =>
            {
                self.recent_leases.truncate(REMEMBERED_LEASES);
                self.recent_leases.push_front(lease.id.clone());
                self.status.condition = Busy { lease: lease.id.clone(), stopping: false };
                self.stop = self.cancel_token.child_token();
                self.task =
                    Some(format!("the suite {} of run {}", lease.choice.suite, lease.id.run));
                let _ = self.commands.send(WorkerCommand::Work { lease, stop: self.stop.clone() });
            }
            (Order::Stop(id), Busy { lease, stopping: stopping @ false }) if id == *lease => {
                *stopping = true;
                self.stop.cancel();
            }
            (Order::Probe { ticket }, Ready | Unproven { .. } | Sick { .. } | Paused { .. })
                if self.status.probed != Some(ticket) =>
            {
                self.status.condition = Probing;
                let _ = self.commands.send(WorkerCommand::Probe { ticket });
            }
            _ => return false,
        }
        true
    }
}
