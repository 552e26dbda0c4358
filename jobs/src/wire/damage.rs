//! Stored rows that a controller cannot read.

use serde::{Deserialize, Serialize};

/// A row that the controller has set aside.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Damage {
    /// `run ID` or `agent NAME`.
    pub what: String,
    pub why: String,
}
