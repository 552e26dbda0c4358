//! Whether a device works, and how it is recovered after a fault.

mod known_good;
mod monitor;
pub mod probe;

pub use self::known_good::KnownGoodRuntimes;
pub use self::monitor::HealthMonitor;
pub use self::probe::{NO_RUNTIME, ProbeResult};
