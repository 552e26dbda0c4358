//! How a case ended, and what its output, the kernel and the probe make of that.

use std::time::Instant;

use gfxfarm_jobs::fault::{Fault, Signatures};
use gfxfarm_jobs::result::{CaseIndex, Details, Outcome};
use gfxfarm_jobs::wire::{Execution, Notes};

use crate::process::quote;
use crate::watch::{Clue, Sighting};

/// The built-in kernels say when they wait for the GPU, which places a timeout.
const WAITING: &str = "gfxfarm: waiting for a GPU kernel";
const FINISHED: &str = "gfxfarm: the GPU kernel finished";

#[derive(Debug)]
pub struct Incident {
    /// `None` where the suite itself is charged.
    pub case: Option<CaseIndex>,
    pub outcome: Outcome,
    pub details: Details,
    pub began: Instant,
    pub seconds: f32,
    pub stopped_early: bool,
    pub output: String,
    /// The line that shows another GPU's reset overlapping the case.
    pub neighbour_reset: Option<String>,
}

/// What was learnt about a GPU after the program had been ended.
pub struct Aftermath<'a> {
    pub kernel: &'a Sighting,
    pub has_kernel_log: bool,
    pub probe_failed: bool,
}

impl Incident {
    pub fn new(
        case: Option<CaseIndex>,
        outcome: Outcome,
        details: Details,
        began: Instant,
        seconds: f32,
    ) -> Self {
        let (stopped_early, output, neighbour_reset) = (false, String::new(), None);
        Incident { case, outcome, details, began, seconds, stopped_early, output, neighbour_reset }
    }

    /// Labels a failure by what was printed and what the kernel had said by then.
    pub fn examine(&mut self, output: String, signatures: &Signatures, kernel: Sighting) {
        let clues = output.lines().filter_map(|line| Some((signatures.classify(line)?, line)));
        if let Some((fault, line)) = clues.min_by_key(|(fault, _)| *fault) {
            self.add(&Clue { fault, line: quote(line) });
        }
        let last_word =
            output.lines().rfind(|line| line.contains(WAITING) || line.contains(FINISHED));
        if let Some(line) =
            last_word.filter(|it| self.outcome == Outcome::TimedOut && it.contains(WAITING))
        {
            self.add(&Clue { fault: Fault::GpuHang, line: quote(line) });
        }
        self.add_kernels(&kernel);
        (self.output, self.neighbour_reset) = (output, kernel.neighbour_reset);
    }

    /// Whether the program must be ended and the device checked before anything else runs.
    pub fn is_grave(&self) -> bool {
        self.outcome == Outcome::TimedOut
            || self.details.fault.is_some_and(Fault::implicates_device)
            || self.neighbour_reset.is_some()
    }

    pub fn weigh(&mut self, aftermath: &Aftermath<'_>) {
        if let (Some(line), None) = (&self.neighbour_reset, &aftermath.kernel.own) {
            self.details = Details::because(format!("stalled by the reset of another GPU: {line}"));
            (self.outcome, self.stopped_early) = (Outcome::Interrupted, false);
            return;
        }
        self.add_kernels(aftermath.kernel);
        if self.outcome != Outcome::TimedOut
            || self.details.fault.is_some_and(Fault::implicates_device)
        {
            return;
        }
        if aftermath.probe_failed {
            self.add(&Clue {
                fault: Fault::GpuHang,
                line: "the device then failed its probe".into(),
            });
        } else {
            let log = if aftermath.has_kernel_log { "shows no fault" } else { "cannot be read" };
            self.say(&format!(
                "nothing tells whether the host or the GPU was stuck: the kernel log {log}"
            ));
        }
    }

    pub fn into_execution(self) -> Execution {
        let notes =
            Notes { details: self.details, stopped_early: self.stopped_early, evidence: None };
        Execution::new(self.outcome, self.seconds, notes)
    }

