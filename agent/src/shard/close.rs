//! Ends a shard: checks the device if it is in doubt, gathers evidence, and only then reports.

use gfxfarm_jobs::wire::{End, Evidence};

use super::attempt::{AttemptResult, LateEvidence};
use super::recorder::ShardRecorder;
use super::setup::ShardSetup;
use super::stop::ShardStop;
use crate::devices::DeviceHandle;
use crate::health::HealthMonitor;
use crate::host::DeviceContext;
use crate::watch::Sensors;

/// What the check of the device at a shard's end found.
#[derive(Clone, Copy)]
pub struct DeviceCheck {
    /// Something pointed at the device, so the kernel's lines and the sensors are evidence.
    was_in_doubt: bool,
    probe_failed: bool,
}

/// Recovers the device if anything points at it, and else probes it after any failure.
pub fn check_device(
    setup: &ShardSetup<'_>,
    recorder: &ShardRecorder,
    ended: &Result<End, ShardStop>,
    health: &mut HealthMonitor,
    handle: &DeviceHandle,
) -> DeviceCheck {
    let is_suspect_end = match ended {
        Err(ShardStop::Failure(failure)) => failure.needs_device_check(),
        // The owner wants the GPU now, so its probe waits.
        Err(ShardStop::GiveBack(_)) if handle.cancel_token().is_cancelled() => {
            health.postpone_probe();
            false
        }
        // The program may have been stuck on the GPU when it was stopped.
        Err(ShardStop::GiveBack(_)) => setup.device.is_gpu() && recorder.has_run_a_program(),
        Ok(_) | Err(ShardStop::CaughtCrash) => false,
    };
    let was_in_doubt = is_suspect_end
        || setup.device.launcher().has_survivor()
        || recorder.suite_failure().is_some_and(AttemptResult::needs_device_check);
    let has_failure = recorder.has_failed_case() || matches!(ended, Err(ShardStop::Failure(_)));
    let probe_failed = if was_in_doubt {
        health.recover()
    } else if has_failure {
        // A card that has begun to miscalculate gives no other sign, and the build would be blamed.
        health.check()
    } else {
        false
    };
    DeviceCheck { was_in_doubt, probe_failed }
}

/// Records the attempt that stopped the shard, if one did. Gives the end to report, and the
/// evidence for it if it is a failure of the suite.
pub fn conclude(
    setup: &ShardSetup<'_>,
    recorder: &mut ShardRecorder,
    sensors: &Sensors,
    ended: Result<End, ShardStop>,
    check: DeviceCheck,
    handle: &DeviceHandle,
) -> (End, Option<Evidence>) {
    let conclusion = match ended {
        Ok(end) => (end, None),
        Err(ShardStop::CaughtCrash) => (End::Ran, None),
        Err(ShardStop::GiveBack(reason)) => (reason.to_end(handle), None),
        Err(ShardStop::Failure(mut failure)) => {
            let evidence = gather_evidence(setup.device, recorder, sensors, &mut failure, check);
            match failure.case() {
                Some(case) => {
                    recorder.record_last(case, *failure, evidence);
                    (End::Ran, None)
                }
                None if failure.outcome().is_failure() => {
                    (End::SuiteFailed(failure.into_execution()), Some(evidence))
                }
                None => {
                    let why = failure.details().reason.clone().unwrap_or_default();
                    (End::GaveBack(why), Some(evidence))
                }
            }
        }
    };
    // An earlier failure of the suite stands, however the shard ended.
    let Some(mut failure) = recorder.take_suite_failure() else { return conclusion };
    let evidence = Evidence { output: failure.take_output(), ..Evidence::default() };
    (End::SuiteFailed(failure.into_execution()), Some(evidence))
}

/// Also relabels the failure by what the kernel and the probe have shown since.
fn gather_evidence(
    device: &DeviceContext,
    recorder: &ShardRecorder,
    sensors: &Sensors,
    failure: &mut AttemptResult,
    check: DeviceCheck,
) -> Evidence {
    let output = failure.take_output();
    if !check.was_in_doubt || !device.is_gpu() {
        return Evidence { output, ..Evidence::default() };
    }
    let kernel = device.kernel_report(failure.began());
    let has_kernel_log = device.host().kernel().log_error().is_none();
    failure.relabel(&LateEvidence {
        kernel: &kernel,
        has_kernel_log,
        probe_failed: check.probe_failed,
    });
    let dump = failure.details().fault.and_then(|_| sensors.core_dump());
    Evidence {
        output,
        kernel_log: kernel.lines,
        samples: sensors.samples(),
        versions: device.versions(None),
        core_dump: dump.and_then(|dump| recorder.attach(&dump).ok()),
    }
}
