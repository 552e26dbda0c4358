//! The devices that were found, and the flags that leave some of them out.

use gfxfarm_jobs::device::DeviceInfo;

use super::device::Device;
use super::options::DeviceOptions;
use crate::error::Error;

/// The topology has no flag for these, so they are known by the start of their names.
const INTEGRATED: [&str; 9] =
    ["gfx902", "gfx909", "gfx90c", "gfx1033", "gfx1035", "gfx1036", "gfx1037", "gfx1103", "gfx115"];

#[derive(Debug, Default)]
pub struct Discovery {
    pub devices: Vec<Device>,
    /// Each GPU that is not offered, and why.
    pub left_out: Vec<String>,
}

/// Leaves out what the owner does not offer.
pub fn narrow(mut discovery: Discovery, options: &DeviceOptions) -> Result<Discovery, Error> {
    let is_named = |name: &String, info: &DeviceInfo| [&info.id, &info.arch].contains(&name);
    let names_none = |name: &&String| !discovery.devices.iter().any(|it| is_named(name, &it.info));
    if let Some(name) = options.only.iter().find(names_none) {
        let why = format!("there is no {name} to offer; `doctor` lists the GPUs");
        return Err(Error::BadOption { flag: "--device", why });
    }
    let mut offered = Vec::new();
    for device in discovery.devices {
        let info = &device.info;
        let why = if options.no_integrated && INTEGRATED.iter().any(|it| info.arch.starts_with(it))
        {
            "integrated"
        } else if !options.only.is_empty() && !options.only.iter().any(|it| is_named(it, info)) {
            "not named by --device"
        } else {
            offered.push(device);
            continue;
        };
        discovery.left_out.push(format!("{} ({}): {why}", info.id, info.arch));
    }
    discovery.devices = offered;
    Ok(discovery)
}
