//! One GPU, or the processor, that the agent can offer.

use gfxfarm_jobs::device::{Backend, CPU_ARCH, DeviceInfo};

use crate::platform::AmdGpu;

#[derive(Clone, Debug)]
pub struct Device {
    pub info: DeviceInfo,
    /// The variables that leave a child this device and no other.
    pub pin: Vec<(&'static str, String)>,
    pub amd: Option<AmdGpu>,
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
        // Hide all GPUs, which belong to other agents.
        let pin =
            ["ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"].map(|name| (name, String::new()));
        Device { info, pin: pin.into(), amd: None }
    }

    pub fn is_gpu(&self) -> bool {
        self.info.backend() != Backend::Cpu
    }

    /// Whether the driver has powered the GPU down. Asking does not wake it.
    pub fn is_asleep(&self) -> bool {
        self.amd.as_ref().is_some_and(AmdGpu::is_asleep)
    }
}