    fn add_kernels(&mut self, kernel: &Sighting) {
        // Any process of the host may be the one that a line without a device is about.
        let may_explain = |clue: &&Clue| match clue.fault {
            Fault::OutOfMemory => self.outcome == Outcome::Crashed,
            fault => fault.implicates_device() && self.outcome != Outcome::Failed,
        };
        if let Some(clue) = kernel.own.as_ref().or(kernel.unplaced.as_ref().filter(may_explain)) {
            self.add(clue);
        }
    }

    fn add(&mut self, clue: &Clue) {
        if self.details.fault.is_none_or(|known| clue.fault < known) {
            self.details.fault = Some(clue.fault);
            self.say(&clue.line);
        }
    }

    fn say(&mut self, more: &str) {
        match &mut self.details.reason {
            None => self.details.reason = Some(more.to_owned()),
            // A reader may have quoted the same line, cut shorter.
            Some(reason) if reason.contains(&more[..more.floor_char_boundary(60)]) => {}
            // A built-in suite's result line says only what the reason does.
            Some(reason) if more.contains(reason.as_str()) => {}
            Some(reason) => *reason = format!("{reason}; {more}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn examined(outcome: Outcome, output: &str, kernel: Sighting) -> Incident {
        let mut incident =
            Incident::new(Some(0), outcome, Details::because("it ended"), Instant::now(), 1.0);
        incident.examine(output.to_owned(), &Signatures::builtin(), kernel);
        incident
    }

    fn weighed(
        mut incident: Incident,
        kernel: Sighting,
        probe_failed: bool,
    ) -> (Outcome, Option<Fault>) {
        incident.weigh(&Aftermath { kernel: &kernel, has_kernel_log: true, probe_failed });
        (incident.outcome, incident.details.fault)
    }

    fn hang() -> Option<Clue> {
        Some(Clue { fault: Fault::GpuHang, line: "MES failed".into() })
    }

    #[test]
    fn only_a_fault_that_could_be_the_devices_stops_the_shard() {
        let is_grave = |output| examined(Outcome::Failed, output, Sighting::default()).is_grave();
        assert!(!is_grave("Expected 1, got 2") && !is_grave("hipErrorOutOfMemory"));
        assert!(is_grave("Segmentation fault\n12: unspecified launch failure"));
    }

    #[test]
    fn a_timeout_is_called_a_gpu_hang_only_on_evidence() {
        let timeout = |output| examined(Outcome::TimedOut, output, Sighting::default());
        let fault = |output, kernel, probe_failed| weighed(timeout(output), kernel, probe_failed).1;
        assert_eq!(fault("", Sighting::default(), false), None);
        assert_eq!(fault("", Sighting::default(), true), Some(Fault::GpuHang));
        assert_eq!(
            fault("", Sighting { own: hang(), ..Sighting::default() }, false),
            Some(Fault::GpuHang)
        );
        assert_eq!(fault(WAITING, Sighting::default(), false), Some(Fault::GpuHang));
        let finished = format!("{WAITING} for 5 s\n{FINISHED}\n");
        assert_eq!(fault(&finished, Sighting::default(), false), None);
    }

    #[test]
    fn a_neighbours_reset_excuses_a_failure_unless_this_device_faulted_too() {
        let stalled = || {
            let kernel = Sighting {
                neighbour_reset: Some("GPU reset begin!".into()),
                ..Sighting::default()
            };
            examined(Outcome::Crashed, "HW Exception by GPU node-1 reason :GPU Hang", kernel)
        };
        assert_eq!(weighed(stalled(), Sighting::default(), false), (Outcome::Interrupted, None));
        let own = Sighting { own: hang(), ..Sighting::default() };
        assert_eq!(weighed(stalled(), own, false), (Outcome::Crashed, Some(Fault::GpuHang)));
    }

    #[test]
    fn a_fault_of_an_unnamed_gpu_never_explains_away_a_wrong_result() {
        let unplaced = || Sighting { unplaced: hang(), ..Sighting::default() };
        assert_eq!(examined(Outcome::Failed, "", unplaced()).details.fault, None);
        assert_eq!(examined(Outcome::Crashed, "", unplaced()).details.fault, Some(Fault::GpuHang));
    }
}
