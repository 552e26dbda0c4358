//! A simulated agent, whose programs do what a test tells them to.

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use gfxfarm_jobs::ability::Ability;
use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::device::{DeviceInfo, Os, Versions};
use gfxfarm_jobs::fault::Fault;
use gfxfarm_jobs::id::{AgentName, LeaseId, RunId};
use gfxfarm_jobs::result::{CaseIndex, Details, Finding, Outcome, Severity};
use gfxfarm_jobs::wire::*;

use crate::policy::model::{Caller, Time};

/// Quick cases are reported together, about this often.
const REPORT_SECONDS: f32 = 1.0;

/// How long things take, unless an [`Act`] says.
#[derive(Clone, Copy)]
pub struct Seconds {
    pub start: f32,
    pub case: f32,
}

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
    /// A pass that takes this many seconds, unless it is stopped early.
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
    pub job: Digest,
    pub suite: String,
    pub step: Step,
    pub attempt: u32,
    /// The cases that the same process has run.
    pub after: Rc<Vec<CaseIndex>>,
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
    pub lists: Digest,
    shard: Option<Shard>,
}

struct Shard {
    lease: Lease,
    steps: VecDeque<(Step, u32)>,
    after: Rc<Vec<CaseIndex>>,
    sequence: u32,
    /// What its next report will tell of, and when.
    doing: Option<(Time, Vec<Done>)>,
    is_stopped: bool,
}

type Done = (Step, Act, Option<Execution>);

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

    fn execution(self, seconds: f32, usual_ms: u32) -> Option<Execution> {
        let limit = early_stop_after(Duration::from_millis(usual_ms.into())).as_secs_f32();
        let (outcome, fault) = match self {
            Act::Pass => return Some(Execution { outcome: Outcome::Passed, seconds, notes: None }),
            Act::Take(seconds) if usual_ms > 0 && seconds > limit => {
                return Act::StoppedEarly.execution(limit, 0);
            }
            Act::Take(seconds) => return Act::Pass.execution(seconds, 0),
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
            seconds,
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
        let status = DeviceStatus {
            info,
            condition: Condition::Ready,
            probed: None,
            drives_display: false,
            versions: Versions::from([("driver".into(), "1".into())]),
        };
        Gpu { status, broken: false, lists: Digest::of(b"listing"), shard: None }
    }

    /// Begins the shard's next steps, if the last are over. `number_of` gives the number in the name
    /// of a listing's case.
    pub fn work(
        &mut self,
        (host, gpu): (&AgentName, usize),
        (now, seconds): (Time, Seconds),
        number_of: impl Fn(Digest, CaseIndex) -> CaseIndex,
        mut behave: impl FnMut(&Call) -> Act,
    ) {
        let Some(shard) = self.shard.as_mut().filter(|shard| shard.doing.is_none()) else { return };
        let Lease { id, job, choice, attempt, repeats, work, .. } = &shard.lease;
        let mut call = Call {
            host: host.to_string(),
            gpu,
            run: id.run.clone(),
            job: *job,
            suite: choice.suite.clone(),
            step: Step::Start,
            attempt: *attempt,
            after: std::mem::take(&mut shard.after),
            usual_ms: 0,
            repeats: *repeats,
        };
        let (mut done, mut took) = (Vec::new(), 0.0);
        while let Some((step, usual_ms)) = shard.steps.pop_front() {
            call.usual_ms = usual_ms;
            call.step = match (step, work) {
                (Step::Case(case), Work::Run { listing, .. }) => {
                    Step::Case(number_of(*listing, case))
                }
                _ => step,
            };
            let act = behave(&call);
            let execution = act.execution(seconds.case, usual_ms);
            took += match call.step {
                Step::Start | Step::List => seconds.start,
                Step::Case(number) => {
                    Rc::make_mut(&mut call.after).push(number);
                    execution.as_ref().map_or(0.0, |it| it.seconds)
                }
                Step::Exit => 0.0,
            };
            done.push((step, act, execution));
            if !call.is_case() || !matches!(act, Act::Pass | Act::Wrong) || took >= REPORT_SECONDS {
                break;
            }
        }
        shard.after = call.after;
        shard.doing = Some((now + Duration::from_secs_f32(took), done));
    }

    pub fn due(&self) -> Option<Time> {
        Some(self.shard.as_ref()?.doing.as_ref()?.0)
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

    pub fn obey(&mut self, order: Order, now: Time) {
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
                    after: Rc::default(),
                    sequence: 0,
                    doing: None,
                    is_stopped: false,
                });
            }
            Order::Stop(_) => self.shard.iter_mut().for_each(|shard| {
                shard.doing = Some((now, Vec::new()));
                shard.is_stopped = true;
            }),
            Order::Probe { ticket } => self.status.probed = Some(ticket),
        }
    }

    pub fn report(&mut self, now: Time, startup_seconds: f32) -> Option<Progress> {
        let shard = self.shard.as_mut()?;
        let (_, done) = shard.doing.take_if(|(due, _)| *due <= now)?;
        let (mut results, mut in_flight) = (Vec::new(), None);
        let mut end = shard.is_stopped.then(|| End::GaveBack("it was told to stop".into()));
        for (step, act, execution) in done {
            self.broken |= act == Act::Wedge;
            end = match (step, act, execution) {
                (_, Act::GiveBack, _) => Some(End::GaveBack("the disk is full".into())),
                (_, Act::Freeze, _) => {
                    in_flight = if let Step::Case(case) = step { Some(case) } else { None };
                    Some(End::Lost("the host restarted".into()))
                }
                (Step::Case(case), _, execution) => {
                    let outcome = execution.as_ref().map(|it| it.outcome);
                    results.extend(execution.map(|execution| (case, execution)));
                    matches!(outcome, Some(Outcome::Crashed | Outcome::TimedOut))
                        .then_some(End::Ran)
                }
                (_, _, Some(failure)) if failure.outcome.is_failure() => {
                    Some(End::SuiteFailed(failure))
                }
                (Step::List, ..) => Some(End::Listed(self.lists)),
                (Step::Exit, ..) => Some(End::Ran),
                (Step::Start, ..) => None,
            };
        }
        if let (None, Some(&(Step::Case(next), _))) = (&end, shard.steps.front()) {
            in_flight = Some(next);
        }
        let close = end.map(|end| Close {
            broke: self.broken.then(|| "the probe failed".to_owned()),
            startup_seconds: Some(startup_seconds),
            versions: self.status.versions.clone(),
            ..end.into()
        });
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
