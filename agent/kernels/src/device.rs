//! The processor or the GPU, behind the few things that a case asks of either.

use std::io::Write;
use std::time::Duration;

use gfxfarm_jobs::device::{Backend, CPU_ARCH};

use crate::cpu;
use crate::data::{Computed, Element, Operands};
use crate::error::Cause;
use crate::geometry::Geometry;

pub enum Device {
    Cpu,
}

impl Device {
    pub fn open(backend: Backend, arch: &str) -> Result<Self, Cause> {
        match backend {
            Backend::Cpu if arch == CPU_ARCH => Ok(Device::Cpu),
            _ => Err(Cause::WrongArch { expected: arch.to_owned(), found: CPU_ARCH.to_owned() }),
        }
    }

    pub fn runtime(&self) -> String {
        format!("gfxfarm {} on the CPU", env!("CARGO_PKG_VERSION"))
    }

    pub fn convolve<E: Element>(
        &self,
        geometry: &Geometry,
        operands: &Operands,
        corrupt: Option<usize>,
        _out: &mut dyn Write,
    ) -> Result<Computed<E>, Cause> {
        Ok(cpu::convolve(geometry, operands, corrupt))
    }

    pub fn stall(&self, duration: Duration, _out: &mut dyn Write) -> Result<(), Cause> {
        cpu::stall(duration);
        Ok(())
    }
}
