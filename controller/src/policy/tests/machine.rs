//! A simulated agent, whose programs do what a test tells them to.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use gfxfarm_jobs::ability::Ability;
use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::device::{DeviceInfo, Os};
use gfxfarm_jobs::fault::Fault;
use gfxfarm_jobs::id::{AgentName, LeaseId, RunId};
use gfxfarm_jobs::result::{CaseIndex, Details, Finding, Outcome, Severity};
use gfxfarm_jobs::wire::*;

use crate::policy::model::{Caller, Time};

/// What the simulated program is about to do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    List,
    Start,
    Case(CaseIndex),
    Exit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Act {
    Pass,
    /// A pass that takes this many seconds rather than one.
    Take(f32),
    Skip,
    TooBig,
    Wrong,
    /// A wrong result with a finding.
    BadRow,
    Crash,
    Fault,
    Hang,
    StoppedEarly,
    /// A hang after which the device fails its probe, until it is mended.
    Wedge,
    /// The program passes over the case in silence.
    Omit,
    GiveBack,
    /// The host restarts.
    Freeze,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub host: String,
    pub gpu: usize,
    pub run: RunId,
    pub suite: String,
    pub step: Step,
    pub attempt: u32,
    /// The cases that the same process has run.
    pub after: Vec<CaseIndex>,
    pub usual_ms: u32,
    pub repeats: u32,
}

pub struct Machine {
    pub name: AgentName,
    pub caller: Caller,
    pub os: Os,
    pub gpus: Vec<Gpu>,
    /// Cut off from the controller, and still working.
    pub silent: bool,
    pub abilities: BTreeSet<Ability>,
}

pub struct Gpu {
    pub status: DeviceStatus,
    pub broken: bool,
    shard: Option<Shard>,
}

struct Shard {
    lease: Lease,
    steps: VecDeque<(Step, u32)>,
    after: Vec<CaseIndex>,
    sequence: u32,
    /// What the current step will have done, and when.
    doing: Option<(Time, Step, Act)>,
}

impl Call {
    pub fn is(&self, case: CaseIndex) -> bool {
        self.step == Step::Case(case)
    }

    pub fn is_case(&self) -> bool {
        matches!(self.step, Step::Case(_))
    }
}

impl Act {
    pub fn when(self, condition: bool) -> Act {
        if condition { self } else { Act::Pass }
    }

    fn execution(self) -> Option<Execution> {
        let (outcome, fault) = match self {
            Act::Pass => {
                return Some(Execution { outcome: Outcome::Passed, seconds: 1.0, notes: None });
            }
            Act::Take(seconds) => {
                return Some(Execution { outcome: Outcome::Passed, seconds, notes: None });
            }
            Act::Omit | Act::GiveBack | Act::Freeze => return None,
            Act::Skip | Act::TooBig => (Outcome::Skipped, None),
            Act::Wrong | Act::BadRow => (Outcome::Failed, None),
            Act::Crash => (Outcome::Crashed, Some(Fault::Crash)),
            Act::Fault => (Outcome::Crashed, Some(Fault::LaunchFailure)),
            Act::Hang | Act::Wedge => (Outcome::TimedOut, Some(Fault::GpuHang)),
            Act::StoppedEarly => (Outcome::TimedOut, None),
        };
        let (kind, file) = ("malformed_row".into(), "a.db".into());
        let row = Finding {
            kind,
            severity: Severity::Error,
            file,
            line: None,
            key: None,
            solver: None,
            message: None,
        };
        let findings = Vec::from_iter((self == Act::BadRow).then_some(row));
        let details = Details {
            fault,
            findings,
            too_big: self == Act::TooBig,
            ..Details::because(format!("{self:?}"))
        };
        Some(Execution::new(
            outcome,
            1.0,
            Notes { stopped_early: self == Act::StoppedEarly, ..details.into() },
        ))
    }
}

impl Gpu {
    pub fn new(arch: &str, index: usize) -> Gpu {
        let info = DeviceInfo {
            id: index.to_string(),
            arch: arch.into(),
            compute_units: 96,
            memory_bytes: 24 << 30,
        };
        let status =
            DeviceStatus { info, condition: Condition::Ready, probed: None, drives_display: false };
        Gpu { status, broken: false, shard: None }
    }

