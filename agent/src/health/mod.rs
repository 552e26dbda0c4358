//! Whether a device works, and the ladder that is climbed when it may not.

pub mod probe;
mod proofs;

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::wire::Condition;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use self::probe::Probed;
pub use self::proofs::Proofs;
use crate::cache::Held;
use crate::host::Station;
use crate::link::Slot;
use crate::process::{Spec, TICK};
use crate::rocm;

/// For the owner's reset and reboot commands.
const COMMAND_TIME: Duration = Duration::from_secs(120);
/// How often a probe is repeated because another GPU's reset may have spoilt it.
const SPOILT_PROBES: usize = 3;
const REMEMBERED_REJECTIONS: usize = 32;
const SURVIVOR: &str = "a process would not die when it was killed, which points to a stuck driver";

#[derive(Clone, Debug, PartialEq)]
enum Verdict {
    Works,
    Unproven(String),
    Sick(String),
}

pub struct Health {
    station: Arc<Station>,
    pub slot: Slot,
    shutdown: CancellationToken,
    /// A probe was cut short or put off, because the device had to stand aside.
    pub owes_probe: bool,
    verdict: Verdict,
    /// Kernel messages from before this have been dealt with.
    settled: Instant,
    probed: Instant,
    proofs: Proofs,
    /// How the host's own runtime failed, on a device that has never passed with it.
    host_failure: Option<String>,
    rejected_builds: Vec<Digest>,
    /// An earlier agent's processes may still be on the device.
    has_leftovers: bool,
    wants_reboot: bool,
}

impl Health {
    pub fn new(
        station: Arc<Station>,
        proofs: Proofs,
        slot: Slot,
        shutdown: CancellationToken,
    ) -> Health {
        Health {
            station,
            slot,
            shutdown,
            owes_probe: false,
            verdict: Verdict::Works,
            settled: Instant::now(),
            probed: Instant::now(),
            proofs,
            host_failure: None,
            rejected_builds: Vec::new(),
            has_leftovers: true,
            wants_reboot: false,
        }
    }

    pub fn condition(&self) -> Condition {
        match self.verdict.clone() {
            Verdict::Works => Condition::Ready,
            Verdict::Sick(reason) => Condition::Sick { reason },
            Verdict::Unproven(reason) => {
                Condition::Unproven { reason, rejected_builds: self.rejected_builds.clone() }
            }
        }
    }

    pub fn sickness(&self) -> Option<&str> {
        if let Verdict::Sick(reason) = &self.verdict { Some(reason) } else { None }
    }

    /// Whether the kernel has reported a fault that no case has been charged with.
    pub fn has_faulted(&self) -> bool {
        self.sickness().is_none() && self.station.sighting(self.settled).own.is_some()
    }

    /// A sick device is probed when the controller says so, and a sleeping one is left asleep.
    pub fn is_due(&self) -> bool {
        probe::is_needed(&self.station)
            && self.sickness().is_none()
            && self.probed.elapsed() > self.station.host.options.probe_interval()
            && !self.station.device.is_asleep()
    }

    /// Probes, and resets the device if it fails and the owner allows it. Tells whether the first
    /// probe failed.
    pub fn check(&mut self) -> bool {
        let permit = self.slot.permit();
        self.owes_probe = true;
        if permit.is_cancelled() {
            return false;
        }
        let mut verdict = self.examine(&permit);
        let has_failed = matches!(verdict, Verdict::Sick(_));
        if let (Verdict::Sick(why), Some(command)) =
            (&verdict, &self.station.host.options.reset_command)
            && !permit.is_cancelled()
        {
            self.run_owners("reset", command, why);
            self.cool_down();
            verdict = self.examine(&permit);
        }
        // A probe that was cut short has shown nothing.
        if permit.is_cancelled() {
            return false;
        }
        self.owes_probe = false;
        self.conclude(verdict);
        has_failed
    }

    /// The whole ladder, after a fault. Tells whether the first probe failed.
    pub fn recover(&mut self) -> bool {
        if probe::is_needed(&self.station) {
            self.cool_down();
        }
        let has_failed = self.check();
        // Only a new fault earns a reboot, so a device that comes up dead cannot cause a loop.
        self.wants_reboot = self.sickness().is_some();
        has_failed
    }

    /// The ladder's last rung, which waits until the controller has heard what happened.
    pub fn reboot_if_wanted(&mut self) {
        if std::mem::take(&mut self.wants_reboot)
            && let (Some(why), Some(command)) =
                (self.sickness(), &self.station.host.options.reboot_command)
        {
            self.run_owners("reboot", command, why);
        }
    }

