//! Runs one launch: starts its programs, feeds their output to the suite's reader, and acts on
//! what the reader, the supervisor and the kernel say.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use gfxfarm_jobs::fault::Fault;
use gfxfarm_jobs::result::{CaseIndex, Details, Outcome};
use gfxfarm_jobs::suite::{CaseEvent, Command, Launch, Next, Reader};
use gfxfarm_jobs::wire::ProcessLog;

use super::absence::Absences;
use super::attempt::AttemptResult;
use super::leased_cases::LeasedCases;
use super::recorder::ShardRecorder;
use super::setup::ShardSetup;
use super::stop::{GiveBackReason, ShardStop};
use super::supervisor::Supervisor;
use crate::devices::{environment, rocm};
use crate::platform::{ProcessTree, ProgramEnd, ProgramEvent, ProgramSpec, disk};
use crate::process::{Excerpt, Lines, TICK};
use crate::sandbox::confine;

/// The head and the tail that are kept of a case's output.
const CASE_OUTPUT: (usize, usize) = (8 << 10, 56 << 10);
const MAX_LISTING_BYTES: u64 = 1 << 30;
const LONGEST_RUNTIME_INTERVAL: Duration = Duration::from_secs(5);

/// With `stdout`, standard output goes to that file and the reader gets the rest.
pub fn run_launch(
    setup: &ShardSetup<'_>,
    recorder: &mut ShardRecorder,
    launch: Launch,
    leased: &mut LeasedCases,
    stdout: Option<&Path>,
) -> Result<(), ShardStop> {
    let mut runner = LaunchRunner {
        supervisor: Supervisor::new(leased, setup.timeouts, Instant::now()),
        setup,
        recorder,
        reader: launch.reader,
        has_several_cases: launch.cases.len() > 1,
        events: Vec::new(),
        output: Excerpt::new(CASE_OUTPUT.0, CASE_OUTPUT.1),
        starting_since: Some(Instant::now()),
        suite_failure: None,
        stop_reason: None,
        absences: Absences::new(),
    };
    if let Some(why) = runner.reader.obstacle().or_else(|| setup.missing_program(&launch.commands))
    {
        let refuse = |&case| [CaseEvent::Began(case), CaseEvent::unsupported(&why)];
        runner.events.extend(launch.cases.iter().flat_map(refuse));
        runner.apply_events(None, Instant::now());
        return runner.finish(None);
    }
    let mut last = None;
    for mut command in launch.commands {
        runner.reader.prepare(&mut command);
        let (ending, next) = runner.run_command(command, &launch.cases, stdout);
        last = ending;
        if next == Next::Done || runner.stop_reason.is_some() {
            break;
        }
    }
    runner.finish(last)
}

struct LaunchRunner<'a> {
    setup: &'a ShardSetup<'a>,
    recorder: &'a mut ShardRecorder,
    supervisor: Supervisor<'a>,
    reader: Box<dyn Reader>,
    has_several_cases: bool,
    events: Vec<CaseEvent>,
    /// Since the last case began or ended.
    output: Excerpt,
    /// Until the first case begins.
    starting_since: Option<Instant>,
    /// The first failure that is the suite's, since the last case began.
    suite_failure: Option<AttemptResult>,
    /// Once this is set, the program's output is kept but no longer parsed.
    stop_reason: Option<ShardStop>,
    absences: Absences,
}

