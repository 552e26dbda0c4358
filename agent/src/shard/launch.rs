//! Runs one launch: starts its programs, feeds their output to the suite's reader, and acts on
//! what the reader, the supervisor and the kernel say.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use gfxfarm_jobs::fault::Fault;
use gfxfarm_jobs::result::{CaseIndex, Details, Outcome};
use gfxfarm_jobs::suite::{CaseEvent, Command, Launch, Next, Reader};
use gfxfarm_jobs::wire::ProcessLog;

use super::incident::Incident;
use super::supervisor::{Roster, Supervisor};
use super::{Halt, Setback, Shard};
use crate::host::Station;
use crate::platform::ProcessTree;
use crate::process::{Ending, Excerpt, Lines, Spec, Step, TICK};
use crate::{disk, environment, rocm};

/// The head and the tail that are kept of a case's output.
const CASE_OUTPUT: (usize, usize) = (8 << 10, 56 << 10);
const MAX_LISTING_BYTES: u64 = 1 << 30;
const LONGEST_RUNTIME_INTERVAL: Duration = Duration::from_secs(5);

impl Shard<'_> {
    /// With `stdout`, standard output goes to that file and the reader gets the rest.
    pub(super) fn launch(
        &mut self,
        launch: Launch,
        roster: &mut Roster,
        stdout: Option<&Path>,
    ) -> Result<(), Halt> {
        let mut run = Run {
            supervisor: Supervisor::new(roster, self.timeouts, Instant::now()),
            shard: self,
            reader: launch.reader,
            events: Vec::new(),
            output: Excerpt::new(CASE_OUTPUT.0, CASE_OUTPUT.1),
            starting_since: Some(Instant::now()),
            complaint: None,
            halt: None,
        };
        let mut last = None;
        for mut command in launch.commands {
            run.reader.prepare(&mut command);
            let (ending, next) = run.command(command, &launch.cases, stdout);
            last = ending;
            if next == Next::Done || run.halt.is_some() {
                break;
            }
        }
        run.finish(last)
    }
}

struct Run<'a, 'b> {
    shard: &'a mut Shard<'b>,
    supervisor: Supervisor<'a>,
    reader: Box<dyn Reader>,
    events: Vec<CaseEvent>,
    /// Since the last case began or ended.
    output: Excerpt,
    /// Until the first case begins.
    starting_since: Option<Instant>,
    /// The first failure that is the suite's, since the last case began.
    complaint: Option<Incident>,
    /// Once this is set, nothing more that the program says is believed.
    halt: Option<Halt>,
}

impl Run<'_, '_> {
    fn command(
        &mut self,
        command: Command,
        cases: &[CaseIndex],
        stdout: Option<&Path>,
    ) -> (Option<Ending>, Next) {
        let station = self.shard.station;
        let mut tree = match station.launcher.spawn(&self.spec(&command, stdout)) {
            Ok(tree) => tree,
            Err(error) => {
                self.halt = Some(Setback::io("start a process", &error).into());
                return (None, Next::Done);
            }
        };
        self.supervisor.started(Instant::now());
        self.reader.started(&mut self.events);
        self.apply(None, Instant::now());

        let (mut lines, mut log) = (Lines::default(), self.shard.log_excerpt());
        let ending = self.watch(&mut tree, &mut lines, &mut log, stdout);
        let ended = Instant::now();
        self.shard.journal.save();
        station.launcher.end(tree, &mut |bytes| self.hear(bytes, &mut lines, &mut log, ended));
        if let Some(line) = lines.take_rest() {
            self.line(&line, ended);
        }
        let cases = cases.iter().copied().collect();
        self.shard.keep_log(ProcessLog { command, cases, output: log.text() });

        // A program that is stopped with the agent, or whose GPU has faulted, has no say.
        if self.halt.is_none() && (self.shard.stop.is_cancelled() || self.has_faulted()) {
            self.look(ended, None);
        }
        match ending {
            Some(Ending::Exited(exit)) if self.halt.is_none() => {
                let next = self.reader.exited(exit, &mut self.events);
                self.apply(None, ended);
                (ending, next)
            }
            _ => (ending, Next::Done),
        }
    }

