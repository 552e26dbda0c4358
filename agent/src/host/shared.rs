//! What all of a host's devices share.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Instant;

use gfxfarm_jobs::fault::Signatures;

use crate::devices::{DeviceOptions, Discovery, Environment};
use crate::error::Error;
use crate::platform;
use crate::sandbox::{SandboxOptions, SandboxPolicy};
use crate::watch::KernelWatch;

/// What an agent's flags say about its host.
pub struct HostOptions<'a> {
    pub agent_name: &'a str,
    pub devices: &'a DeviceOptions,
    pub pass_env: &'a [String],
    /// `None` if programs run unconfined.
    pub sandbox: Option<SandboxOptions<'a>>,
    /// Keeps the names of the owner's programs out of the kernel's lines.
    pub is_private: bool,
}

pub struct Host {
    options: DeviceOptions,
    environment: Environment,
    kernel: KernelWatch,
    sandbox: Option<SandboxPolicy>,
    /// When the last cool-down of any device ends.
    cool_down_end: Mutex<Instant>,
    helper: PathBuf,
    /// The built-in table is compiled only when something goes wrong.
    signatures: OnceLock<Signatures>,
}

impl Host {
    pub fn new(host: &HostOptions<'_>, discovery: &Discovery) -> Result<Arc<Host>, Error> {
        let options = host.devices;
        let environment = Environment::new(host.agent_name, host.pass_env, options)?;
        let site = options.signatures.as_ref().map(Signatures::with_file).transpose()?;
        let sandbox = host.sandbox.as_ref().map(|it| SandboxPolicy::new(it, environment.rocm()));
        Ok(Arc::new(Host {
            options: options.clone(),
            sandbox: sandbox.transpose()?,
            environment,
            kernel: KernelWatch::open(options, discovery, host.is_private)?,
            cool_down_end: Mutex::new(Instant::now()),
            helper: env::current_exe().map_err(Error::NoHelper)?,
            signatures: site.map(OnceLock::from).unwrap_or_default(),
        }))
    }

    pub fn options(&self) -> &DeviceOptions {
        &self.options
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    pub fn kernel(&self) -> &KernelWatch {
        &self.kernel
    }

    pub fn signatures(&self) -> &Signatures {
        self.signatures.get_or_init(Signatures::builtin)
    }

    pub(super) fn sandbox(&self) -> Option<&SandboxPolicy> {
        self.sandbox.as_ref()
    }

    pub(super) fn helper(&self) -> &Path {
        &self.helper
    }

    /// Schedules a device's rest after a fault, and says when it ends.
    pub fn schedule_cool_down(&self) -> Instant {
        let mut end = self.cool_down_end.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        let start = if platform::COOL_DOWNS_QUEUE { now.max(*end) } else { now };
        *end = start + self.options.cool_down();
        *end
    }
}
