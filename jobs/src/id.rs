//! Names of things. Each is checked when it is made, so all are safe in a path, a URL or a terminal.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

#[derive(Debug, thiserror::Error)]
#[error(
    "{text:?} is not a valid {what}: use up to 64 letters, digits and . _ - : +, starting with a letter or digit"
)]
pub struct InvalidName {
    what: &'static str,
    text: String,
}

pub(crate) fn check_name(what: &'static str, text: &str) -> Result<(), InvalidName> {
    let valid = text.len() <= 64
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-:+".contains(c));
    if valid { Ok(()) } else { Err(InvalidName { what, text: text.chars().take(80).collect() }) }
}

macro_rules! name_type {
    ($(#[$doc:meta])* $name:ident, $what:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, DeserializeFromStr, SerializeDisplay)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = String))]
        pub struct $name(std::sync::Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = InvalidName;

            fn from_str(text: &str) -> Result<Self, InvalidName> {
                check_name($what, text).map(|()| $name(text.into()))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

name_type!(RunId, "run id");
name_type!(BisectionId, "bisection id");
name_type!(ChannelName, "channel name");
name_type!(ScheduleName, "schedule name");
name_type!(
    /// Each agent counts as one host.
    AgentName,
    "agent name"
);
name_type!(
    /// A volunteer. Two machines of one owner are not independent witnesses.
    OwnerName,
    "owner's name"
);

/// A device anywhere in the farm, written `AGENT/ID`.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, DeserializeFromStr, SerializeDisplay,
)]
pub struct DeviceName {
    pub agent: AgentName,
    pub id: String,
}

#[cfg(feature = "openapi")]
impl utoipa::PartialSchema for DeviceName {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        String::schema()
    }
}

#[cfg(feature = "openapi")]
impl utoipa::ToSchema for DeviceName {}

impl FromStr for DeviceName {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let (agent, id) = text.split_once('/').unwrap_or((text, ""));
        check_name("device id (the part after AGENT/)", id)?;
        Ok(DeviceName { agent: agent.parse()?, id: id.to_owned() })
    }
}

impl fmt::Display for DeviceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.agent, self.id)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct LeaseId {
    pub run: RunId,
    /// Counts the run's leases from 0.
    pub number: u32,
}

impl fmt::Display for LeaseId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.run, self.number)
    }
}
