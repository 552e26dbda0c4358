//! Carries out one lease, from its digests to its last report.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use gfxfarm_jobs::blob;
use gfxfarm_jobs::suite::spirv;
use gfxfarm_jobs::wire::{End, Lease, ShardLog, Work};
use tokio_util::sync::CancellationToken;

use super::close;
use super::inputs::{InputCache, PreparedShard};
use super::launch::run_launch;
use super::leased_cases::LeasedCases;
use super::listing::list_cases;
use super::recorder::{ShardRecorder, Tally};
use super::setup::ShardSetup;
use super::stop::{GiveBackReason, ShardStop};
use crate::devices::{DeviceHandle, environment};
use crate::health::HealthMonitor;
use crate::host::DeviceContext;
use crate::link::{Privacy, SpoolWriter};
use crate::platform::{Variables, disk};
use crate::watch::Sensors;

/// What a shard is run with.
pub struct ShardContext<'a> {
    pub device: &'a DeviceContext,
    pub handle: &'a DeviceHandle,
    pub health: &'a mut HealthMonitor,
    pub inputs: &'a mut InputCache,
    pub privacy: &'a Privacy,
    pub stop: &'a CancellationToken,
}

/// What the worker and the owner learn of a lease.
#[derive(Default)]
pub struct LeaseSummary {
    pub is_disk_full: bool,
    /// Why it was given back unrun.
    pub refusal: Option<String>,
    pub tally: Tally,
}

/// Writes the lease's last report whatever happens.
pub fn run_lease(lease: Lease, writer: SpoolWriter, mut context: ShardContext<'_>) -> LeaseSummary {
    let prepared = match prepare(&lease, &mut context) {
        Ok(prepared) => prepared,
        Err(reason) => {
            writer.close(reason.to_end(context.handle).into(), None);
            return LeaseSummary {
                is_disk_full: matches!(reason, GiveBackReason::DiskFull),
                refusal: matches!(reason, GiveBackReason::Other(_)).then(|| reason.to_string()),
                ..LeaseSummary::default()
            };
        }
    };
    let ShardContext { device, handle, health, inputs, privacy, stop } = context;
    let (env, log) = environment_and_log(device, &prepared, lease.attempt);
    let setup = ShardSetup {
        device,
        stop,
        timeouts: prepared.suite.timeouts,
        work: prepared.context.work.clone(),
        env,
        sandbox: prepared.sandbox.clone(),
        began: Instant::now(),
    };
    let mut recorder = ShardRecorder::new(writer, log);
    let sensors = Sensors::start(device.hardware());

    let ended = match run_work(lease, &prepared, &setup, &mut recorder, inputs) {
        Err(ShardStop::Failure(it)) if !it.needs_device_check() && disk::is_full(&setup.work) => {
            Err(GiveBackReason::DiskFull.into())
        }
        ended => ended,
    };
    let is_disk_full = matches!(ended, Err(ShardStop::GiveBack(GiveBackReason::DiskFull)));
    let check = close::check_device(&setup, &recorder, &ended, health, handle);
    let (end, evidence) = close::conclude(&setup, &mut recorder, &sensors, ended, check, handle);
    let tally = recorder.tally();
    recorder.finish(&setup, privacy, end, evidence, health.sickness());
    LeaseSummary { is_disk_full, refusal: None, tally }
}

/// Fetches the lease's inputs, and makes sure that the device can run them.
fn prepare(lease: &Lease, context: &mut ShardContext<'_>) -> Result<PreparedShard, GiveBackReason> {
    let ShardContext { device, handle, health, inputs, stop, .. } = context;
    let prepared = inputs.prepare(lease, device, stop)?;
    // A fault from before the first program has started is not this run's.
    if health.has_faulted() {
        health.recover();
    } else if health.owes_probe() {
        health.check();
    }
    if stop.is_cancelled() {
        return Err(GiveBackReason::Stopped);
    }
    if prepared.kind.is_drill() && handle.drives_display() {
        return Err(GiveBackReason::Other("a GPU that drives a display takes no drill".to_owned()));
    }
    health.check_can_run(prepared.build.as_ref(), stop).map_err(GiveBackReason::Other)?;
    Ok(prepared)
}

