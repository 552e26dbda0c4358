//! The `miopen` runner: one MIOpenDriver process for each case.

use std::time::Instant;

use super::request::problem_named;
use crate::conv::{DataType, Direction, Problem};
use crate::device::Os;
use crate::miopen::driver::{self, Timing, Transcript};
use crate::miopen::program::{self, Program, SYSTEM_DB_PATH};
use crate::miopen::{db, excerpt};
use crate::result::{CaseIndex, Details, Measurement, Outcome};
use crate::suite::{CaseEvent, Context, Exit, Launch, Next, Reader, Requirement, SuiteError};

/// MIOpen warns in these words and carries on with other solvers.
const CK_PLUGIN_WARNINGS: [&str; 2] =
    ["CK grouped conv library not found", "CK grouped conv API version mismatch"];

pub(super) struct Miopen {
    pub driver: Program,
    /// Whether each case runs a second time, on the caches that its first run filled.
    pub warm: bool,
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
        let problem = problem_named(name)?;
        let ck_solver = context.require.contains(&Requirement::Ck).then(|| ck_solver(&problem));
        let mut args = driver::arguments(&problem);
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

        let runs: &[&str] =
            if self.warm { &["first_run_ms", "warm_run_ms"] } else { &["first_run_ms"] };
        let reader = DriverReader {
            case,
            transcript: Transcript::new(problem.direction),
            is_oversized: tensor_bytes(&problem) > context.device.memory_bytes as f64,
            direction: problem.direction,
            ck_solver,
            ck_warning: None,
            runs,
            started: Instant::now(),
            details: Details::default(),
        };
        let commands = vec![command; runs.len()];
        Ok(Launch { cases: vec![case], commands, reader: Box::new(reader) })
    }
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
    (input + output) * if problem.data_type == DataType::Fp32 { 4.0 } else { 2.0 }
}

struct DriverReader {
    case: CaseIndex,
    direction: Direction,
    is_oversized: bool,
    /// The solver that must run, under `require: ck`.
    ck_solver: Option<String>,
    ck_warning: Option<String>,
    /// The measurement for each run that is still to end.
    runs: &'static [&'static str],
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
}

impl Reader for DriverReader {
    fn started(&mut self, events: &mut Vec<CaseEvent>) {
        self.started = Instant::now();
        self.transcript = Transcript::new(self.direction);
        events.push(CaseEvent::Began(self.case));
    }

    fn line(&mut self, line: &str, _: &mut Vec<CaseEvent>) {
        self.transcript.line(line);
        if let Some(start) = CK_PLUGIN_WARNINGS.iter().find_map(|warning| line.find(warning)) {
            self.ck_warning = Some(excerpt(&line[start..]).to_owned());
        }
    }

    fn exited(&mut self, exit: Exit, events: &mut Vec<CaseEvent>) -> Next {
        let (outcome, details) = match self.verdict(exit) {
            Err(_) if self.is_oversized && self.transcript.could_not_allocate() => {
                let details = Details::because("its tensors do not fit in the device's memory");
                (Outcome::Skipped, Details { too_big: true, ..details })
            }
            Err(_) if exit.is_crash() => return Next::Done,
            Err(why) => (Outcome::Failed, Details::because(why)),
            Ok(timing) => {
                let Some((run, later_runs)) = self.runs.split_first() else { return Next::Done };
                let milliseconds = self.started.elapsed().as_millis() as f64;
                let measurements = &mut self.details.measurements;
                measurements.insert((*run).to_owned(), Measurement::Number(milliseconds));
                measurements.extend(timing.measurements(""));
                self.runs = later_runs;
                if !later_runs.is_empty() {
                    return Next::Continue;
                }
                (Outcome::Passed, std::mem::take(&mut self.details))
            }
        };
        events.push(CaseEvent::ended(outcome, details));
        Next::Done
    }
}
