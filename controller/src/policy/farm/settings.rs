//! The operator's choices that bear on decisions.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How long an agent may be silent before its work is taken back.
    pub lease_time: Duration,
    pub quarantine_wait: Duration,
    /// No device will ever join.
    pub closed_fleet: bool,
}