/// The programs' variables, and the start of a log that shows those which are not secret.
fn environment_and_log(
    device: &DeviceContext,
    prepared: &PreparedShard,
    attempt: u32,
) -> (Variables, ShardLog) {
    let PreparedShard { suite, context, .. } = prepared;
    let mut env = device.variables(context.build.as_deref());
    let mut logged = device.host().environment().for_the_log(&env);
    for env in [&mut env, &mut logged] {
        env.extend(suite.env.clone());
        env.insert("GFXFARM_ATTEMPT".into(), attempt.to_string());
        environment::pin(env, device.hardware());
    }
    let text = |path: &PathBuf| path.to_string_lossy().into_owned();
    let log = ShardLog {
        env: logged,
        build: context.build.as_ref().map(text),
        work: text(&context.work),
        scratch: text(&context.scratch),
        ..ShardLog::default()
    };
    (env, log)
}

/// Lists the suite's cases or runs some of them, as the lease asks.
fn run_work(
    lease: Lease,
    prepared: &PreparedShard,
    setup: &ShardSetup<'_>,
    recorder: &mut ShardRecorder,
    inputs: &mut InputCache,
) -> Result<End, ShardStop> {
    let PreparedShard { suite, kind, context, .. } = prepared;
    let Work::Run { listing, cases, usual_ms } = lease.work else {
        // If the known listing cannot be fetched, the suite is simply listed again.
        let known = lease.known_listing.and_then(|it| inputs.listing(it, setup.stop).ok());
        let listing = match known {
            Some(known) => known,
            None => Arc::new(list_cases(setup, recorder, &**kind, context)?),
        };
        let kept = blob::pack(&*listing).and_then(|packed| recorder.attach(&packed));
        return Ok(End::Listed(
            kept.map_err(|error| GiveBackReason::io("keep the listing", &error))?,
        ));
    };
    let listing = inputs.listing(listing, setup.stop)?;
    let mut leased = LeasedCases::new(cases.iter().collect(), usual_ms, context.repeats);
    if leased.cases().last().is_none_or(|&last| last as usize >= listing.names.len()) {
        return Err(GiveBackReason::Other("the lease's cases are not in its listing".into()).into());
    }
    if let Some(verifier) = inputs.verifier() {
        verifier.check_cases(&**kind, context, &listing, leased.cases())?;
    }
    recorder.expect_outputs(&suite.outputs);
    let launches =
        kind.launches(context, &listing, leased.cases()).map_err(ShardStop::suite_failed)?;
    if let Some(sandbox) = &setup.sandbox {
        sandbox
            .retarget_links(&context.scratch)
            .map_err(|it| GiveBackReason::io("make a link", &it))?;
    }
    // Devices share a build, where one shard's clean-up would remove what another has set up.
    let has_fixture = launches.iter().flat_map(|it| &it.commands).any(|it| it.is_fixture);
    let shared = prepared.build.as_ref().filter(|_| has_fixture && setup.sandbox.is_none());
    let turn = shared.map(|build| build.lock_for_fixtures(setup.stop)).transpose();
    let _turn = turn.map_err(|error| GiveBackReason::fetch("the build", error))?;
    for launch in launches {
        if let Some(reason) = recorder.reason_to_give_back(setup.stop) {
            return Err(reason.into());
        }
        if kind.shares_process() {
            recorder.note_new_process();
        }
        run_launch(setup, recorder, spirv::enforce(launch, context), &mut leased, None)?;
        if setup.device.launcher().has_survivor() {
            break;
        }
    }
    Ok(End::Ran)
}
