//! Built-in, verified convolutions for HIP, CUDA and the CPU.
//!
//! Call these functions only in a child process: a GPU runtime or its compiler may crash or hang.

mod case;
mod check;
mod cpu;
mod data;
mod device;
mod error;
mod geometry;
mod gpu;
mod memory;
mod plan;
mod recompute;
#[cfg(test)]
mod tests;

use std::io::{self, Write};

use gfxfarm_jobs::conv::{Axis, DataType, Direction, Layout, Layouts, Problem};
use gfxfarm_jobs::device::{Backend, DeviceInfo};
use gfxfarm_jobs::result::Outcome;
use gfxfarm_jobs::suite::conv::request::Request;
use gfxfarm_jobs::suite::{CaseEvent, native};

use crate::device::Device;
use crate::error::Cause;
pub use crate::error::Error;
use crate::gpu::driver::Driver;
use crate::gpu::library::{Installation, Vendor};
pub use crate::recompute::{Disagreement, recompute};

/// Runs the cases on the one device that the environment leaves visible, and reports each to `out`.
///
/// An error from the GPU's runtime ends the run with its case still in flight.
pub fn run(request: &Request, out: &mut dyn Write) -> Result<(), Error> {
    let device = Device::open(request.backend, &request.arch)?;
    device.prepare(request.cases.iter().map(|case| &case.problem))?;
    for case in &request.cases {
        native::emit(out, &CaseEvent::Began(case.index)).map_err(Cause::Output)?;
        let (outcome, details) = case::run(&device, &case.problem, case.drill, out)?;
        native::emit(out, &CaseEvent::ended(outcome, details)).map_err(Cause::Output)?;
    }
    Ok(())
}

/// Tells whether the device works, by one short verified convolution. Returns the runtime used.
pub fn probe(backend: Backend, arch: &str) -> Result<String, Error> {
    let device = Device::open(backend, arch)?;
    match case::run(&device, &PROBE, None, &mut io::stderr())? {
        (Outcome::Passed, _) => Ok(device.runtime()),
        (_, details) => Err(Cause::Probe(details.reason.unwrap_or_default()).into()),
    }
}

/// The GPUs that a runtime shows this process, each with the value that pins a process to it.
pub fn discover(backend: Backend) -> Result<Vec<(DeviceInfo, String)>, Error> {
    let vendor = if backend == Backend::Cuda { Vendor::Nvidia } else { Vendor::Amd };
    Ok(Driver::load(&Installation::from_environment(vendor))?.devices()?)
}

/// Enough blocks to reach every CU of a large GPU, with the tile that compiles fastest.
const PROBE: Problem = {
    let axis = Axis { input: 128, filter: 3, pad: 1, stride: 1, dilation: 1 };
    let layout = Layout::ChannelsFirst;
    Problem {
        direction: Direction::Forward,
        data_type: DataType::Fp32,
        layouts: Layouts { input: layout, weights: layout, output: layout },
        batch: 4,
        in_channels: 4,
        out_channels: 8,
        groups: 1,
        depth: None,
        height: axis,
        width: axis,
    }
};
