//! Finds the host's devices, without loading a GPU runtime into the agent.

mod kfd;
mod visible;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs};

use gfxfarm_jobs::device::{Backend, CPU_ARCH, DeviceInfo};
use tokio_util::sync::CancellationToken;

pub use self::kfd::KFD_NODES;
pub use self::visible::PIN_VARIABLES;
use crate::environment::Environment;
use crate::process::Launcher;
use crate::{DeviceOptions, Error, environment, host, platform};

/// The topology has no flag for these, so they are known by the start of their names.
const INTEGRATED: [&str; 9] =
    ["gfx902", "gfx909", "gfx90c", "gfx1033", "gfx1035", "gfx1036", "gfx1037", "gfx1103", "gfx115"];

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
    for backend in platform::runtimes_to_ask(options) {
        ask_runtime(backend, options, &mut discovery)?;
    }
    narrow(discovery, options)
}

/// Leaves out what the owner does not offer.
fn narrow(mut discovery: Discovery, options: &DeviceOptions) -> Result<Discovery, Error> {
    let is_named = |name: &String, info: &DeviceInfo| [&info.id, &info.arch].contains(&name);
    let names_none = |name: &&String| !discovery.devices.iter().any(|it| is_named(name, &it.info));
    if let Some(name) = options.only.iter().find(names_none) {
        let why = format!("there is no {name} to offer; `doctor` lists the GPUs");
        return Err(Error::BadOption { flag: "--device", why });
    }
    discovery.devices.retain(|Device { info, .. }| {
        let why = if options.no_integrated && INTEGRATED.iter().any(|it| info.arch.starts_with(it))
        {
            "integrated"
        } else if !options.only.is_empty() && !options.only.iter().any(|it| is_named(it, info)) {
            "not named by --device"
        } else {
            return true;
        };
        discovery.left_out.push(format!("{} ({}): {why}", info.id, info.arch));
        false
    });
    Ok(discovery)
}

/// In a child process with a deadline, since a sick driver makes this hang.
fn ask_runtime(
    backend: Backend,
    options: &DeviceOptions,
    discovery: &mut Discovery,
) -> Result<(), Error> {
    let mut env: BTreeMap<_, _> = environment::basics().collect();
    let (name, vendor, variable) = if backend == Backend::Cuda {
        env.extend(environment::inherited(["CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"]));
        ("cuda", "NVIDIA", "CUDA_VISIBLE_DEVICES")
    } else {
        let rocm = Environment::new("discovery", &[], options)?.rocm;
        env.extend(rocm.map(|rocm| ("ROCM_PATH".into(), rocm.to_string_lossy().into_owned())));
        ("hip", "AMD", "HIP_VISIBLE_DEVICES")
    };
    let (launcher, limit) =
        (Launcher::new(&host::helper()?, "discovery", name), options.probe_timeout());
    let spec = launcher.internal(&["discover", name], env);
    let captured = launcher.capture(&spec, limit, &CancellationToken::new());
    let found: Option<Vec<(DeviceInfo, String)>> =
        captured.output.lines().find_map(|line| serde_json::from_str(line).ok());
    let Some(found) = found else {
        discovery.left_out.push(format!("{vendor} GPUs: the search {}", captured.failure(limit)));
        return Ok(());
    };
    // HIP is shown every GPU, since a pin is a position among all of them.
    let visible = visible::positions(&vec![None; found.len()], &|name| env::var(name).ok());
    for (position, (info, pin)) in found.into_iter().enumerate() {
        if backend == Backend::Cuda || visible.contains(&position) {
            discovery.devices.push(Device { info, pin: vec![(variable, pin)], amd: None });
        } else {
            discovery.left_out.push(format!("{} ({}): hidden by {variable}", info.id, info.arch));
        }
    }
    Ok(())
}
