//! What a host's devices share, and one device's place on it.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use gfxfarm_jobs::fault::Signatures;

use crate::devices::{Device, Discovery};
use crate::environment::Environment;
use crate::process::Launcher;
use crate::watch::{KernelWatch, Sighting};
use crate::{DeviceOptions, Error};

pub struct Host {
    pub options: DeviceOptions,
    pub environment: Environment,
    pub kernel: KernelWatch,
    helper: PathBuf,
    /// The built-in table is compiled only when something goes wrong.
    signatures: OnceLock<Signatures>,
}

/// This program, which is also the keeper, the probe and the built-in suites.
pub fn helper() -> Result<PathBuf, Error> {
    std::env::current_exe().map_err(Error::NoHelper)
}

impl Host {
    pub fn new(
        name: &str,
        pass_env: &[String],
        options: &DeviceOptions,
        discovery: &Discovery,
    ) -> Result<Arc<Host>, Error> {
        let site = options.signatures.as_ref().map(Signatures::with_file).transpose()?;
        Ok(Arc::new(Host {
            options: options.clone(),
            environment: Environment::new(name, pass_env, options)?,
            kernel: KernelWatch::open(options, discovery)?,
            helper: helper()?,
            signatures: site.map(OnceLock::from).unwrap_or_default(),
        }))
    }

    pub fn signatures(&self) -> &Signatures {
        self.signatures.get_or_init(Signatures::builtin)
    }
}

/// One device, with the means to run things on it and to see what becomes of it.
pub struct Station {
    pub host: Arc<Host>,
    pub device: Device,
    pub launcher: Launcher,
}

impl Station {
    pub fn new(host: &Arc<Host>, device: Device, owner: &str) -> Station {
        let launcher = Launcher::new(&host.helper, owner, &device.info.id);
        Station { host: Arc::clone(host), device, launcher }
    }

    /// What the kernel has said since then that bears on this device.
    pub fn sighting(&self, since: Instant) -> Sighting {
        if !self.device.is_gpu() {
            return Sighting::default();
        }
        self.host.kernel.since(since, &self.device.info.id, &|| self.host.signatures())
    }
}
