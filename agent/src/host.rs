//! What a host's devices share, and one device's place on it.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Instant;

use gfxfarm_jobs::fault::Signatures;

use crate::confinement::Confinement;
use crate::devices::{Device, Discovery};
use crate::environment::Environment;
use crate::privacy::Privacy;
use crate::process::Launcher;
use crate::watch::{KernelWatch, Sighting};
use crate::{DeviceOptions, Error, Options, platform};

pub struct Host {
    pub options: DeviceOptions,
    pub environment: Environment,
    pub kernel: KernelWatch,
    pub confinement: Option<Confinement>,
    pub privacy: Arc<Privacy>,
    /// When the last cool-down of any device ends.
    cooled: Mutex<Instant>,
    helper: PathBuf,
    /// The built-in table is compiled only when something goes wrong.
    signatures: OnceLock<Signatures>,
}

/// This program, which is also the keeper, the probe and the built-in suites.
pub fn helper() -> Result<PathBuf, Error> {
    std::env::current_exe().map_err(Error::NoHelper)
}

impl Host {
    pub fn new(name: &str, agent: &Options, discovery: &Discovery) -> Result<Arc<Host>, Error> {
        let (options, is_private) = (&agent.devices, agent.choices.volunteer);
        let environment = Environment::new(name, &agent.pass_env, options)?;
        let state = std::path::absolute(&agent.state).map_err(Error::file(&agent.state))?;
        let site = options.signatures.as_ref().map(Signatures::with_file).transpose()?;
        Ok(Arc::new(Host {
            options: options.clone(),
            confinement: Confinement::of(agent, environment.rocm.as_deref())?,
            environment,
            kernel: KernelWatch::open(options, discovery, is_private)?,
            privacy: Arc::new(if is_private {
                Privacy::of_this_machine(&state)
            } else {
                Privacy::default()
            }),
            cooled: Mutex::new(Instant::now()),
            helper: helper()?,
            signatures: site.map(OnceLock::from).unwrap_or_default(),
        }))
    }

    /// Books a device's rest after a fault, and says when it ends.
    pub fn book_cool_down(&self) -> Instant {
        let mut cooled = self.cooled.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        *cooled = if platform::COOL_DOWNS_QUEUE { now.max(*cooled) } else { now };
        *cooled += self.options.cool_down();
        *cooled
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
    /// Holds all that the device's programs write.
    pub work: PathBuf,
}

impl Station {
    pub fn new(host: &Arc<Host>, device: Device, owner: &str, work: PathBuf) -> Station {
        let launcher = Launcher::new(&host.helper, owner, &device.info.id);
        Station { host: Arc::clone(host), device, launcher, work }
    }

    /// What the kernel has said since then that bears on this device.
    pub fn sighting(&self, since: Instant) -> Sighting {
        if !self.device.is_gpu() {
            return Sighting::default();
        }
        self.host.kernel.since(since, &self.device.info.id, &|| self.host.signatures())
    }
}
