//! Finds an agent's devices and checks its options, for both `agent` and `join`.

use std::sync::Arc;

use tracing::info;

use super::options::Options;
use crate::devices::{Device, Discovery, discover};
use crate::error::Error;
use crate::host::{DeviceContext, Host};

/// Finds at least one device, and checks the options against what was found.
pub fn find_devices(name: &str, options: &Options) -> Result<(Arc<Host>, Vec<Device>), Error> {
    let discovery = match options.cpu {
        true => Discovery { devices: vec![Device::cpu()], left_out: Vec::new() },
        false => discover(&options.devices)?,
    };
    let host = Host::new(&options.for_host(name), &discovery)?;
    discovery.left_out.iter().for_each(|why| info!("leaving out {why}"));
    if discovery.devices.is_empty() {
        return Err(Error::NoGpu);
    }
    options.choices.check(&options.devices, &discovery.devices)?;
    Ok((host, discovery.devices))
}

/// Refuses the options that an agent would, and says whether it could confine tests.
pub fn check_options(options: &Options) -> Result<String, Error> {
    let (host, mut devices) = find_devices("rehearsal", options)?;
    let device =
        DeviceContext::new(&host, devices.remove(0), "rehearsal", options.state.join("join"));
    Ok(match (options.choices.confines(), device.check_sandbox()) {
        (false, _) => "Tests will run unconfined, with all of your rights.\n".to_owned(),
        (true, Ok(())) => {
            "Tests will be confined: no home directory, credential or network.\n".to_owned()
        }
        (true, Err(why)) => format!("The agent takes no work until it can confine tests: {why}.\n"),
    })
}
