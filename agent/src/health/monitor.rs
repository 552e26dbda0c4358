//! Tracks whether a device works, and recovers it in steps: cool down, probe, reset, reboot.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::wire::Condition;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::known_good::KnownGoodRuntimes;
use super::probe::{self, ProbeResult};
use crate::cache::CachedTree;
use crate::devices::{DeviceHandle, rocm};
use crate::host::DeviceContext;
use crate::process::{TICK, shell_command};

/// For the owner's reset and reboot commands.
const COMMAND_TIME: Duration = Duration::from_secs(120);
/// How many times a failed probe is repeated because another GPU's reset overlapped it.
const MAX_PROBE_REPEATS: usize = 3;
const REMEMBERED_REJECTIONS: usize = 32;
const SURVIVOR: &str = "a process would not die when it was killed, which points to a stuck driver";

#[derive(Clone, Debug, PartialEq)]
enum HealthState {
    Works,
    Unproven(String),
    Sick(String),
}

pub struct HealthMonitor {
    device: Arc<DeviceContext>,
    handle: DeviceHandle,
    /// A probe was cut short or put off, because the device was blocked.
    owes_probe: bool,
    state: HealthState,
    /// Kernel messages from before this have been dealt with.
    faults_handled_until: Instant,
    last_probe: Instant,
    known_good: KnownGoodRuntimes,
    /// How the host's own runtime failed, on a device that has never passed with it.
    host_failure: Option<String>,
    rejected_builds: Vec<Digest>,
    /// An earlier agent's processes may still be on the device.
    has_leftovers: bool,
    wants_reboot: bool,
}

impl HealthMonitor {
    pub fn new(
        device: Arc<DeviceContext>,
        known_good: KnownGoodRuntimes,
        handle: DeviceHandle,
    ) -> HealthMonitor {
        HealthMonitor {
            device,
            handle,
            owes_probe: false,
            state: HealthState::Works,
            faults_handled_until: Instant::now(),
            last_probe: Instant::now(),
            known_good,
            host_failure: None,
            rejected_builds: Vec::new(),
            has_leftovers: true,
            wants_reboot: false,
        }
    }

    pub fn condition(&self) -> Condition {
        match self.state.clone() {
            HealthState::Works => Condition::Ready,
            HealthState::Sick(reason) => Condition::Sick { reason },
            HealthState::Unproven(reason) => {
                Condition::Unproven { reason, rejected_builds: self.rejected_builds.clone() }
            }
        }
    }

    pub fn owes_probe(&self) -> bool {
        self.owes_probe
    }

    /// Puts off a probe until the device may be used again.
    pub fn postpone_probe(&mut self) {
        self.owes_probe = true;
    }

    pub fn sickness(&self) -> Option<&str> {
        if let HealthState::Sick(reason) = &self.state { Some(reason) } else { None }
    }

    /// Whether the kernel has reported a fault on this device since its last probe.
    pub fn has_faulted(&self) -> bool {
        self.sickness().is_none()
            && self.device.kernel_report(self.faults_handled_until).own.is_some()
    }

    /// A sick device is probed when the controller says so, and a sleeping one is left asleep.
    pub fn is_probe_due(&self) -> bool {
        probe::is_needed(&self.device)
            && self.sickness().is_none()
            && self.last_probe.elapsed() > self.device.host().options().probe_interval()
            && !self.device.hardware().is_asleep()
    }

    /// Probes, and resets the device if it fails and the owner allows it. Tells whether the first
    /// probe failed.
    pub fn check(&mut self) -> bool {
        let cancel_token = self.handle.cancel_token();
        self.owes_probe = true;
        if cancel_token.is_cancelled() {
            return false;
        }
        let mut state = self.diagnose(&cancel_token);
        let has_failed = matches!(state, HealthState::Sick(_));
        if let (HealthState::Sick(why), Some(command)) =
            (&state, &self.device.host().options().reset_command)
            && !cancel_token.is_cancelled()
        {
            self.run_owner_command("reset", command, why);
            self.cool_down();
            state = self.diagnose(&cancel_token);
        }
        // A probe that was cut short has shown nothing.
        if cancel_token.is_cancelled() {
            return false;
        }
        self.owes_probe = false;
        self.set_state(state);
        has_failed
    }

    /// After a fault: cools down, probes, and resets if needed. Tells whether the first probe
    /// failed.
    pub fn recover(&mut self) -> bool {
        if probe::is_needed(&self.device) {
            self.cool_down();
        }
        let has_failed = self.check();
        // Only a new fault leads to a reboot, so a device that boots dead cannot cause a reboot
        // loop.
        self.wants_reboot = self.sickness().is_some();
        has_failed
    }

    /// The last step of recovery. Call it only after the controller has the lease's last report.
    pub fn reboot_if_wanted(&mut self) {
        if !self.wants_reboot {
            return;
        }
        self.wants_reboot = false;
        if let (Some(why), Some(command)) =
            (self.sickness(), &self.device.host().options().reboot_command)
        {
            self.run_owner_command("reboot", command, why);
        }
    }

