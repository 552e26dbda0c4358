//! Names for the ways that a GPU, its driver or its runtime goes wrong, and how output shows them.

mod kernel;
mod sequence;
mod signatures;
mod triage;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::kernel::{is_full_reset, pci_address};
pub use self::sequence::Context;
pub use self::signatures::{SignatureError, Signatures};
pub use self::triage::{Evidence, Triage, triage};

/// In order of precedence: where a text shows several, the least is the one to report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    DeviceLost,
    GpuHang,
    GpuMemoryFault,
    GpuReset,
    OutOfMemory,
    NoDevice,
    MissingCodeObject,
    LaunchFailure,
    CompilerCrash,
    MissingDatabase,
    Crash,
    /// Also any label that this version does not know.
    #[serde(other)]
    Benign,
}

impl Fault {
    /// Whether a sick device or driver could be the cause, and so whether the device needs a probe.
    pub fn implicates_device(self) -> bool {
        use Fault::*;
        !matches!(self, OutOfMemory | MissingCodeObject | MissingDatabase | Crash | Benign)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
