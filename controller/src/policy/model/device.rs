//! What kind of device something is, and whose.

use std::collections::BTreeSet;

use gfxfarm_jobs::ability::Ability;
use gfxfarm_jobs::signing::PublicKey;
use gfxfarm_jobs::target::{Pool, Target};
use serde::{Deserialize, Serialize};

/// Whose token an agent holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub token: String,
    /// `None` is the operator's own lab.
    pub volunteer: Option<String>,
}

/// All that decides which work a device may take.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Profile {
    pub pool: Pool,
    pub memory_bytes: u64,
    pub labels: Vec<String>,
    pub drives_display: bool,
    pub volunteer: Option<String>,
    /// Its agent runs only what this key has signed.
    pub publisher: Option<PublicKey>,
    #[serde(default)]
    pub abilities: BTreeSet<Ability>,
}

impl Profile {
    /// Whether it must not be given a hang on purpose.
    pub fn is_spared_hangs(&self) -> bool {
        self.volunteer.is_some() || self.drives_display
    }

    pub fn is_in(&self, target: &Target) -> bool {
        target.admits(&self.pool, self.memory_bytes, &self.labels)
    }
}
