//! What differs between operating systems. `linux` and `windows` export the same names.

pub mod disk;
mod follow;
mod gpu;
#[cfg(target_os = "linux")]
mod linux;
mod mounts;
mod program;
mod remove;
mod stop;
#[cfg(windows)]
mod windows;

pub use self::follow::follow;
pub use self::gpu::AmdGpu;
#[cfg(target_os = "linux")]
pub use self::linux::*;
pub use self::mounts::{SandboxMounts, SysfsEntry};
pub use self::program::{ProgramEnd, ProgramEvent, ProgramSpec, Variables, inherited_variables};
pub use self::stop::{AgentFailure, StopRequest};
#[cfg(windows)]
pub use self::windows::*;
