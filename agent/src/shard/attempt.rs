//! How an attempt at a case ended, labelled with the fault that its output, the kernel or the probe
//! shows.

use std::time::Instant;

use gfxfarm_jobs::fault::{Context, Fault, Signatures};
use gfxfarm_jobs::result::{CaseIndex, Details, Outcome};
use gfxfarm_jobs::wire::{Execution, Notes};

use crate::host::DeviceContext;
use crate::text::quote;
use crate::watch::{FaultLine, KernelReport};

/// The built-in kernels print these around each wait for the GPU, so a timeout between the two is a
/// GPU hang.
const WAITING: &str = "gfxfarm: waiting for a GPU kernel";
const FINISHED: &str = "gfxfarm: the GPU kernel finished";

#[derive(Debug)]
pub struct AttemptResult {
    /// `None` for a failure of the suite, outside any of the lease's cases.
    case: Option<CaseIndex>,
    outcome: Outcome,
    details: Details,
    began: Instant,
    seconds: f32,
    stopped_early: bool,
    output: String,
    /// The line that shows another GPU's reset overlapping the case.
    neighbour_reset: Option<String>,
}

/// What was learnt about a GPU after the program had been ended.
pub struct LateEvidence<'a> {
    pub kernel: &'a KernelReport,
    pub has_kernel_log: bool,
    pub probe_failed: bool,
}

impl AttemptResult {
    pub fn new(
        case: Option<CaseIndex>,
        outcome: Outcome,
        details: Details,
        began: Instant,
        seconds: f32,
    ) -> Self {
        let (stopped_early, output, neighbour_reset) = (false, String::new(), None);
        AttemptResult {
            case,
            outcome,
            details,
            began,
            seconds,
            stopped_early,
            output,
            neighbour_reset,
        }
    }

    /// A failure outside any case.
    pub fn suite_failed(why: String, began: Instant) -> Self {
        AttemptResult::new(None, Outcome::Failed, Details::because(why), began, 0.0)
    }

    pub fn case(&self) -> Option<CaseIndex> {
        self.case
    }

    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    pub fn details(&self) -> &Details {
        &self.details
    }

    pub fn began(&self) -> Instant {
        self.began
    }

    #[cfg(test)]
    pub fn seconds(&self) -> f32 {
        self.seconds
    }

    #[cfg(test)]
    pub fn stopped_early(&self) -> bool {
        self.stopped_early
    }

    pub fn set_seconds(&mut self, seconds: f32) {
        self.seconds = seconds;
    }

    pub fn append_output(&mut self, output: &str) {
        self.output += output;
    }

    pub fn take_output(&mut self) -> String {
        std::mem::take(&mut self.output)
    }

    pub fn mark_stopped_early(&mut self) {
        self.stopped_early = true;
    }

    pub fn mark_crashed(&mut self) {
        self.outcome = Outcome::Crashed;
        self.details.fault.get_or_insert(Fault::Crash);
    }

    pub fn mark_gpu_missing(&mut self) {
        self.outcome = Outcome::Failed;
        self.details.fault = Some(Fault::NoDevice);
    }

    pub fn mark_interrupted(&mut self, why: String) {
        self.outcome = Outcome::Interrupted;
        self.details = Details::because(why);
    }

    pub fn mark_unsupported(&mut self, why: &str) {
        self.outcome = Outcome::Interrupted;
        self.details = Details::unsupported(why);
    }

    /// [`label`](Self::label), with the signatures and the kernel's report for `device`.
    pub fn label_on(&mut self, device: &DeviceContext, output: String) {
        self.label(output, device.host().signatures(), device.kernel_report(self.began));
    }

    /// Labels a failure by what was printed and what the kernel had said by then.
    fn label(&mut self, output: String, signatures: &Signatures, kernel: KernelReport) {
        let mut context = Context::default();
        let mut faults = Vec::new();
        for line in output.lines() {
            if let Some(fault) = signatures.classify_next(&mut context, line) {
                faults.push((fault, line));
            }
        }
        if let Some((fault, line)) = faults.into_iter().min_by_key(|(fault, _)| *fault) {
            self.add_fault(&FaultLine { fault, line: quote(line) });
        }
        let last_marker =
            output.lines().rfind(|line| line.contains(WAITING) || line.contains(FINISHED));
        if let Some(line) =
            last_marker.filter(|it| self.outcome == Outcome::TimedOut && it.contains(WAITING))
        {
            self.add_fault(&FaultLine { fault: Fault::GpuHang, line: quote(line) });
        }
        self.add_kernel_fault(&kernel);
        self.output = output;
        self.neighbour_reset = kernel.neighbour_reset;
    }

    /// Whether the program must be ended and the device checked before anything else runs.
    pub fn needs_device_check(&self) -> bool {
        self.outcome == Outcome::TimedOut
            || self.details.fault.is_some_and(Fault::implicates_device)
            || self.neighbour_reset.is_some()
    }

    /// Labels the failure again, once the program has been ended and the device probed.
    pub fn relabel(&mut self, late: &LateEvidence<'_>) {
        if let (Some(line), None) = (&self.neighbour_reset, &late.kernel.own) {
            self.mark_interrupted(format!("stalled by the reset of another GPU: {line}"));
            self.stopped_early = false;
            return;
        }
        self.add_kernel_fault(late.kernel);
        if self.outcome != Outcome::TimedOut
            || self.details.fault.is_some_and(Fault::implicates_device)
        {
            return;
        }
        if late.probe_failed {
            self.add_fault(&FaultLine {
                fault: Fault::GpuHang,
                line: "the device then failed its probe".into(),
            });
        } else {
            let log = if late.has_kernel_log { "shows no fault" } else { "cannot be read" };
            self.append_reason(&format!(
                "nothing tells whether the host or the GPU was stuck: the kernel log {log}"
            ));
        }
    }

