//! One device on its host: how to run programs on it, and what the kernel says about it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use gfxfarm_jobs::device::{DeviceInfo, Versions};

use super::shared::Host;
use crate::devices::{Device, rocm};
use crate::platform::{SandboxMounts, Variables};
use crate::process::Launcher;
use crate::sandbox::check_sandbox;
use crate::watch::{KernelReport, read_versions};

pub struct DeviceContext {
    host: Arc<Host>,
    hardware: Device,
    launcher: Launcher,
    work: PathBuf,
}

impl DeviceContext {
    /// `owner` marks the device's processes, so that a restarted agent can find them.
    pub fn new(host: &Arc<Host>, hardware: Device, owner: &str, work: PathBuf) -> DeviceContext {
        let launcher = Launcher::new(host.helper(), owner, &hardware.info.id);
        DeviceContext { host: Arc::clone(host), hardware, launcher, work }
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    pub fn hardware(&self) -> &Device {
        &self.hardware
    }

    pub fn info(&self) -> &DeviceInfo {
        &self.hardware.info
    }

    pub fn id(&self) -> &str {
        &self.hardware.info.id
    }

    pub fn is_gpu(&self) -> bool {
        self.hardware.is_gpu()
    }

    pub fn launcher(&self) -> &Launcher {
        &self.launcher
    }

    /// The directory that holds all that the device's programs write.
    pub fn work(&self) -> &Path {
        &self.work
    }

    /// The environment of a program on this device, which finds `build` before the host's ROCm.
    pub fn variables(&self, build: Option<&Path>) -> Variables {
        self.host.environment().of(&self.hardware, build)
    }

    /// The HIP library that a program would load: the build's, or else the host's.
    pub fn expected_runtime(&self, build: Option<&Path>) -> Option<PathBuf> {
        let trees = build.into_iter().chain(self.host.environment().rocm());
        trees.filter(|_| self.hardware.amd.is_some()).find_map(rocm::hip_library)
    }

    pub fn versions(&self, runtime: Option<&Path>) -> Versions {
        read_versions(&self.hardware, &self.host.options().sysfs(), runtime)
    }

    /// A sandbox that can write under `directory`, or `None` if the agent confines nothing.
    pub fn sandbox(&self, directory: PathBuf, build: Option<&Path>) -> Option<SandboxMounts> {
        let policy = self.host.sandbox()?;
        Some(policy.mounts(
            &self.hardware,
            self.host.options(),
            self.launcher.helper(),
            directory,
            build,
        ))
    }

    /// Says why programs cannot be confined here, if they are meant to be.
    pub fn check_sandbox(&self) -> Result<(), String> {
        let mounts = self.sandbox(self.work.with_added_extension("trial"), None);
        let (Some(policy), Some(mounts)) = (self.host.sandbox(), mounts) else { return Ok(()) };
        let proc = self.host.options().sysfs().with_file_name("proc");
        check_sandbox(policy, mounts, &self.launcher, self.variables(None), &proc)
    }

    /// What the kernel has said about this device since then.
    pub fn kernel_report(&self, since: Instant) -> KernelReport {
        if !self.is_gpu() {
            return KernelReport::default();
        }
        self.host.kernel().since(since, self.id(), &|| self.host.signatures())
    }

    /// Reads what the kernel has said so far. An event is dated when it is read, so this keeps
    /// old events from being charged to later work.
    pub fn catch_up_with_kernel(&self) {
        self.kernel_report(Instant::now());
    }
}
