//! Follows the output of one MIOpenDriver run, whose exit status says nothing of its numbers.

use std::fmt;

use crate::conv::Direction;
use crate::miopen::excerpt;
use crate::result::Measurement;
use crate::suite::Exit;

/// What one run printed about the direction that it was asked for.
pub(crate) struct Transcript {
    /// How the lines on verification and on timing name the direction.
    verdict_label: &'static str,
    timing_label: &'static str,
    /// The reference that the result agreed with, and its error.
    verified: Option<(String, f64)>,
    solver: Option<String>,
    kernel_ms: Option<f64>,
    first_failure: Option<String>,
    /// MIOpen logs errors that it recovers from, so this only explains a failure.
    last_error: Option<String>,
    last_line: String,
}

/// The solver that a verified run used, and its kernels' average time.
pub(crate) struct Timing {
    pub solver: String,
    pub kernel_ms: f64,
    /// `GPU` or `CPU`.
    pub reference: String,
    /// The RMS difference from the reference, over the largest magnitude in either.
    pub error: f64,
}

impl Timing {
    /// Named `solver` and `kernel_ms`, after a prefix.
    pub(crate) fn measurements(&self, prefix: &str) -> [(String, Measurement); 2] {
        [
            (format!("{prefix}solver"), Measurement::Text(self.solver.clone())),
            (format!("{prefix}kernel_ms"), Measurement::Number(self.kernel_ms)),
        ]
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({} ms)", self.solver, self.kernel_ms)
    }
}

impl Transcript {
    pub(crate) fn new(direction: Direction) -> Self {
        let (verdict_label, timing_label) = match direction {
            Direction::Forward => ("Forward Convolution", "Forward Conv."),
            Direction::BackwardData => ("Backward Convolution Data", "Backward Data Conv."),
            Direction::BackwardWeights => {
                ("Backward Convolution Weights", "Backward Weights Conv.")
            }
        };
        Transcript {
            verdict_label,
            timing_label,
            verified: None,
            solver: None,
            kernel_ms: None,
            first_failure: None,
            last_error: None,
            last_line: String::new(),
        }
    }

    pub(crate) fn line(&mut self, line: &str) {
        let line = line.trim();
        let after = |label: &str, text: &str| line.split_once(label)?.1.trim().strip_prefix(text);
        if let Some(rest) = after(self.verdict_label, "Verifies OK") {
            self.verified = Some(reference_and_error(rest));
        } else if line.contains(" FAILED: ") || line.contains("() FAILED") {
            self.first_failure.get_or_insert_with(|| excerpt(line).to_owned());
        } else if let Some(rest) = after(self.timing_label, "Algorithm:") {
            self.solver = rest.split_once('/').map(|(_, solver)| excerpt(solver).to_owned());
        } else if let Some(rest) = after(self.timing_label, "Elapsed:")
            && line.contains("GPU Kernel Time")
        {
            let time = rest.split_whitespace().next().and_then(|time| time.parse::<f64>().ok());
            self.kernel_ms = time.filter(|time| time.is_finite());
        } else if (line.contains("Error: ") || line.contains(": Error ["))
            && !line.ends_with("Expect performance degradation.")
        {
            self.last_error = Some(excerpt(line).to_owned());
        }
        if !line.is_empty() {
            excerpt(line).clone_into(&mut self.last_line);
        }
    }

    /// Whether the run ended at the allocation of its tensors.
    pub(crate) fn could_not_allocate(&self) -> bool {
        let signs = ["AllocateBuffersAndCopy()", "hipMalloc", "out of memory"];
        let mut lines = self.first_failure.iter().chain(&self.last_error);
        self.solver.is_none() && lines.any(|line| signs.iter().any(|sign| line.contains(sign)))
    }

    /// The timing of a run that proved its result, or else the reason to fail it.
    pub(crate) fn verdict(&self, exit: Exit) -> Result<Timing, String> {
        match (&self.first_failure, &self.last_error) {
            (Some(failure), Some(error)) => return Err(format!("{failure}; {error}")),
            (Some(failure), None) => return Err(failure.clone()),
            (None, _) => {}
        }
        if exit != Exit::SUCCESS {
            let cause = self.last_error.as_ref().unwrap_or(&self.last_line);
            let separator = if cause.is_empty() { "" } else { ": " };
            return Err(format!("MIOpenDriver {exit}{separator}{cause}"));
        }
        let Some((reference, error)) = self.verified.clone() else {
            let label = self.verdict_label;
            return Err(format!("MIOpenDriver exited 0 without printing `{label} Verifies OK`"));
        };
        let timing = self.solver.clone().zip(self.kernel_ms);
        let timing =
            timing.map(|(solver, kernel_ms)| Timing { solver, kernel_ms, reference, error });
        timing.ok_or_else(|| "MIOpenDriver printed no solver and time".to_owned())
    }
}

/// Reads ` on GPU reference (2.4e-08 < 1.5e-06)`. An error that cannot be read excuses nothing.
fn reference_and_error(text: &str) -> (String, f64) {
    let reference = if text.contains("CPU") { "CPU" } else { "GPU" };
    let error =
        text.split_once('(').and_then(|(_, rest)| rest.split([' ', ')']).next()?.parse().ok());
    (reference.to_owned(), error.filter(|error: &f64| error.is_finite()).unwrap_or(0.0))
}