    fn spec(&self, command: &Command, stdout: Option<&Path>) -> Spec {
        let work = &self.shard.work;
        let local = work.join(&command.program);
        Spec {
            program: if local.is_file() { local } else { command.program.clone() },
            args: command.args.clone(),
            env: environment::of_command(&self.shard.env, command, &self.shard.station.device),
            cwd: Some(command.cwd.as_ref().map_or_else(|| work.clone(), |cwd| work.join(cwd))),
            stdout: stdout.map(PathBuf::from),
            cell: None,
        }
        .within(self.shard.cell.clone())
    }

    /// Follows a program until it ends, or (`None`) until it has to be ended.
    fn watch(
        &mut self,
        tree: &mut ProcessTree,
        lines: &mut Lines,
        log: &mut Excerpt,
        stdout: Option<&Path>,
    ) -> Option<Ending> {
        let started = Instant::now();
        let (mut looked, mut runtime_due, mut was_overdue) = (started, TICK, false);
        while self.halt.is_none() {
            self.shard.journal.save();
            match tree.step(TICK) {
                Step::Ended(ending) => return Some(ending),
                Step::Output(bytes) => self.hear(bytes, lines, log, Instant::now()),
                Step::Quiet => {}
            }
            let now = Instant::now();
            if now - looked < TICK / 2 || self.halt.is_some() {
                continue;
            }
            looked = now;
            // After the agent itself was held up, what the program did meanwhile is read first.
            let overdue = self.supervisor.overdue(now);
            let is_confirmed = std::mem::replace(&mut was_overdue, overdue.is_some());
            self.look(now, overdue.filter(|_| is_confirmed));
            if stdout
                .and_then(|it| it.metadata().ok())
                .is_some_and(|it| it.len() > MAX_LISTING_BYTES)
            {
                let why = "the listing is larger than 1 GiB".to_owned();
                self.halt = Some(self.supervisor.suite_failed(Outcome::Failed, why, now).into());
            }
            if self.shard.wants_runtime() && now - started > runtime_due {
                runtime_due += runtime_due.min(LONGEST_RUNTIME_INTERVAL);
                self.shard.runtime =
                    tree.libraries().into_iter().find(|it| rocm::is_gpu_runtime(it));
            }
        }
        None
    }

    fn has_faulted(&self) -> bool {
        self.shard.station.sighting(self.shard.settled).own.is_some()
    }

    /// Halts the launch if anything but its own output calls for that.
    fn look(&mut self, now: Instant, overdue: Option<Incident>) {
        if let Some(clue) = self.shard.station.sighting(self.shard.settled).own {
            let outcome =
                if clue.fault == Fault::GpuHang { Outcome::TimedOut } else { Outcome::Crashed };
            let reason = Some(format!("the kernel reported: {}", clue.line));
            let details = Details { reason, fault: Some(clue.fault), ..Details::default() };
            let incident = self.supervisor.ended(outcome, details, now);
            self.settle(incident);
        } else if let Some(setback) = self.shard.setback() {
            self.interrupt(setback, now);
        } else if let Some(incident) = overdue {
            self.settle(incident);
        }
    }

    fn interrupt(&mut self, setback: Setback, now: Instant) {
        let details = Details::because(setback.to_string());
        let incident = self.supervisor.ended(Outcome::Interrupted, details, now);
        self.shard.record(incident);
        self.halt = Some(setback.into());
    }

    fn hear(&mut self, bytes: &[u8], lines: &mut Lines, log: &mut Excerpt, now: Instant) {
        self.supervisor.heard(now);
        log.push(bytes);
        lines.push(bytes, |line| self.line(line, now));
    }

    fn line(&mut self, line: &str, now: Instant) {
        self.output.push_line(line);
        if self.halt.is_none() {
            self.reader.line(line, &mut self.events);
            self.apply(Some(line), now);
        }
    }

    fn apply(&mut self, line: Option<&str>, now: Instant) {
        let mut events = std::mem::take(&mut self.events);
        for event in events.drain(..) {
            match event {
                _ if self.halt.is_some() => {}
                CaseEvent::Began(case) if self.supervisor.is_flying(case) => {}
                CaseEvent::Began(case) => self.begin(case, line, now),
                CaseEvent::Ended { outcome, seconds, details } => {
                    let mut incident = self.supervisor.ended(outcome, details, now);
                    incident.seconds =
                        seconds.filter(|it| it.is_finite()).unwrap_or(incident.seconds);
                    self.settle(incident);
                }
                CaseEvent::SuiteFailed(why) if self.complaint.is_none() => {
                    let incident = self.supervisor.suite_failed(Outcome::Failed, why, now);
                    self.complaint = Some(Incident { output: self.output.text(), ..incident });
                }
                CaseEvent::SuiteFailed(_) => {}
            }
        }
        self.events = events;
    }

