//! The few things that HIP and CUDA do differently: naming a device, and getting ready to use it.

use std::ffi::{CStr, c_int};
use std::ptr;

use gfxfarm_jobs::device::DeviceInfo;

use super::driver::{Driver, Handle, NO_DEVICE, Status};
use super::library::Vendor;
use crate::error::Cause;

const CUDA_MULTIPROCESSORS: c_int = 16;
const CUDA_INTEGRATED: c_int = 18;
const CUDA_MAJOR: c_int = 75;
const CUDA_MINOR: c_int = 76;
const HIP_INTEGRATED: c_int = 16;
const HIP_MULTIPROCESSORS: c_int = 63;

/// `hipDeviceProp_tR0600`, whose layout HIP keeps under that name.
#[repr(C, align(8))]
struct HipProperties {
    before: [u8; 1160],
    arch_name: [u8; 256],
    after: [u8; 56],
}

/// Calls a function that only one vendor has.
macro_rules! call {
    ($driver:expr, $name:ident($($argument:expr => $type:ty),*)) => {
        $driver.library.function::<unsafe extern "C" fn($($type),*) -> Status>(stringify!($name))
            .and_then(|function| $driver.check(function.name, (function.call)($($argument),*)))
    };
}

impl Driver {
    /// Makes the first device this thread's, as HIP does by itself.
    pub fn select_first_device(&self) -> Result<(), Cause> {
        if self.vendor == Vendor::Nvidia {
            let mut context = ptr::null_mut();
            // SAFETY: the types are those of cuda.h.
            unsafe {
                call!(self, cuDevicePrimaryCtxRetain(&mut context => *mut Handle, 0 => c_int))?;
                call!(self, cuCtxSetCurrent(context => Handle))?;
            }
        }
        Ok(())
    }

    /// What to compile for: `sm_90`, `gfx1100` or `gfx90c:xnack-`.
    pub fn target(&self, device: c_int) -> Result<String, Cause> {
        if self.vendor == Vendor::Nvidia {
            let [major, minor] = [CUDA_MAJOR, CUDA_MINOR].map(|part| self.attribute(device, part));
            return Ok(format!("sm_{}{}", major?, minor?));
        }
        let mut it = HipProperties { before: [0; _], arch_name: [0; _], after: [0; _] };
        // SAFETY: the types are those of hip_runtime_api.h.
        unsafe {
            call!(self, hipGetDevicePropertiesR0600(&mut it => *mut HipProperties, device => c_int))
        }?;
        Ok(text(&it.arch_name))
    }

    /// Whether the device's memory is the host's.
    pub fn is_integrated(&self, device: c_int) -> Result<bool, Cause> {
        Ok(self.attribute(device, self.vendor.pick(HIP_INTEGRATED, CUDA_INTEGRATED))? != 0)
    }

    /// Each device, with its value for `HIP_VISIBLE_DEVICES` or `CUDA_VISIBLE_DEVICES`.
    pub fn devices(&self) -> Result<Vec<(DeviceInfo, String)>, Cause> {
        let describe =
            if self.vendor == Vendor::Amd { Self::hip_device } else { Self::cuda_device };
        match self.start() {
            Err(Cause::Runtime { code: NO_DEVICE, .. }) => Ok(Vec::new()),
            count => (0..count?).map(|device| describe(self, device)).collect(),
        }
    }

    fn hip_device(&self, device: c_int) -> Result<(DeviceInfo, String), Cause> {
        let (mut address, mut memory) = ([0; 32], 0);
        // SAFETY: the types are those of hip_runtime_api.h, and the buffer has the length given.
        unsafe {
            let buffer = address.as_mut_ptr();
            call!(self, hipDeviceGetPCIBusId(buffer => *mut u8, 32 => c_int, device => c_int))?;
            call!(self, hipDeviceTotalMem(&mut memory => *mut usize, device => c_int))?;
        }
        let arch = self.target(device)?.split(':').next().unwrap_or_default().to_owned();
        // From gfx10 on, HIP counts WGPs, which are two CUs each.
        let each = if arch.len() > "gfx90c".len() { 2 } else { 1 };
        let info = DeviceInfo {
            id: text(&address).to_lowercase(),
            arch,
            compute_units: each * self.attribute(device, HIP_MULTIPROCESSORS)?.unsigned_abs(),
            memory_bytes: memory as u64,
        };
        Ok((info, device.to_string()))
    }

    fn cuda_device(&self, device: c_int) -> Result<(DeviceInfo, String), Cause> {
        let (mut address, mut uuid, mut memory) = ([0; 32], [0; 16], 0);
        // SAFETY: the types and the buffers' sizes are those of cuda.h.
        unsafe {
            let buffer = address.as_mut_ptr();
            call!(self, cuDeviceGetPCIBusId(buffer => *mut u8, 32 => c_int, device => c_int))?;
            call!(self, cuDeviceGetUuid(&mut uuid => *mut [u8; 16], device => c_int))?;
            call!(self, cuDeviceTotalMem_v2(&mut memory => *mut usize, device => c_int))?;
        }
        let info = DeviceInfo {
            id: text(&address).to_lowercase(),
            arch: self.target(device)?,
            compute_units: self.attribute(device, CUDA_MULTIPROCESSORS)?.unsigned_abs(),
            memory_bytes: memory as u64,
        };
        let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|bytes| hex::encode(&uuid[bytes]));
        Ok((info, format!("GPU-{}", groups.join("-"))))
    }
}

fn text(buffer: &[u8]) -> String {
    CStr::from_bytes_until_nul(buffer).unwrap_or_default().to_string_lossy().into_owned()
}
