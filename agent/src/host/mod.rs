//! Puts the environment, the sandbox and the kernel watch together, for a host and for each device.

mod device_context;
mod shared;

pub use self::device_context::DeviceContext;
pub use self::shared::{Host, HostOptions};
