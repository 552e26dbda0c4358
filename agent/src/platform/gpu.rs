//! Where the system shows an AMD GPU, and what counts as load on any GPU.

use std::fs;
use std::path::PathBuf;

/// The share of a GPU's time that counts as a real load. A compositor takes far less.
pub const LOADED_PERCENT: f64 = 25.0;

#[derive(Clone, Debug)]
pub struct AmdGpu {
    pub gpu_id: u32,
    pub render_node: PathBuf,
    /// The PCI device's directory in sysfs.
    pub directory: PathBuf,
}

impl AmdGpu {
    /// Whether the driver has powered the GPU down. Asking does not wake it.
    pub fn is_asleep(&self) -> bool {
        let status = fs::read_to_string(self.directory.join("power/runtime_status"));
        status.is_ok_and(|status| status.starts_with("suspend"))
    }
}