    /// Lets an unproven device prove itself with a build. Says why the device can do no work.
    pub fn admit(&mut self, build: Option<&Held>, stop: &CancellationToken) -> Result<(), String> {
        let build = match (&self.verdict, build) {
            (Verdict::Works, _) => return self.check_runtime(build),
            (Verdict::Unproven(_), Some(build)) => build,
            (Verdict::Unproven(why), None) => {
                return Err(format!("the run has no build, and {why}"));
            }
            (Verdict::Sick(why), _) => return Err(format!("the device is out of order: {why}")),
        };
        match self.probe(Some(build), stop) {
            Probed::Passed(_) => {
                self.proofs.add_build(build);
                self.rejected_builds.clear();
                self.conclude(Verdict::Works);
                Ok(())
            }
            Probed::NoRuntime(why) | Probed::Failed(why) | Probed::Crashed(why) => {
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

    /// Work that would run on a broken ROCm of the host's would have its build blamed for that.
    fn check_runtime(&self, build: Option<&Held>) -> Result<(), String> {
        match &self.host_failure {
            Some(why) if !build.is_some_and(|build| rocm::has_hip(&build.path)) => {
                Err(format!("the run brings no ROCm, and the host's does not work here: {why}"))
            }
            _ => Ok(()),
        }
    }

    pub fn end_leftovers(&mut self) {
        self.has_leftovers = self.has_leftovers && !self.station.launcher.end_leftovers();
    }

    fn examine(&mut self, permit: &CancellationToken) -> Verdict {
        self.end_leftovers();
        if self.has_leftovers || self.station.launcher.has_survivor() {
            return Verdict::Sick(SURVIVOR.to_owned());
        }
        if !probe::is_needed(&self.station) {
            return Verdict::Works;
        }
        // A runtime that has crashed on the card is not let loose on it again once a build works.
        let mut verdict = match (&self.host_failure, self.proofs.build()) {
            (Some(why), Some(_)) => Verdict::Unproven(why.clone()),
            _ => self.examine_with_host(permit),
        };
        if let (Verdict::Unproven(_), Some(build)) = (&verdict, self.proofs.build()) {
            verdict = match self.probe(Some(build), permit) {
                Probed::Passed(_) => Verdict::Works,
                Probed::NoRuntime(why) => Verdict::Unproven(why),
                Probed::Failed(why) | Probed::Crashed(why) => Verdict::Sick(why),
            };
        }
        match self.station.launcher.has_survivor() {
            true => Verdict::Sick(SURVIVOR.to_owned()),
            false => verdict,
        }
    }

    fn examine_with_host(&mut self, permit: &CancellationToken) -> Verdict {
        let host = &self.station.host;
        // The owner's probe speaks of the device itself, where there is no host ROCm to suspect.
        let is_owners_word = host.options.probe.is_some() && host.environment.rocm.is_none();
        self.host_failure = None;
        match self.probe(None, permit) {
            Probed::Passed(_) => {
                self.proofs.add_host();
                Verdict::Works
            }
            Probed::NoRuntime(why) => Verdict::Unproven(why),
            Probed::Failed(why) if is_owners_word || permit.is_cancelled() => Verdict::Sick(why),
            Probed::Failed(why) | Probed::Crashed(why) if self.proofs.has_passed_on_host() => {
                Verdict::Sick(why)
            }
            Probed::Failed(why) | Probed::Crashed(why) => {
                self.host_failure = Some(why.clone());
                Verdict::Unproven(format!("it has never passed with the host's runtime: {why}"))
            }
        }
    }

    fn probe(&self, build: Option<&Held>, stop: &CancellationToken) -> Probed {
        let mut repeats = 0;
        loop {
            let began = Instant::now();
            let probed = probe::run(&self.station, build.map(|held| &*held.path), stop);
            let is_spoilt = matches!(probed, Probed::Failed(_) | Probed::Crashed(_))
                && self.station.sighting(began).neighbour_reset.is_some();
            if !is_spoilt || repeats == SPOILT_PROBES || stop.is_cancelled() {
                return probed;
            }
            repeats += 1;
            self.cool_down();
        }
    }

    fn conclude(&mut self, verdict: Verdict) {
        let id = &self.station.device.info.id;
        match &verdict {
            _ if verdict == self.verdict => {}
            Verdict::Works => info!("{id} has passed its probe"),
            Verdict::Unproven(why) => info!("{id} waits for a build to probe with: {why}"),
            Verdict::Sick(why) => warn!("{id} is out of order: {why}"),
        }
        // Whatever the kernel has said so far, the probe has had the last word.
        self.station.sighting(self.settled);
        (self.verdict, self.settled, self.probed) = (verdict, Instant::now(), Instant::now());
    }

    /// The kill itself may be what brings on the driver's messages and its reset.
    fn cool_down(&self) {
        let (began, ends) = (Instant::now(), self.station.host.book_cool_down());
        while Instant::now() < ends && !self.shutdown.is_cancelled() {
            thread::sleep(TICK);
            self.station.sighting(began);
        }
    }

    fn run_owners(&self, what: &str, command: &str, why: &str) {
        let Station { host, device, launcher, .. } = &*self.station;
        if self.shutdown.is_cancelled() {
            return;
        }
        warn!("running the {what} command for {}: {why}", device.info.id);
        let spec = Spec::shell(command, host.environment.of(device, None));
        // Not stopped at shutdown: half a reset is worse than none, and a reboot causes a shutdown.
        let captured = launcher.capture(&spec, COMMAND_TIME, &CancellationToken::new());
        if !captured.succeeded() {
            warn!("the {what} command {}", captured.failure(COMMAND_TIME));
        }
    }
}
