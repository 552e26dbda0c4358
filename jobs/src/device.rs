//! What a device is, as its agent describes it.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The architecture of a device that is a host's processor.
pub const CPU_ARCH: &str = "cpu";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct DeviceInfo {
    /// Stable across reboots and unique on its host: a PCI address, or `cpu`.
    pub id: String,
    /// `gfx1100`, `sm_90` or `cpu`.
    pub arch: String,
    /// Physical CUs, never WGPs.
    pub compute_units: u32,
    pub memory_bytes: u64,
}

impl DeviceInfo {
    pub fn backend(&self) -> Backend {
        match self.arch.as_str() {
            CPU_ARCH => Backend::Cpu,
            arch if arch.starts_with("sm_") => Backend::Cuda,
            _ => Backend::Hip,
        }
    }
}

/// Of `kernel`, `driver`, `runtime`, `vbios` and each piece of firmware, as far as they can be read.
pub type Versions = BTreeMap<String, String>;

/// `driver 6.12 against 6.10`, for each version that both know and that differs.
pub fn version_differences(own: &Versions, other: &Versions) -> Vec<String> {
    let differences = own.iter().filter_map(|(name, own)| {
        let other = other.get(name).filter(|&other| other != own)?;
        Some(format!("{name} {own} against {other}"))
    });
    differences.collect()
}

/// How the built-in kernels reach a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Backend {
    Cpu,
    Hip,
    Cuda,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Os {
    Linux,
    Windows,
}

impl Os {
    pub const HOST: Os = if cfg!(windows) { Os::Windows } else { Os::Linux };
}

impl fmt::Display for Os {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Os::Linux => "linux",
            Os::Windows => "windows",
        })
    }
}

/// These choose among a machine's GPUs. ROCr applies the first. HIP then applies the first of the
/// others that is set, to what is left.
pub const PIN_VARIABLES: [&str; 4] =
    ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"];