    fn begin(&mut self, case: CaseIndex, line: Option<&str>, now: Instant) {
        if !self.supervisor.is_between_cases() {
            let details = Details::because("another case began before this one had a result");
            let incident = self.supervisor.ended(Outcome::Crashed, details, now);
            self.settle(incident);
            if self.halt.is_some() {
                return;
            }
        }
        // No later case can account for it, however that ends.
        if let Some(complaint) = self.examined_complaint() {
            self.shard.complaint.get_or_insert(complaint);
        }
        if let Some(since) = self.starting_since.take().filter(|_| line.is_some()) {
            self.shard.startup.get_or_insert(now.saturating_duration_since(since));
        }
        self.supervisor.began(case, now);
        self.shard.journal.set_in_flight(self.supervisor.in_flight());
        self.output.clear();
        line.inspect(|line| self.output.push_line(line));
    }

    fn examined_complaint(&mut self) -> Option<Incident> {
        let mut complaint = self.complaint.take()?;
        let output = std::mem::take(&mut complaint.output);
        self.shard.examine(&mut complaint, output);
        Some(complaint)
    }

    /// A suite that skips for want of the GPU that it was given would otherwise look green.
    fn has_lost_its_gpu(&self, skip: &Details) -> bool {
        let Station { device, host, .. } = self.shard.station;
        let says_so = |why| host.signatures().classify(why) == Some(Fault::NoDevice);
        device.is_gpu() && skip.reason.as_deref().is_some_and(says_so)
    }

    /// Records how a case ended, unless that needs the device checked first.
    fn settle(&mut self, mut incident: Incident) {
        if incident.outcome == Outcome::Skipped && self.has_lost_its_gpu(&incident.details) {
            (incident.outcome, incident.details.fault) = (Outcome::Failed, Some(Fault::NoDevice));
        }
        if let (Outcome::Passed, Some(case)) = (incident.outcome, incident.case) {
            let is_complete = self.supervisor.count_pass(case);
            if is_complete {
                self.shard.record(incident);
            }
        } else if !incident.outcome.is_failure() {
            self.shard.record(incident);
        } else if disk::is_full(&self.shard.work) {
            incident.details = Details::because(Setback::DiskFull.to_string());
            self.shard.record(Incident { outcome: Outcome::Interrupted, ..incident });
            self.halt = Some(Setback::DiskFull.into());
        } else {
            self.shard.examine(&mut incident, self.output.text());
            if incident.is_grave() {
                self.halt = Some(incident.into());
            } else if incident.case.is_some() {
                self.shard.record(incident);
            } else {
                self.complaint.get_or_insert(incident);
            }
        }
        self.output.clear();
    }

    fn finish(mut self, ending: Option<Ending>) -> Result<(), Halt> {
        let has_crashed = matches!(ending, Some(Ending::Exited(exit)) if exit.is_crash());
        let fault = has_crashed.then_some(Fault::Crash);
        if let Some(ending) = ending.filter(|_| self.halt.is_none()) {
            let is_flying = !self.supervisor.is_between_cases();
            if is_flying || !matches!(ending, Ending::Exited(_)) {
                let early = matches!(ending, Ending::Exited(_)) && !has_crashed;
                let reason =
                    format!("{ending}{}", if early { " before the case had a result" } else { "" });
                let details = Details { reason: Some(reason), fault, ..Details::default() };
                let incident = self.supervisor.ended(Outcome::Crashed, details, Instant::now());
                self.complaint = None;
                self.settle(incident);
            } else if let Some(complaint) = self.complaint.as_mut().filter(|_| has_crashed) {
                complaint.outcome = Outcome::Crashed;
                complaint.details.fault = complaint.details.fault.or(fault);
            }
        }
        self.shard.journal.save();
        match self.halt.take() {
            Some(Halt::Incident(mut incident)) => {
                // What a program prints as it is ended often says the most.
                incident.output += &self.output.text();
                Err(Halt::Incident(incident))
            }
            Some(halt) => Err(halt),
            None => self.examined_complaint().map_or(Ok(()), |complaint| Err(complaint.into())),
        }
    }
}