    /// Says why the device cannot run a lease with this build, if it cannot. An unproven device is
    /// first probed with the build's runtime.
    pub fn check_can_run(
        &mut self,
        build: Option<&CachedTree>,
        stop: &CancellationToken,
    ) -> Result<(), String> {
        let build = match (&self.state, build) {
            (HealthState::Works, _) => return self.check_runtime(build),
            (HealthState::Unproven(_), Some(build)) => build,
            (HealthState::Unproven(why), None) => {
                return Err(format!("the run has no build, and {why}"));
            }
            (HealthState::Sick(why), _) => {
                return Err(format!("the device is out of order: {why}"));
            }
        };
        match self.probe(Some(build), stop) {
            ProbeResult::Passed(_) => {
                self.known_good.add_build(build);
                self.rejected_builds.clear();
                self.set_state(HealthState::Works);
                Ok(())
            }
            ProbeResult::NoRuntime(why) | ProbeResult::Failed(why) | ProbeResult::Crashed(why) => {
                if !stop.is_cancelled() {
                    self.rejected_builds.truncate(REMEMBERED_REJECTIONS);
                    self.rejected_builds.insert(0, build.digest);
                }
                Err(format!(
                    "the host has no GPU runtime that works, and the build's did not work: {why}"
                ))
            }
        }
    }

    /// Refuses work that would use the host's broken ROCm, since the build would get the blame.
    fn check_runtime(&self, build: Option<&CachedTree>) -> Result<(), String> {
        match &self.host_failure {
            Some(why) if !build.is_some_and(|build| rocm::has_hip(&build.path)) => {
                Err(format!("the run brings no ROCm, and the host's does not work here: {why}"))
            }
            _ => Ok(()),
        }
    }

    pub fn end_leftovers(&mut self) {
        if self.has_leftovers {
            let have_gone = self.device.launcher().end_leftovers();
            self.has_leftovers = !have_gone;
        }
    }

    fn diagnose(&mut self, cancel_token: &CancellationToken) -> HealthState {
        self.end_leftovers();
        if self.has_leftovers || self.device.launcher().has_survivor() {
            return HealthState::Sick(SURVIVOR.to_owned());
        }
        if !probe::is_needed(&self.device) {
            return HealthState::Works;
        }
        // Once a build works, a host runtime that failed on this card is not tried again.
        let mut state = match (&self.host_failure, self.known_good.build()) {
            (Some(why), Some(_)) => HealthState::Unproven(why.clone()),
            _ => self.diagnose_with_host(cancel_token),
        };
        if let (HealthState::Unproven(_), Some(build)) = (&state, self.known_good.build()) {
            state = match self.probe(Some(build), cancel_token) {
                ProbeResult::Passed(_) => HealthState::Works,
                ProbeResult::NoRuntime(why) => HealthState::Unproven(why),
                ProbeResult::Failed(why) | ProbeResult::Crashed(why) => HealthState::Sick(why),
            };
        }
        match self.device.launcher().has_survivor() {
            true => HealthState::Sick(SURVIVOR.to_owned()),
            false => state,
        }
    }

    fn diagnose_with_host(&mut self, cancel_token: &CancellationToken) -> HealthState {
        let host = self.device.host();
        // With no host ROCm to suspect, a failure of the owner's probe is the device's.
        let trusts_owner_probe =
            host.options().probe.is_some() && host.environment().rocm().is_none();
        self.host_failure = None;
        match self.probe(None, cancel_token) {
            ProbeResult::Passed(_) => {
                self.known_good.add_host();
                HealthState::Works
            }
            ProbeResult::NoRuntime(why) => HealthState::Unproven(why),
            ProbeResult::Failed(why) if trusts_owner_probe || cancel_token.is_cancelled() => {
                HealthState::Sick(why)
            }
            ProbeResult::Failed(why) | ProbeResult::Crashed(why)
                if self.known_good.has_passed_on_host() =>
            {
                HealthState::Sick(why)
            }
            ProbeResult::Failed(why) | ProbeResult::Crashed(why) => {
                self.host_failure = Some(why.clone());
                HealthState::Unproven(format!("it has never passed with the host's runtime: {why}"))
            }
        }
    }

    fn probe(&self, build: Option<&CachedTree>, stop: &CancellationToken) -> ProbeResult {
        let mut repeats = 0;
        loop {
            let began = Instant::now();
            let result = probe::run(&self.device, build.map(|cached| &*cached.path), stop);
            let overlapped_reset =
                matches!(result, ProbeResult::Failed(_) | ProbeResult::Crashed(_))
                    && self.device.kernel_report(began).neighbour_reset.is_some();
            if !overlapped_reset || repeats == MAX_PROBE_REPEATS || stop.is_cancelled() {
                return result;
            }
            repeats += 1;
            self.cool_down();
        }
    }

    fn set_state(&mut self, state: HealthState) {
        let id = self.device.id();
        match &state {
            _ if state == self.state => {}
            HealthState::Works => info!("{id} has passed its probe"),
            HealthState::Unproven(why) => info!("{id} waits for a build to probe with: {why}"),
            HealthState::Sick(why) => warn!("{id} is out of order: {why}"),
        }
        // The probe's result supersedes every kernel message so far.
        self.device.catch_up_with_kernel();
        self.state = state;
        self.faults_handled_until = Instant::now();
        self.last_probe = Instant::now();
    }

    /// Waits before a probe, because killing a program can itself set off a fault and a reset.
    fn cool_down(&self) {
        let ends = self.device.host().schedule_cool_down();
        while Instant::now() < ends && !self.handle.is_shutting_down() {
            thread::sleep(TICK);
            self.device.catch_up_with_kernel();
        }
    }

    fn run_owner_command(&self, what: &str, command: &str, why: &str) {
        if self.handle.is_shutting_down() {
            return;
        }
        warn!("running the {what} command for {}: {why}", self.device.id());
        let spec = shell_command(command, self.device.variables(None));
        // Not stopped at shutdown: half a reset is worse than none, and a reboot causes a shutdown.
        let captured =
            self.device.launcher().capture(&spec, COMMAND_TIME, &CancellationToken::new());
        if !captured.succeeded() {
            warn!("the {what} command {}", captured.failure(COMMAND_TIME));
        }
    }
}
