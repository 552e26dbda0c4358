//! Finds an agent's devices and checks its options, for both `agent` and `join`.

use std::sync::Arc;

use gfxfarm_jobs::wire::AgentVersion;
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

/// Refuses the options that an agent would. The inner error says why it could not confine tests.
pub fn try_confinement(options: &Options) -> Result<Result<(), String>, Error> {
    let (host, mut devices) = find_devices("rehearsal", options)?;
    let work = options.state.join("work/rehearsal");
    Ok(DeviceContext::new(&host, devices.remove(0), "rehearsal", work).check_sandbox())
}

/// Shows that this program could serve with these options, and gives its version.
pub fn rehearse(options: Options) -> Result<AgentVersion, Error> {
    find_devices("rehearsal", &options.enrolled()?).map(|_| AgentVersion::own())
}
