//! The `miopen` runner: MIOpenDriver processes of its own for each case.

use std::collections::VecDeque;
use std::time::Instant;

use super::request::driver_case_named;
use super::tuning::Tuning;
use crate::conv::{Direction, Problem};
use crate::device::Os;
use crate::miopen::driver::{self, Timing, Transcript};
use crate::miopen::host_check::HostCheck;
use crate::miopen::program::{self, Program, SYSTEM_DB_PATH};
use crate::miopen::{db, excerpt};
use crate::result::{CaseIndex, Details, Measurement, Outcome};
use crate::suite::{
    CaseEvent, Command, Context, Exit, Launch, Next, Reader, Requirement, SuiteError,
};

/// MIOpen warns in these words and carries on with other solvers.
const CK_PLUGIN_WARNINGS: [&str; 2] =
    ["CK grouped conv library not found", "CK grouped conv API version mismatch"];

pub(super) struct Miopen {
    pub driver: Program,
    /// Whether each case runs a second time, on the caches that its first run filled.
    pub warm: bool,
    pub tune: bool,
}

impl Miopen {
    pub(super) fn launch(
        &self,
        context: &Context,
        case: CaseIndex,
        name: &str,
    ) -> Result<Launch, SuiteError> {
        if let Some(flag) = context.args.iter().find(|arg| driver::problem_flag(arg).is_some()) {
            let cause = "would change the convolution that each case is named for";
            return Err(SuiteError(format!("`{flag}` in a variant's `args` {cause}")));
        }
        let convolution = driver_case_named(name)?;
        let problem = &convolution.plain;
        let ck_solver = context.require.contains(&Requirement::Ck).then(|| ck_solver(problem));
        let mut args = driver::arguments(&convolution);
        args.extend(ck_solver.iter().flat_map(|solver| ["-S".to_owned(), solver.clone()]));
        args.extend(context.args.iter().cloned());

        // A first run is cold only if no other case has compiled its kernels.
        let home = if self.warm { format!("miopen-{case}") } else { "miopen".to_owned() };
        let mut command = self.driver.command(context, &context.scratch.join(home), args)?;
        if context.os == Os::Windows
            && let Some(databases) = context.build.as_deref().and_then(db::packaged)
        {
            // Windows builds look for their databases in the working directory.
            program::set(&mut command, SYSTEM_DB_PATH, Some(&databases));
        }
        program::defer_to_suite(&mut command, context);

        let tuning = self.tune.then(|| Tuning::new(context, case, &mut command)).transpose()?;

        let timed = [Some("first_run_ms"), self.warm.then_some("warm_run_ms")];
        let mut steps = VecDeque::from_iter(timed.into_iter().flatten().map(Step::Timed));
        let mut commands = vec![command.clone(); steps.len()];
        steps.extend([Step::Alone, Step::HostCheck]);
        // A job that tunes must not tune a second time.
        command.env.insert("MIOPEN_FIND_ENFORCE".to_owned(), Some("1".to_owned()));
        commands.extend(HostCheck::commands(context, name, command));
        let reader = DriverReader {
            case,
            transcript: Transcript::new(convolution.direction()),
            is_oversized: tensor_bytes(problem) > context.device.memory_bytes as f64,
            direction: convolution.direction(),
            ck_solver,
            ck_warning: None,
            tuning,
            steps,
            latest: None,
            host_check: HostCheck::new(context, &convolution, None),
            started: Instant::now(),
            details: Details::default(),
        };
        Ok(Launch { cases: vec![case], commands, reader: Box::new(reader) })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    /// A run as an application would make it, whose whole time is this measurement.
    Timed(&'static str),
    /// The solver that won, by itself. In a search all solvers write to one buffer, so a winner
    /// that does nothing would pass on a loser's result.
    Alone,
    HostCheck,
}

/// RDNA's instances go by the `Xdlops` names too.
fn ck_solver(problem: &Problem) -> String {
    let dimensions = if problem.depth.is_some() { "3D" } else { "" };
    let direction = match problem.direction {
        Direction::Forward => "Fwd",
        Direction::BackwardData => "Bwd",
        Direction::BackwardWeights => "Wrw",
    };
    format!("ConvHipImplicitGemm{dimensions}Group{direction}Xdlops")
}

/// The input and the output, which is less than any solver needs.
fn tensor_bytes(problem: &Problem) -> f64 {
    let volume = |channels: u32, sizes: [u32; 3]| {
        sizes.into_iter().chain([channels, problem.batch]).map(f64::from).product::<f64>()
    };
    let input = volume(problem.in_channels, problem.axes().map(|axis| axis.input));
    let output = volume(problem.out_channels, problem.axes().map(|it| it.output().unwrap_or(0)));
    (input + output) * problem.data_type.operand_bytes() as f64
}

struct DriverReader {
    case: CaseIndex,
    direction: Direction,
    is_oversized: bool,
    /// The solver that must run, under `require: ck`.
    ck_solver: Option<String>,
    ck_warning: Option<String>,
    tuning: Option<Tuning>,
    /// One for each command that is still to end.
    steps: VecDeque<Step>,
    /// Of the last driver run that has ended.
    latest: Option<Timing>,
    host_check: HostCheck,
    /// The driver times neither the loading and compiling of kernels nor their first launch.
    started: Instant,
    transcript: Transcript,
    details: Details,
}

impl DriverReader {
    fn verdict(&self, exit: Exit) -> Result<Timing, String> {
        let verdict = self.transcript.verdict(exit);
        let Some(required) = &self.ck_solver else { return verdict };
        match (&self.ck_warning, verdict) {
            (Some(warning), _) => Err(format!("CK is required: {warning}")),
            (None, Err(why)) => Err(format!("{required} is required: {why}")),
            (None, Ok(Timing { solver, .. })) if solver != *required => {
                Err(format!("{required} is required, but {solver} ran"))
            }
            (None, verdict) => verdict,
        }
    }

    /// Takes in a step that has ended, or says why the case fails.
    fn end_step(&mut self, step: Step, exit: Exit) -> Result<(), String> {
        let mut timing = match (step, &self.latest) {
            (Step::HostCheck, Some(run)) => {
                self.details.measurements.extend([self.host_check.verdict(exit, run)?]);
                return Ok(());
            }
            (Step::Alone, Some(Timing { solver, .. })) => match self.verdict(exit) {
                Err(why) => return Err(format!("{solver} by itself: {why}")),
                Ok(Timing { solver: other, .. }) if other != *solver => {
                    return Err(format!("{solver} was asked for by itself, but {other} ran"));
                }
                Ok(timing) => timing,
            },
            _ => self.verdict(exit)?,
        };
        if let Step::Timed(name) = step {
            let milliseconds = Measurement::Number(self.started.elapsed().as_millis() as f64);
            self.details.measurements.insert(name.to_owned(), milliseconds);
            if let Some(tuning) = &self.tuning {
                self.details.measurements.extend(tuning.collect(&mut timing)?);
            }
            self.details.measurements.extend(timing.measurements(""));
        }
        self.latest = Some(timing);
        Ok(())
    }
}

impl Reader for DriverReader {
    fn prepare(&mut self, command: &mut Command) {
        match (self.steps.front(), &self.latest) {
            (Some(Step::Alone), Some(run)) => {
                self.host_check.clear();
                command.args.extend(["-i", "1", "-S", &run.solver].map(String::from));
            }
            (Some(Step::HostCheck), Some(run)) => HostCheck::prepare(command, run),
            _ => {}
        }
    }

    fn started(&mut self, events: &mut Vec<CaseEvent>) {
        self.started = Instant::now();
        self.transcript = Transcript::new(self.direction);
        events.push(CaseEvent::Began(self.case));
    }

    fn line(&mut self, line: &str, _: &mut Vec<CaseEvent>) {
        if self.steps.front() == Some(&Step::HostCheck) {
            return self.host_check.line(line);
        }
        self.transcript.line(line);
        if let Some(start) = CK_PLUGIN_WARNINGS.iter().find_map(|warning| line.find(warning)) {
            self.ck_warning = Some(excerpt(&line[start..]).to_owned());
        }
    }

    fn exited(&mut self, exit: Exit, events: &mut Vec<CaseEvent>) -> Next {
        let Some(step) = self.steps.pop_front() else { return Next::Done };
        let (outcome, details) = match self.end_step(step, exit) {
            Err(_) if self.is_oversized && self.transcript.could_not_allocate() => {
                let details = Details::because("its tensors do not fit in the device's memory");
                (Outcome::Skipped, Details { too_big: true, ..details })
            }
            Err(_) if exit.is_crash() => return Next::Done,
            Err(why) => (Outcome::Failed, Details::because(why)),
            Ok(()) if !self.steps.is_empty() => return Next::Continue,
            Ok(()) => (Outcome::Passed, std::mem::take(&mut self.details)),
        };
        events.push(CaseEvent::ended(outcome, details));
        Next::Done
    }
}