impl LaunchRunner<'_> {
    fn run_command(
        &mut self,
        command: Command,
        cases: &[CaseIndex],
        stdout: Option<&Path>,
    ) -> (Option<ProgramEnd>, Next) {
        let device = self.setup.device;
        let mut tree = match device.launcher().spawn(&self.spec(&command, stdout)) {
            Ok(tree) => tree,
            Err(error) => {
                self.stop_reason = Some(GiveBackReason::io("start a process", &error).into());
                return (None, Next::Done);
            }
        };
        self.absences = Absences::new();
        self.supervisor.started(Instant::now());
        self.supervisor.set_time_limit(command.time_limit);
        self.reader.started(&mut self.events);
        self.apply_events(None, Instant::now());

        let (mut lines, mut log) = (Lines::default(), self.recorder.log_excerpt());
        let ending = self.watch(&mut tree, &mut lines, &mut log, stdout);
        let ended = Instant::now();
        self.recorder.save();
        device
            .launcher()
            .end(tree, &mut |bytes| self.on_output(bytes, &mut lines, &mut log, ended));
        if let Some(line) = lines.take_rest() {
            self.on_line(&line, ended);
        }
        let cases = cases.iter().copied().collect();
        self.recorder.keep_log(ProcessLog { command, cases, output: log.text() });

        // Ignore the exit status of a program that was told to stop or whose GPU has faulted.
        if self.stop_reason.is_none() && (self.setup.stop.is_cancelled() || self.has_faulted()) {
            self.check_for_stop(ended, None);
        }
        match ending {
            Some(ProgramEnd::Exited(exit)) if self.stop_reason.is_none() => {
                let next = self.reader.exited(exit, &mut self.events);
                self.apply_events(None, ended);
                (ending, next)
            }
            _ => (ending, Next::Done),
        }
    }

    fn spec(&self, command: &Command, stdout: Option<&Path>) -> ProgramSpec {
        let work = &self.setup.work;
        let local = work.join(&command.program);
        let spec = ProgramSpec {
            program: if local.is_file() { local } else { command.program.clone() },
            args: command.args.clone(),
            env: environment::of_command(&self.setup.env, command, self.setup.device.hardware()),
            cwd: Some(command.cwd.as_ref().map_or_else(|| work.clone(), |cwd| work.join(cwd))),
            stdout: stdout.map(PathBuf::from),
            sandbox: None,
        };
        confine(spec, self.setup.sandbox.clone())
    }

    /// Follows a program until it ends, or (`None`) until it has to be ended.
    fn watch(
        &mut self,
        tree: &mut ProcessTree,
        lines: &mut Lines,
        log: &mut Excerpt,
        stdout: Option<&Path>,
    ) -> Option<ProgramEnd> {
        let started = Instant::now();
        let (mut last_check, mut runtime_due, mut was_overdue) = (started, TICK, false);
        while self.stop_reason.is_none() {
            self.recorder.save();
            let event = tree.step(TICK);
            if let Some(absence) = self.absences.look() {
                self.supervisor.leave_out(absence);
            }
            match event {
                ProgramEvent::Ended(ending) => return Some(ending),
                ProgramEvent::Output(bytes) => self.on_output(bytes, lines, log, Instant::now()),
                ProgramEvent::Quiet => {}
            }
            let now = Instant::now();
            if now - last_check < TICK / 2 || self.stop_reason.is_some() {
                continue;
            }
            last_check = now;
            // A deadline counts only on the second check in a row. If the agent itself was held up,
            // the output that arrived meanwhile is then read first.
            let overdue = self.supervisor.overdue(now);
            let is_confirmed = was_overdue;
            was_overdue = overdue.is_some();
            self.check_for_stop(now, overdue.filter(|_| is_confirmed));
            if stdout
                .and_then(|it| it.metadata().ok())
                .is_some_and(|it| it.len() > MAX_LISTING_BYTES)
            {
                let why = "the listing is larger than 1 GiB".to_owned();
                self.stop_reason =
                    Some(self.supervisor.suite_failed(Outcome::Failed, why, now).into());
            }
            if self.wants_runtime() && now - started > runtime_due {
                runtime_due += runtime_due.min(LONGEST_RUNTIME_INTERVAL);
                let library = tree.libraries().into_iter().find(|it| rocm::is_gpu_runtime(it));
                let outside = |it: PathBuf| match &self.setup.sandbox {
                    Some(sandbox) => sandbox.outside(&it.to_string_lossy()).into_owned().into(),
                    None => it,
                };
                self.recorder.set_runtime(library.map(outside));
            }
        }
        None
    }

    fn wants_runtime(&self) -> bool {
        !self.recorder.knows_runtime() && self.setup.device.is_gpu()
    }

    fn has_faulted(&self) -> bool {
        self.setup.device.kernel_report(self.setup.began).own.is_some()
    }

    /// Stops the launch on a kernel fault, a reason to give the work back, or a missed deadline.
    fn check_for_stop(&mut self, now: Instant, overdue: Option<AttemptResult>) {
        if let Some(found) = self.setup.device.kernel_report(self.setup.began).own {
            let outcome =
                if found.fault == Fault::GpuHang { Outcome::TimedOut } else { Outcome::Crashed };
            let reason = Some(format!("the kernel reported: {}", found.line));
            let details = Details { reason, fault: Some(found.fault), ..Details::default() };
            let attempt = self.supervisor.ended(outcome, details, now);
            self.end_attempt(attempt);
        } else if let Some(reason) = self.recorder.reason_to_give_back(self.setup.stop) {
            self.interrupt(reason, now);
        } else if let Some(attempt) = overdue {
            self.end_attempt(attempt);
        }
    }

    fn interrupt(&mut self, reason: GiveBackReason, now: Instant) {
        let details = Details::because(reason.to_string());
        let attempt = self.supervisor.ended(Outcome::Interrupted, details, now);
        self.recorder.record(attempt);
        self.stop_reason = Some(reason.into());
    }

    fn on_output(&mut self, bytes: &[u8], lines: &mut Lines, log: &mut Excerpt, now: Instant) {
        self.supervisor.saw_output(now);
        log.push(bytes);
        lines.push(bytes, |line| self.on_line(line, now));
    }

    fn on_line(&mut self, line: &str, now: Instant) {
        self.output.push_line(line);
        if self.stop_reason.is_none() {
            let outside = self.setup.sandbox.as_ref().map_or(line.into(), |it| it.outside(line));
            self.reader.line(&outside, &mut self.events);
            self.apply_events(Some(line), now);
        }
    }

    fn apply_events(&mut self, line: Option<&str>, now: Instant) {
        let mut events = std::mem::take(&mut self.events);
        for event in events.drain(..) {
            match event {
                _ if self.stop_reason.is_some() => {}
                CaseEvent::Began(case) if self.supervisor.is_running(case) => {}
                CaseEvent::Began(case) => self.begin(case, line, now),
                CaseEvent::Ended { outcome, seconds, details } => {
                    let mut attempt = self.supervisor.ended(outcome, details, now);
                    if let Some(seconds) = seconds.filter(|it| it.is_finite()) {
                        attempt.set_seconds(seconds);
                    }
                    self.end_attempt(attempt);
                    // A program that has caught a crash goes on in a process that cannot be trusted.
                    if outcome == Outcome::Crashed && self.has_several_cases {
                        self.stop_reason.get_or_insert(ShardStop::CaughtCrash);
                    }
                }
                CaseEvent::SuiteFailed(why) if self.suite_failure.is_none() => {
                    let mut failure = self.supervisor.suite_failed(Outcome::Failed, why, now);
                    failure.append_output(&self.output.text());
                    self.suite_failure = Some(failure);
                }
                CaseEvent::SuiteFailed(_) => {}
            }
        }
        self.events = events;
    }

    fn begin(&mut self, case: CaseIndex, line: Option<&str>, now: Instant) {
        if !self.supervisor.is_between_cases() {
            let details = Details::because("another case began before this one had a result");
            let attempt = self.supervisor.ended(Outcome::Crashed, details, now);
            self.end_attempt(attempt);
            if self.stop_reason.is_some() {
                return;
            }
        }
        // A suite failure from before this case stands, however the case ends.
        let earlier = self.take_labelled_suite_failure();
        if let Some(failure) = earlier {
            self.recorder.note_suite_failure(failure);
        }
        // A case that begins without a line of output began with its program, so the time until
        // then is not a start-up time.
        if let (Some(since), Some(_)) = (self.starting_since, line) {
            self.recorder.note_startup(now.saturating_duration_since(since));
        }
        self.starting_since = None;
        self.supervisor.began(case, now);
        self.recorder.set_in_flight(self.supervisor.in_flight());
        self.output.clear();
        if let Some(line) = line {
            self.output.push_line(line);
        }
    }

    fn take_labelled_suite_failure(&mut self) -> Option<AttemptResult> {
        let mut suite_failure = self.suite_failure.take()?;
        let output = suite_failure.take_output();
        suite_failure.label_on(self.setup.device, output);
        Some(suite_failure)
    }

    /// A suite that skips for want of the GPU that it was given would otherwise look green.
    fn has_lost_its_gpu(&self, skip: &Details) -> bool {
        let device = self.setup.device;
        let says_so = |why| device.host().signatures().classify(why) == Some(Fault::NoDevice);
        device.is_gpu() && skip.reason.as_deref().is_some_and(says_so)
    }

    /// Why a failure now says nothing about the test, if it does not.
    fn excuse(&self) -> Option<GiveBackReason> {
        let slept = || GiveBackReason::Other("the machine was suspended meanwhile".into());
        disk::is_full(&self.setup.work)
            .then_some(GiveBackReason::DiskFull)
            .or(self.absences.has_slept().then(slept))
    }

    /// Only its last words count, since a test may shrug off a refused write and then truly fail.
    fn was_stopped_by_sandbox(&self, attempt: &AttemptResult) -> bool {
        let output = self.output.text();
        let mut last_words =
            output.trim_end().lines().last().into_iter().chain(attempt.details().reason.as_deref());
        self.setup.sandbox.is_some()
            && attempt.case().is_some()
            && attempt.outcome() == Outcome::Failed
            && last_words.any(|it| it.contains("Read-only file system"))
    }

    /// Records how a case ended, unless that needs the device checked first.
    fn end_attempt(&mut self, mut attempt: AttemptResult) {
        if attempt.outcome() == Outcome::Skipped && self.has_lost_its_gpu(attempt.details()) {
            attempt.mark_gpu_missing();
        }
        if let (Outcome::Passed, Some(case)) = (attempt.outcome(), attempt.case()) {
            let is_complete = self.supervisor.count_pass(case);
            if is_complete {
                self.recorder.record(attempt);
            }
        } else if !attempt.outcome().is_failure() {
            self.recorder.record(attempt);
        } else if let Some(excuse) = self.excuse() {
            attempt.mark_interrupted(excuse.to_string());
            self.recorder.record(attempt);
            self.stop_reason = Some(excuse.into());
        } else if self.was_stopped_by_sandbox(&attempt) {
            attempt.mark_unsupported("it wrote to a read-only place, as the build is for a confined test; give it another working directory, or an agent that does not confine");
            attempt.append_output(&self.output.text());
            self.recorder.record(attempt);
        } else {
            attempt.label_on(self.setup.device, self.output.text());
            if attempt.needs_device_check() {
                self.stop_reason = Some(attempt.into());
            } else if attempt.case().is_some() {
                self.recorder.record(attempt);
            } else {
                self.suite_failure.get_or_insert(attempt);
            }
        }
        self.output.clear();
    }

    fn finish(mut self, ending: Option<ProgramEnd>) -> Result<(), ShardStop> {
        let has_crashed = matches!(ending, Some(ProgramEnd::Exited(exit)) if exit.is_crash());
        let fault = has_crashed.then_some(Fault::Crash);
        if let Some(ending) = ending.filter(|_| self.stop_reason.is_none()) {
            let is_running = !self.supervisor.is_between_cases();
            if is_running || !matches!(ending, ProgramEnd::Exited(_)) {
                let early = matches!(ending, ProgramEnd::Exited(_)) && !has_crashed;
                let reason =
                    format!("{ending}{}", if early { " before the case had a result" } else { "" });
                let details = Details { reason: Some(reason), fault, ..Details::default() };
                let attempt = self.supervisor.ended(Outcome::Crashed, details, Instant::now());
                self.suite_failure = None;
                self.end_attempt(attempt);
            } else if let Some(suite_failure) = self.suite_failure.as_mut().filter(|_| has_crashed)
            {
                suite_failure.mark_crashed();
            }
        }
        if self.suite_failure.is_some() && self.absences.has_slept() {
            (self.suite_failure, self.stop_reason) = (None, self.excuse().map(Into::into));
        }
        self.recorder.save();
        match self.stop_reason.take() {
            Some(ShardStop::Failure(mut attempt)) => {
                // What a program prints while it is being killed is often the best evidence.
                attempt.append_output(&self.output.text());
                Err(ShardStop::Failure(attempt))
            }
            Some(stop_reason) => Err(stop_reason),
            None => self
                .take_labelled_suite_failure()
                .map_or(Ok(()), |suite_failure| Err(suite_failure.into())),
        }
    }
}