    pub fn into_execution(self) -> Execution {
        self.into_execution_in(false)
    }

    /// See [`Notes::new_process`].
    pub fn into_execution_in(self, new_process: bool) -> Execution {
        let notes = Notes { stopped_early: self.stopped_early, new_process, ..self.details.into() };
        Execution::new(self.outcome, self.seconds, notes)
    }

    fn add_kernel_fault(&mut self, kernel: &KernelReport) {
        // A line that names no device may be about any process, so it only explains outcomes that
        // it could have caused.
        let may_explain = |found: &&FaultLine| match found.fault {
            Fault::OutOfMemory => self.outcome == Outcome::Crashed,
            fault => fault.implicates_device() && self.outcome != Outcome::Failed,
        };
        if let Some(found) =
            kernel.own.as_ref().or(kernel.unattributed.as_ref().filter(may_explain))
        {
            self.add_fault(found);
        }
    }

    fn add_fault(&mut self, found: &FaultLine) {
        if self.details.fault.is_none_or(|known| found.fault < known) {
            self.details.fault = Some(found.fault);
            self.append_reason(&found.line);
        }
    }

    fn append_reason(&mut self, more: &str) {
        match &mut self.details.reason {
            None => self.details.reason = Some(more.to_owned()),
            // A reader may have quoted the same line, cut shorter.
            Some(reason) if reason.contains(&more[..more.floor_char_boundary(60)]) => {}
            // A built-in suite's result line only repeats the reason.
            Some(reason) if more.contains(reason.as_str()) => {}
            Some(reason) => *reason = format!("{reason}; {more}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labelled(outcome: Outcome, output: &str, kernel: KernelReport) -> AttemptResult {
        let mut attempt =
            AttemptResult::new(Some(0), outcome, Details::because("it ended"), Instant::now(), 1.0);
        attempt.label(output.to_owned(), &Signatures::builtin(), kernel);
        attempt
    }

    fn relabelled(
        mut attempt: AttemptResult,
        kernel: KernelReport,
        probe_failed: bool,
    ) -> (Outcome, Option<Fault>) {
        attempt.relabel(&LateEvidence { kernel: &kernel, has_kernel_log: true, probe_failed });
        (attempt.outcome, attempt.details.fault)
    }

    fn hang() -> Option<FaultLine> {
        Some(FaultLine { fault: Fault::GpuHang, line: "MES failed".into() })
    }

    #[test]
    fn only_a_fault_that_could_be_the_devices_stops_the_shard() {
        let needs_device_check = |output| {
            labelled(Outcome::Failed, output, KernelReport::default()).needs_device_check()
        };
        assert!(
            !needs_device_check("Expected 1, got 2") && !needs_device_check("hipErrorOutOfMemory")
        );
        assert!(needs_device_check("Segmentation fault\n12: unspecified launch failure"));
    }

    #[test]
    fn a_signature_of_several_lines_is_found_in_the_output() {
        let fault =
            |output| labelled(Outcome::Failed, output, KernelReport::default()).details.fault;
        assert_eq!(fault("Event Name: LiveKernelEvent\nCode: 141\n"), Some(Fault::GpuHang));
        assert_eq!(fault("Code: 141\n"), None);
    }

    #[test]
    fn a_timeout_is_called_a_gpu_hang_only_on_evidence() {
        let timeout = |output| labelled(Outcome::TimedOut, output, KernelReport::default());
        let fault =
            |output, kernel, probe_failed| relabelled(timeout(output), kernel, probe_failed).1;
        assert_eq!(fault("", KernelReport::default(), false), None);
        assert_eq!(fault("", KernelReport::default(), true), Some(Fault::GpuHang));
        assert_eq!(
            fault("", KernelReport { own: hang(), ..KernelReport::default() }, false),
            Some(Fault::GpuHang)
        );
        assert_eq!(fault(WAITING, KernelReport::default(), false), Some(Fault::GpuHang));
        let finished = format!("{WAITING} for 5 s\n{FINISHED}\n");
        assert_eq!(fault(&finished, KernelReport::default(), false), None);
    }

    #[test]
    fn a_neighbours_reset_excuses_a_failure_unless_this_device_faulted_too() {
        let stalled = || {
            let kernel = KernelReport {
                neighbour_reset: Some("GPU reset begin!".into()),
                ..KernelReport::default()
            };
            labelled(Outcome::Crashed, "HW Exception by GPU node-1 reason :GPU Hang", kernel)
        };
        assert_eq!(
            relabelled(stalled(), KernelReport::default(), false),
            (Outcome::Interrupted, None)
        );
        let own = KernelReport { own: hang(), ..KernelReport::default() };
        assert_eq!(relabelled(stalled(), own, false), (Outcome::Crashed, Some(Fault::GpuHang)));
    }

    #[test]
    fn a_fault_of_an_unnamed_gpu_never_explains_away_a_wrong_result() {
        let unattributed = || KernelReport { unattributed: hang(), ..KernelReport::default() };
        assert_eq!(labelled(Outcome::Failed, "", unattributed()).details.fault, None);
        assert_eq!(
            labelled(Outcome::Crashed, "", unattributed()).details.fault,
            Some(Fault::GpuHang)
        );
    }
}
