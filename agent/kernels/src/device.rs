//! The processor or the GPU, behind the few things that a case asks of either.

use std::io::Write;
use std::time::Duration;

use gfxfarm_jobs::conv::Problem;
use gfxfarm_jobs::device::{Backend, CPU_ARCH};

use crate::cpu;
use crate::data::{Computed, Element, Operands};
use crate::error::Cause;
use crate::geometry::Geometry;
use crate::gpu::Gpu;
use crate::gpu::convolve::Tiling;
use crate::gpu::library::{Installation, Vendor};

pub enum Device {
    Cpu,
    Gpu(Box<Gpu>),
}

impl Device {
    pub fn open(backend: Backend, arch: &str) -> Result<Self, Cause> {
        let vendor = match backend {
            Backend::Hip => Vendor::Amd,
            Backend::Cuda => Vendor::Nvidia,
            Backend::Cpu if arch == CPU_ARCH => return Ok(Device::Cpu),
            Backend::Cpu => {
                return Err(Cause::WrongArch { expected: arch.into(), found: CPU_ARCH.into() });
            }
        };
        Ok(Device::Gpu(Box::new(Gpu::open(&Installation::from_environment(vendor), arch)?)))
    }

    /// For a GPU, the path of the library that drives it.
    pub fn runtime(&self) -> String {
        match self {
            Device::Cpu => format!("gfxfarm {} on the CPU", env!("CARGO_PKG_VERSION")),
            Device::Gpu(gpu) => gpu.driver.library.path.display().to_string(),
        }
    }

    /// Compiles ahead, so that no case is charged for the compiler's time or its crash.
    pub fn prepare<'a>(&self, problems: impl Iterator<Item = &'a Problem>) -> Result<(), Cause> {
        if let Device::Gpu(gpu) = self {
            for geometry in problems.filter_map(|problem| Geometry::new(problem).ok()) {
                gpu.kernels(Tiling::new(&geometry).variant)?;
            }
        }
        Ok(())
    }

    /// `corrupt` is the offset of an element to get wrong on purpose.
    pub fn convolve<E: Element>(
        &self,
        geometry: &Geometry,
        operands: &Operands,
        corrupt: Option<usize>,
        out: &mut dyn Write,
    ) -> Result<Computed<E>, Cause> {
        match self {
            Device::Cpu => Ok(cpu::convolve(geometry, operands, corrupt)),
            Device::Gpu(gpu) => gpu.convolve(geometry, operands, corrupt, out),
        }
    }

    pub fn stall(&self, duration: Duration, out: &mut dyn Write) -> Result<(), Cause> {
        match self {
            Device::Cpu => cpu::stall(duration),
            Device::Gpu(gpu) => gpu.stall(duration, out)?,
        }
        Ok(())
    }
}