    /// The shard's next step, if the last one is over.
    pub fn next_call(&mut self, host: &AgentName, gpu: usize) -> Option<Call> {
        let shard = self.shard.as_mut().filter(|shard| shard.doing.is_none())?;
        let (step, usual_ms) = shard.steps.pop_front()?;
        let Lease { id, choice, attempt, repeats, .. } = &shard.lease;
        let (run, suite, after) = (id.run.clone(), choice.suite.clone(), shard.after.clone());
        Some(Call {
            host: host.to_string(),
            gpu,
            run,
            suite,
            step,
            attempt: *attempt,
            after,
            usual_ms,
            repeats: *repeats,
        })
    }

    pub fn begin(&mut self, step: Step, act: Act, now: Time, startup_seconds: f32) {
        let seconds = match step {
            Step::Start | Step::List => startup_seconds,
            Step::Case(_) => act.execution().map_or(0.0, |execution| execution.seconds),
            Step::Exit => 0.0,
        };
        self.shard.as_mut().unwrap().doing =
            Some((now + Duration::from_secs_f32(seconds), step, act));
    }

    pub fn due(&self) -> Option<Time> {
        Some(self.shard.as_ref()?.doing?.0)
    }

    pub fn was_busy_with(&self, id: &LeaseId) -> bool {
        matches!(&self.status.condition, Condition::Busy { lease, .. } if lease == id)
    }

    pub fn condition(&self) -> Condition {
        match (&self.shard, self.broken) {
            (Some(_), _) => self.status.condition.clone(),
            (None, true) => Condition::Sick { reason: "the probe failed".into() },
            (None, false) => Condition::Ready,
        }
    }

    pub fn obey(&mut self, order: Order) {
        match order {
            Order::Work(lease) if self.was_busy_with(&lease.id) => {}
            Order::Work(lease) => {
                let steps = match &lease.work {
                    Work::List => VecDeque::from([(Step::List, 0)]),
                    Work::Run { cases, usual_ms, .. } => {
                        let cases = cases
                            .iter()
                            .map(Step::Case)
                            .zip(usual_ms.iter().copied().chain(std::iter::repeat(0)));
                        [(Step::Start, 0)]
                            .into_iter()
                            .chain(cases)
                            .chain([(Step::Exit, 0)])
                            .collect()
                    }
                };
                self.status.condition =
                    Condition::Busy { lease: lease.id.clone(), stopping: false };
                self.shard = Some(Shard {
                    lease: *lease,
                    steps,
                    after: Vec::new(),
                    sequence: 0,
                    doing: None,
                });
            }
            Order::Stop(_) => self.shard = None,
            Order::Probe { ticket } => self.status.probed = Some(ticket),
        }
    }

    pub fn report(&mut self, now: Time, startup_seconds: f32) -> Option<Progress> {
        let shard = self.shard.as_mut()?;
        let (_, step, act) = shard.doing.take_if(|(due, ..)| *due <= now)?;
        let (mut results, mut in_flight) = (Vec::new(), None);
        let end = match (step, act, act.execution()) {
            (_, Act::GiveBack, _) => Some(End::GaveBack("the disk is full".into())),
            (_, Act::Freeze, _) => {
                in_flight = if let Step::Case(case) = step { Some(case) } else { None };
                Some(End::Lost("the host restarted".into()))
            }
            (Step::Case(case), _, execution) => {
                shard.after.push(case);
                let is_fatal = execution
                    .as_ref()
                    .is_some_and(|it| matches!(it.outcome, Outcome::Crashed | Outcome::TimedOut));
                results.extend(execution.map(|execution| (case, execution)));
                is_fatal.then_some(End::Ran)
            }
            (_, _, Some(failure)) if failure.outcome.is_failure() => {
                Some(End::SuiteFailed(failure))
            }
            (Step::List, ..) => Some(End::Listed(Digest::of(b"listing"))),
            (Step::Exit, ..) => Some(End::Ran),
            (Step::Start, ..) => None,
        };
        if let (None, Some(&(Step::Case(next), _))) = (&end, shard.steps.front()) {
            in_flight = Some(next);
        }
        self.broken |= act == Act::Wedge;
        let broke = self.broken.then(|| "the probe failed".to_owned());
        let close =
            end.map(|end| Close { broke, startup_seconds: Some(startup_seconds), ..end.into() });
        let report = Progress {
            lease: shard.lease.id.clone(),
            sequence: shard.sequence,
            results,
            in_flight,
            close,
        };
        shard.sequence += 1;
        self.shard.take_if(|_| report.close.is_some());
        Some(report)
    }
}
