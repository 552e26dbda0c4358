//! Collects what a shard reports: results as they come, and its log and outputs at the end.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use gfxfarm_jobs::blob::{self, Digest};
use gfxfarm_jobs::result::{CaseIndex, Outcome};
use gfxfarm_jobs::wire::{Close, End, Evidence, ProcessLog, ShardLog};
use tokio_util::sync::CancellationToken;

use super::attempt::AttemptResult;
use super::outputs::Outputs;
use super::setup::ShardSetup;
use super::stop::GiveBackReason;
use crate::link::{Privacy, SpoolWriter};
use crate::process::Excerpt;

/// A shard keeps this much of its programs' output, and as much again of its failures'. After that,
/// each keeps only its last [`TAIL_BYTES`].
const OUTPUT_BUDGET: usize = 8 << 20;
const TAIL_BYTES: usize = 256;

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub cases: u64,
    pub failures: u64,
}

pub struct ShardRecorder {
    tally: Tally,
    writer: SpoolWriter,
    log: ShardLog,
    log_bytes: usize,
    evidence_bytes: usize,
    /// The suite's `outputs`, once there are cases to make them.
    output_globs: Vec<String>,
    startup: Option<Duration>,
    /// The GPU runtime library that the programs loaded.
    runtime: Option<PathBuf>,
    /// The first failure outside any case, after which the program went on to other cases.
    suite_failure: Option<AttemptResult>,
    /// The next result is the first of a process that earlier failures cannot have spoiled.
    is_new_process: bool,
}

impl ShardRecorder {
    pub fn new(writer: SpoolWriter, log: ShardLog) -> ShardRecorder {
        ShardRecorder {
            tally: Tally::default(),
            writer,
            log,
            log_bytes: 0,
            evidence_bytes: 0,
            output_globs: Vec::new(),
            startup: None,
            runtime: None,
            suite_failure: None,
            is_new_process: false,
        }
    }

    /// Why no more may be run: results can no longer be saved, or the shard was told to stop.
    pub fn reason_to_give_back(&self, stop: &CancellationToken) -> Option<GiveBackReason> {
        let unsaved =
            self.writer.failure().map(|error| GiveBackReason::io("write its spool", error));
        unsaved.or(stop.is_cancelled().then_some(GiveBackReason::Stopped))
    }

    pub fn set_in_flight(&mut self, case: Option<CaseIndex>) {
        self.writer.set_in_flight(case);
    }

    pub fn save(&mut self) {
        self.writer.save();
    }

    pub fn attach(&self, bytes: &[u8]) -> io::Result<Digest> {
        self.writer.attach_bytes(bytes)
    }

    /// Records a case's attempt, with its output as the evidence. One without a case is dropped.
    pub fn record(&mut self, mut attempt: AttemptResult) {
        let Some(case) = attempt.case() else { return };
        let mut output = attempt.take_output();
        if self.evidence_bytes > OUTPUT_BUDGET {
            output.drain(..output.ceil_char_boundary(output.len().saturating_sub(TAIL_BYTES)));
        }
        self.evidence_bytes += output.len();
        let evidence = (!output.is_empty()).then(|| Evidence { output, ..Evidence::default() });
        self.write(case, attempt, evidence);
    }

    fn write(&mut self, case: CaseIndex, attempt: AttemptResult, evidence: Option<Evidence>) {
        self.tally.cases += u64::from(attempt.outcome() != Outcome::Interrupted);
        self.tally.failures += u64::from(attempt.outcome().is_failure());
        let is_new_process = std::mem::take(&mut self.is_new_process);
        self.writer.record(case, attempt.into_execution_in(is_new_process), evidence);
    }

    pub fn tally(&self) -> Tally {
        self.tally
    }

    pub fn note_new_process(&mut self) {
        self.is_new_process = self.has_failed_case();
    }

    pub fn log_excerpt(&self) -> Excerpt {
        match self.log_bytes < OUTPUT_BUDGET {
            true => Excerpt::new(32 << 10, 96 << 10),
            false => Excerpt::new(0, TAIL_BYTES),
        }
    }

    pub fn keep_log(&mut self, mut process: ProcessLog) {
        process.command = process.command.resolved(&self.log.env);
        self.log_bytes += process.output.len();
        self.log.processes.push(process);
    }

    /// The same for the attempt that ended the shard, whose evidence is kept whole.
    pub fn record_last(&mut self, case: CaseIndex, attempt: AttemptResult, evidence: Evidence) {
        self.write(case, attempt, Some(evidence));
    }

    pub fn has_failed_case(&self) -> bool {
        self.writer.has_failed_case()
    }

    pub fn has_run_a_program(&self) -> bool {
        !self.log.processes.is_empty()
    }

    pub fn expect_outputs(&mut self, globs: &[String]) {
        self.output_globs = globs.to_vec();
    }

    /// The time that a launch took to begin its first case. Only the first is kept.
    pub fn note_startup(&mut self, time: Duration) {
        self.startup.get_or_insert(time);
    }

    /// Listing is all start-up, so its time lets the controller size the first shards.
    pub fn note_listing_time(&mut self, time: Duration) {
        self.startup = self.startup.max(Some(time));
    }

    pub fn knows_runtime(&self) -> bool {
        self.runtime.is_some()
    }

    pub fn set_runtime(&mut self, library: Option<PathBuf>) {
        self.runtime = library;
    }

    /// Only the first is kept.
    pub fn note_suite_failure(&mut self, failure: AttemptResult) {
        self.suite_failure.get_or_insert(failure);
    }

    pub fn suite_failure(&self) -> Option<&AttemptResult> {
        self.suite_failure.as_ref()
    }

    pub fn take_suite_failure(&mut self) -> Option<AttemptResult> {
        self.suite_failure.take()
    }

    /// Packs the log and the outputs, and writes the last report. `evidence` is that of a failure
    /// of the suite, and `sickness` says why the device is now out of order.
    pub fn finish(
        mut self,
        setup: &ShardSetup<'_>,
        privacy: &Privacy,
        mut end: End,
        evidence: Option<Evidence>,
        sickness: Option<&str>,
    ) {
        self.writer.set_in_flight(None);
        self.writer.save();

        let build = self.log.build.clone().map(PathBuf::from);
        privacy.log(&mut self.log);
        let found = Outputs::find(setup.device.work(), &setup.work, &self.output_globs);
        let attached = found.attach(&self.writer, privacy);
        // A job that is run for its outputs must not pass without them.
        if let Err(error) = &attached {
            end = End::Lost(format!("the agent cannot pack the outputs: {error}"));
        } else if let (End::Ran, Some(why)) = (&end, found.excess()) {
            let failure = AttemptResult::suite_failed(why, setup.began);
            end = End::SuiteFailed(failure.into_execution());
        }
        let packed_log = if self.has_run_a_program() { blob::pack(&self.log).ok() } else { None };
        let log = packed_log.and_then(|packed| self.attach(&packed).ok());
        let runtime =
            self.runtime.clone().or_else(|| setup.device.expected_runtime(build.as_deref()));
        let close = Close {
            versions: setup.device.versions(runtime.as_deref()),
            startup_seconds: self.startup.map(|startup| startup.as_secs_f32()),
            broke: sickness.map(str::to_owned),
            runtime: self.runtime.map(|path| path.to_string_lossy().into_owned()),
            log,
            outputs: attached.ok().flatten(),
            ..end.into()
        };
        self.writer.close(close, evidence);
    }
}
