//! All that a volunteer needs to join, as one word to paste.

use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use gfxfarm_jobs::id::OwnerName;
use gfxfarm_jobs::signing::PublicKey;
use serde::{Deserialize, Serialize};

use crate::client::Authority;

const PREFIX: &str = "gfxfarm_invitation_";

/// Made by the operator's command line, so that the controller cannot choose the pinned key.
#[derive(Clone, Serialize, Deserialize)]
pub struct Invitation {
    pub controller: String,
    pub ca: Option<Authority>,
    pub publisher: PublicKey,
    pub owner: OwnerName,
    pub secret: String,
    /// The key that signs the agent's own updates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_key: Option<PublicKey>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub night: Option<NightCost>,
}

/// The largest of the farm's newest builds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NightCost {
    pub download: u64,
    pub disk: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum BadInvitation {
    #[error("an invitation starts with `{PREFIX}`")]
    NotOne,
    #[error("it is cut short or altered; copy all of it")]
    Damaged,
    #[error("it is altered, or a newer gfxfarm made it and this one needs upgrading")]
    Newer,
}

impl Invitation {
    pub fn encode(&self) -> String {
        let json = serde_json::to_vec(self).expect("an invitation is plain data");
        format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(json))
    }
}

impl FromStr for Invitation {
    type Err = BadInvitation;

    fn from_str(text: &str) -> Result<Invitation, BadInvitation> {
        // Mail programs fold long lines.
        let word: String = text.split_whitespace().collect();
        let encoded = word.strip_prefix(PREFIX).ok_or(BadInvitation::NotOne)?;
        let json = URL_SAFE_NO_PAD.decode(encoded).map_err(|_| BadInvitation::Damaged)?;
        let value: serde_json::Value =
            serde_json::from_slice(&json).map_err(|_| BadInvitation::Damaged)?;
        serde_json::from_value(value).map_err(|_| BadInvitation::Newer)
    }
}
