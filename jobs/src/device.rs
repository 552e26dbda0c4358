//! What a device is, as its agent describes it.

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
