//! A GPU reached through HIP or CUDA, both loaded at run time so that building needs no SDK.

#![allow(unsafe_code, reason = "this module is the boundary with the vendors' C libraries")]

pub mod compiler;
pub mod convolve;
pub mod driver;
pub mod library;
mod vendor;

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Write;
use std::time::{Duration, Instant};
use std::{ptr, thread};

use gfxfarm_jobs::conv::DataType;

use self::compiler::{Compiler, Variant};
use self::driver::{Driver, Event, Kernel};
use self::library::Installation;
use crate::error::Cause;

/// The size of a block in `conv.hip`.
const THREADS: u32 = 256;
/// A kernel that takes longer than this is announced, and again each time the wait doubles.
const LONG_WAIT: Duration = Duration::from_secs(1);
/// Long enough for the host's clock to time.
const CALIBRATION: Duration = Duration::from_millis(100);

pub struct Gpu {
    pub driver: Driver,
    compiler: Compiler,
    target: String,
    compiled: RefCell<HashMap<Variant, Kernels>>,
}

#[derive(Clone, Copy)]
pub struct Kernels {
    multiply: Kernel,
    join: Kernel,
    stall: Kernel,
}

impl Gpu {
    /// Opens the only visible device, which must be an `arch`.
    pub fn open(installation: &Installation, arch: &str) -> Result<Self, Cause> {
        // Both load before either is used, so half an installation is never taken for a sick GPU.
        let (driver, compiler) = (Driver::load(installation)?, Compiler::load(installation)?);
        match driver.start()? {
            1 => driver.select_first_device()?,
            count => return Err(Cause::NotPinned(count)),
        }
        let target = driver.target(0)?;
        if target.split(':').next() != Some(arch) {
            return Err(Cause::WrongArch { expected: arch.to_owned(), found: target });
        }
        Ok(Gpu { driver, compiler, target, compiled: RefCell::default() })
    }

    /// Compiles a variant on its first use.
    pub fn kernels(&self, variant: Variant) -> Result<Kernels, Cause> {
        if let Some(&kernels) = self.compiled.borrow().get(&variant) {
            return Ok(kernels);
        }
        let code = self.compiler.compile(&self.target, variant)?;
        // SAFETY: the code is as the compiler gave it.
        let [multiply, join, stall] =
            unsafe { self.driver.kernels(code, [c"multiply", c"join", c"stall"]) }?;
        let kernels = Kernels { multiply, join, stall };
        self.compiled.borrow_mut().insert(variant, kernels);
        Ok(kernels)
    }

    /// Runs a kernel that spins for nearly `duration`, and never longer.
    ///
    /// The rate of the GPU's clock is measured and not taken on trust. The host sees each trial
    /// take at least as long as it really did, so any error shortens the stall.
    pub fn stall(&self, duration: Duration, out: &mut dyn Write) -> Result<(), Cause> {
        let any = self.compiled.borrow().keys().next().copied();
        let smallest = Variant { data_type: DataType::Fp32, columns: Variant::COLUMNS[0] };
        let kernel = self.kernels(any.unwrap_or(smallest))?.stall;
        let mut spin = |ticks: u64| {
            let start = Instant::now();
            // SAFETY: `stall` takes a `u64`.
            unsafe { self.driver.launch(kernel, [1; 3], 1, &[ptr::from_ref(&ticks).cast()]) }?;
            self.wait(&self.driver.mark()?, out).map(|()| start.elapsed())
        };
        let mut ticks_per_second = 0.0_f64;
        for power in 0..40 {
            let ticks = f64::powi(2.0, power);
            ticks_per_second = ticks_per_second.max(ticks / spin(ticks as u64)?.as_secs_f64());
            // The best of many trials is not spoilt by a busy host.
            if power >= 16 && ticks / ticks_per_second >= CALIBRATION.as_secs_f64() {
                return spin((ticks_per_second * duration.as_secs_f64()) as u64).map(drop);
            }
        }
        Err(Cause::NoClock)
    }

    /// Polls, so that the output can tell a stuck GPU from a stuck host.
    fn wait(&self, event: &Event, out: &mut dyn Write) -> Result<(), Cause> {
        let (start, mut next_notice) = (Instant::now(), LONG_WAIT);
        while !event.has_happened()? {
            let waited = start.elapsed();
            if waited >= next_notice {
                writeln!(out, "gfxfarm: waiting for a GPU kernel for {} s", waited.as_secs())?;
                out.flush()?;
                next_notice = waited * 2;
            }
            thread::sleep((waited / 16).min(Duration::from_millis(10)));
        }
        if next_notice > LONG_WAIT {
            writeln!(out, "gfxfarm: the GPU kernel finished")?;
            out.flush()?;
        }
        Ok(())
    }
}
