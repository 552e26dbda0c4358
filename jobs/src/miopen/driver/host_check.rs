//! Has part of a driver run's result recomputed on the host, from the tensors that it dumps.
//!
//! The driver's own reference runs on the same GPU as the solver, so it agrees with a device that
//! computes nothing, and with any error that the two share.

use std::fs;
use std::path::{Path, PathBuf};

use super::Timing;
use crate::conv::{Direction, DriverCase};
use crate::miopen::excerpt;
use crate::result::{Measurement, VERIFIED_BY};
use crate::suite::{Command, Context, Exit, native};

/// The last line of `gfxfarm internal recompute` ends with this if the elements agree.
pub const AGREED: &str = "elements recomputed on the host";

/// The files that the driver writes in its working directory.
pub struct Dumps {
    /// In the order that the plain convolution takes them: input before output, and weights last.
    pub operands: [&'static str; 2],
    pub result: &'static str,
}

impl Dumps {
    pub fn of(case: &DriverCase) -> Dumps {
        let (input, weights, gradient) = ("dump_in.bin", "dump_wei.bin", "dump_dout.bin");
        let (operands, result) = match case.direction() {
            Direction::Forward => ([input, weights], "dump_fwd_out_gpu.bin"),
            Direction::BackwardData => ([gradient, weights], "dump_bwd_din_gpu.bin"),
            Direction::BackwardWeights => (
                if case.is_transposed { [gradient, input] } else { [input, gradient] },
                "dump_bwd_dwei_gpu.bin",
            ),
        };
        Dumps { operands, result }
    }

    /// Removes those that are there, with the results of the driver's own references.
    pub fn remove(&self, directory: &Path) {
        let references = ["_gpu_ref.", "_cpu."].map(|name| self.result.replace("_gpu.", name));
        let names = self.operands.into_iter().chain([self.result]);
        for name in names.chain(references.iter().map(String::as_str)) {
            let _ = fs::remove_file(directory.join(name));
        }
    }
}

/// Follows the second of [`HostCheck::commands`].
pub(crate) struct HostCheck {
    dumps: Dumps,
    directory: PathBuf,
    last_line: String,
}

impl HostCheck {
    /// `cwd` is the driver's.
    pub(crate) fn new(context: &Context, case: &DriverCase, cwd: Option<&Path>) -> Self {
        let directory = cwd.map_or(context.work.clone(), |cwd| context.work.join(cwd));
        HostCheck { dumps: Dumps::of(case), directory, last_line: String::new() }
    }

    /// The driver's run with its tensors dumped, and then their check.
    pub(crate) fn commands(context: &Context, key: &str, mut driver: Command) -> [Command; 2] {
        driver.args.extend(["--dump_output", "1"].map(String::from));
        let check = native::command(context, "recompute", [key.to_owned()]);
        let check = Command { cwd: driver.cwd.clone(), ..check };
        [driver, check]
    }

    /// Comes before the driver's run, so that no earlier case's tensors can stand in for its own.
    pub(crate) fn clear(&self) {
        self.dumps.remove(&self.directory);
    }

    /// The error that the driver measured tells the check how exact this solver is.
    pub(crate) fn prepare(check: &mut Command, run: &Timing) {
        check.args.extend(["--driver-error".to_owned(), format!("{:e}", run.error)]);
    }

    pub(crate) fn line(&mut self, line: &str) {
        if !line.trim().is_empty() {
            excerpt(line.trim().trim_start_matches("gfxfarm: ")).clone_into(&mut self.last_line);
        }
    }

    /// The measurement that says what a pass rests on, or else the reason to fail.
    pub(crate) fn verdict(
        &self,
        exit: Exit,
        run: &Timing,
    ) -> Result<(String, Measurement), String> {
        let (reference, said) = (&run.reference, &self.last_line);
        if exit == Exit::SUCCESS && said.ends_with(AGREED) {
            let basis = format!("the driver's {reference} reference, and {said}");
            return Ok((VERIFIED_BY.to_owned(), Measurement::Text(basis)));
        }
        let why = if said.is_empty() { format!("it {exit} with no result") } else { said.clone() };
        Err(format!(
            "{} agrees with the {reference} reference, but fails the host's check: {why}",
            run.solver
        ))
    }
}
