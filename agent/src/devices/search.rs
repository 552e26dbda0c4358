//! Finds the host's devices, without loading a GPU runtime into the agent.

use std::collections::BTreeMap;
use std::{env, fs};

use gfxfarm_jobs::device::{Backend, DeviceInfo};
use tokio_util::sync::CancellationToken;

use super::device::Device;
use super::discovery::{Discovery, narrow};
use super::environment;
use super::kfd;
use super::options::DeviceOptions;
use super::rocm;
use super::visible;
use crate::error::Error;
use crate::platform::{self, inherited_variables};
use crate::process::Launcher;

/// The GPUs that an agent with these options would offer.
pub fn gpus(options: &DeviceOptions) -> Result<Vec<DeviceInfo>, Error> {
    Ok(discover(options)?.devices.into_iter().map(|device| device.info).collect())
}

pub fn discover(options: &DeviceOptions) -> Result<Discovery, Error> {
    if let Some(sysfs) = &options.sysfs {
        fs::read_dir(sysfs).map_err(Error::bad_path("--sysfs", sysfs))?;
    }
    let mut discovery = kfd::discover(options, &|name| env::var(name).ok());
    for backend in platform::runtimes_to_ask(&options.dev()) {
        ask_runtime(backend, options, &mut discovery)?;
    }
    narrow(discovery, options)
}

/// Asks a runtime for its GPUs, in a child process with a deadline, since a sick driver can hang.
fn ask_runtime(
    backend: Backend,
    options: &DeviceOptions,
    discovery: &mut Discovery,
) -> Result<(), Error> {
    let mut env: BTreeMap<_, _> = environment::basic_variables().collect();
    let (name, vendor, variable) = if backend == Backend::Cuda {
        env.extend(inherited_variables(["CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"]));
        ("cuda", "NVIDIA", "CUDA_VISIBLE_DEVICES")
    } else {
        let rocm = rocm::of_host(options)?;
        env.extend(rocm.map(|rocm| ("ROCM_PATH".into(), rocm.to_string_lossy().into_owned())));
        ("hip", "AMD", "HIP_VISIBLE_DEVICES")
    };
    let helper = env::current_exe().map_err(Error::NoHelper)?;
    let launcher = Launcher::new(&helper, "discovery", name);
    let limit = options.probe_timeout();
    let spec = launcher.internal(&["discover", name], env);
    let captured = launcher.capture(&spec, limit, &CancellationToken::new());
    let found: Option<Vec<(DeviceInfo, String)>> =
        captured.output().lines().find_map(|line| serde_json::from_str(line).ok());
    let Some(found) = found else {
        discovery.left_out.push(format!("{vendor} GPUs: the search {}", captured.failure(limit)));
        return Ok(());
    };
    // HIP was asked with no GPU hidden, since a pin is a position among all of them.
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
