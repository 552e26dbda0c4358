//! Tokens, and the invitations that volunteers exchange for them.

use serde::{Deserialize, Serialize};

use super::Role;
use crate::id::{AgentName, OwnerName};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TokenSummary {
    pub id: String,
    pub role: Role,
    pub owner: Option<OwnerName>,
    /// The one agent that it serves, if it came from an invitation.
    pub agent: Option<AgentName>,
    /// Milliseconds since 1970.
    pub created_at: u64,
    /// While it is an invitation that nobody has used.
    pub invited_until: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NewInvitation {
    pub owner: OwnerName,
    pub valid_seconds: u64,
}

#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Enrol {
    pub protocol: u32,
    /// The secret in the invitation.
    pub invitation: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Enrolled {
    pub token: String,
    pub agent: AgentName,
}
