//! What an agent can do beyond the first release. Work goes only to agents that can judge it.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Ability {
    /// Recomputes part of MIOpenDriver's result on the host.
    HostCheck,
    /// Obeys [`Lease::repeats`](crate::wire::Lease::repeats).
    Repeats,
    /// Reads the suite kinds, settings and spellings that the first release refuses.
    NewerSettings,
    /// Judges ctest entries by all of their properties.
    CtestEntries,
    /// Confines tests, or has been told to run untrusted code anyway.
    UntrustedCode,
    /// One that a later version has.
    #[serde(other)]
    Unknown,
}

impl Ability {
    /// Those that do not depend on its settings.
    pub fn of_this_version() -> BTreeSet<Ability> {
        [Ability::HostCheck, Ability::Repeats, Ability::NewerSettings, Ability::CtestEntries].into()
    }
}

/// Follows "it cannot".
impl fmt::Display for Ability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Ability::HostCheck => "check MIOpenDriver's results on the host",
            Ability::Repeats => "repeat cases within a process",
            Ability::NewerSettings => "read this job's settings",
            Ability::CtestEntries => "judge ctest entries as ctest does",
            Ability::UntrustedCode => "run untrusted code",
            Ability::Unknown => "do this work",
        })
    }
}
