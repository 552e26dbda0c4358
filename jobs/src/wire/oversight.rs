//! Who did what on a farm, and where its devices' time went.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct AuditEntry {
    /// Milliseconds since 1970.
    pub at: u64,
    pub who: String,
    pub action: String,
    pub subject: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct Since {
    /// How far back to look.
    pub seconds: Option<u64>,
}

/// Of the runs that ended in some period.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Usage {
    pub targets: Vec<UsageRow>,
    pub jobs: Vec<UsageRow>,
    pub devices: Vec<UsageRow>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct UsageRow {
    pub name: String,
    /// For which devices held leases.
    pub busy_seconds: f64,
    /// From each run's submission to its first lease on a target, counted for the device that took it.
    pub queued_seconds: f64,
    /// The part of the busy time that went to hangs, GPU faults, lost agents and quarantined devices.
    pub lost_seconds: f64,
}

impl Usage {
    pub fn groups(&self) -> [(&'static str, &[UsageRow]); 3] {
        [("target", &self.targets), ("job", &self.jobs), ("device", &self.devices)]
    }
}

impl UsageRow {
    pub fn times(&self) -> [(&'static str, f64); 3] {
        [("busy", self.busy_seconds), ("queued", self.queued_seconds), ("lost", self.lost_seconds)]
    }
}
