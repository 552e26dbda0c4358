//! Watches GPUs from outside: the kernel's messages, and the sensors.

mod events;
mod kernel;
mod sensors;
mod versions;

pub use self::events::{FaultLine, KernelReport};
pub use self::kernel::KernelWatch;
pub use self::sensors::Sensors;
pub use self::versions::read_versions;
