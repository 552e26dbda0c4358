//! Finds the host's devices, without loading a GPU runtime into the agent.

mod kfd;
mod visible;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use gfxfarm_jobs::device::{Backend, CPU_ARCH, DeviceInfo};
use tokio_util::sync::CancellationToken;

pub use self::kfd::KFD_NODES;
pub use self::visible::PIN_VARIABLES;
use crate::process::Launcher;
use crate::{DeviceOptions, Error, environment, host};

const DISCOVERY_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Device {
    pub info: DeviceInfo,
    /// The variables that leave a child this device and no other.
    pub pin: Vec<(&'static str, String)>,
    pub amd: Option<Amd>,
}

#[derive(Clone, Debug)]
pub struct Amd {
    pub gpu_id: u32,
    pub render_node: PathBuf,
    /// The PCI device's directory in sysfs.
    pub directory: PathBuf,
}

impl Device {
    pub fn cpu() -> Device {
        let memory_bytes = sysinfo::System::new().map_or(0, |mut system| {
            system.refresh_memory();
            system.total_memory()
        });
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let info = DeviceInfo {
            id: CPU_ARCH.to_owned(),
            arch: CPU_ARCH.to_owned(),
            compute_units: cores as u32,
            memory_bytes,
        };
        // Any GPU of this host is another agent's.
        let pin =
            ["ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"].map(|name| (name, String::new()));
        Device { info, pin: pin.into(), amd: None }
    }

    pub fn is_gpu(&self) -> bool {
        self.info.backend() != Backend::Cpu
    }

    /// Whether the driver has powered the GPU down. Asking does not wake it.
    pub fn is_asleep(&self) -> bool {
        let status =
            |amd: &Amd| fs::read_to_string(amd.directory.join("power/runtime_status")).ok();
        self.amd.as_ref().and_then(status).is_some_and(|status| status.starts_with("suspend"))
    }
}

#[derive(Debug, Default)]
pub struct Discovery {
    pub devices: Vec<Device>,
    /// Each GPU that is not offered, and why.
    pub left_out: Vec<String>,
}

/// The GPUs that an agent with these options would offer.
pub fn gpus(options: &DeviceOptions) -> Result<Vec<DeviceInfo>, Error> {
    Ok(discover(options)?.devices.into_iter().map(|device| device.info).collect())
}

pub fn discover(options: &DeviceOptions) -> Result<Discovery, Error> {
    if let Some(sysfs) = &options.sysfs {
        fs::read_dir(sysfs).map_err(Error::bad_path("--sysfs", sysfs))?;
    }
    let mut discovery = kfd::discover(options, &|name| env::var(name).ok());
    if options.dev().join("nvidiactl").exists() {
        match discover_nvidia(&Launcher::new(&host::helper()?, "discovery", "cuda")) {
            Ok(devices) => discovery.devices.extend(devices),
            Err(why) => discovery.left_out.push(format!("NVIDIA GPUs: the search {why}")),
        }
    }
    Ok(discovery)
}

fn discover_nvidia(launcher: &Launcher) -> Result<Vec<Device>, String> {
    let mut env: BTreeMap<_, _> = environment::basics().collect();
    env.extend(environment::inherited(["CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"]));
    let spec = launcher.internal(&["discover"], env);
    let captured = launcher.capture(&spec, DISCOVERY_TIME, &CancellationToken::new());
    let found: Option<Vec<(DeviceInfo, String)>> =
        captured.output.lines().find_map(|line| serde_json::from_str(line).ok());
    let device = |(info, pin)| Device { info, pin: vec![("CUDA_VISIBLE_DEVICES", pin)], amd: None };
    Ok(found.ok_or_else(|| captured.failure(DISCOVERY_TIME))?.into_iter().map(device).collect())
}
