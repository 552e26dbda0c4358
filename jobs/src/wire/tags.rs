//! What a run is of, beyond its job: published builds, a proposed change, a selection.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, DisplayFromStr, SerializeDisplay, serde_as};

use crate::blob::Digest;
use crate::id::{AgentName, ChannelName, DeviceName, InvalidName};
use crate::job::Wildcard;
use crate::target::Target;
use crate::text::{count, list};

pub const MAX_REPEATS: u32 = 1000;

/// Shown wherever the run is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct RunTags {
    /// Those of its builds that came from a channel.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub builds: Vec<Publication>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<ProposedChange>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selection: Option<RunSelection>,
    /// The controller made it, to answer a question about another run.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub experiment: bool,
}

impl RunTags {
    /// Such a run may read a baseline, and never becomes one or enters a history.
    pub fn is_side_run(&self) -> bool {
        self.change.is_some() || self.selection.is_some() || self.experiment
    }

    /// `change 42 at 9f3c2ab`, `main@7.13.0a0104`, `only suite conv`.
    pub fn phrases(&self) -> Vec<String> {
        let change = self.change.iter().map(ToString::to_string);
        let builds = self.builds.iter().map(ToString::to_string);
        change.chain(builds).chain(self.selection.iter().map(ToString::to_string)).collect()
    }

    /// The job's name, followed by the phrases in brackets if there are any.
    pub fn title(&self, job: &str) -> String {
        match self.phrases().as_slice() {
            [] => job.to_owned(),
            phrases => format!("{job} [{}]", list(phrases)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Publication {
    pub channel: ChannelName,
    pub version: Option<String>,
    pub build: Digest,
    /// Milliseconds since 1970, like every time here. No two builds of a channel share one.
    pub published_at: u64,
    /// The source that it was built from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// An http or https URL with no spaces, quotes or angle brackets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
}

impl Publication {
    /// Its version, or else the start of its digest.
    pub fn name(&self) -> String {
        self.version.clone().unwrap_or_else(|| self.build.hex()[..12].to_owned())
    }
}

/// As `--build` takes it.
impl fmt::Display for Publication {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.channel, self.name())
    }
}

/// A pull request, or whatever else a review system proposes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ProposedChange {
    pub id: String,
    pub commit: Option<String>,
}

impl fmt::Display for ProposedChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "change {}", self.id)?;
        self.commit.iter().try_for_each(|commit| write!(f, " at {commit:.12}"))
    }
}

/// Part of a job. An empty list leaves nothing out.
#[serde_as]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct RunSelection {
    pub suites: Vec<String>,
    /// Whole names, with `*` and `?`.
    pub patterns: Vec<Wildcard>,
    #[serde_as(as = "Vec<DisplayFromStr>")]
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<String>))]
    pub targets: Vec<Target>,
    pub devices: Vec<DeviceChoice>,
    /// Each case runs this often, and is never retried.
    pub repeat: Option<u32>,
}

impl RunSelection {
    pub fn has_suite(&self, suite: &str) -> bool {
        self.suites.is_empty() || self.suites.iter().any(|own| own == suite)
    }

    pub fn has_case(&self, name: &str) -> bool {
        self.patterns.is_empty() || self.patterns.iter().any(|pattern| pattern.matches(name))
    }

    /// Checks that need no GPU are in no target.
    pub fn has_target(&self, target: &Target) -> bool {
        let mut own = self.targets.iter();
        self.targets.is_empty() || (target.arch.is_some() && own.any(|it| it.overlaps(target)))
    }

    pub fn has_device(&self, device: &DeviceName) -> bool {
        self.devices.is_empty() || self.devices.iter().any(|choice| choice.covers(device))
    }
}

impl fmt::Display for RunSelection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::from_iter(self.suites.iter().map(|it| format!("suite {it}")));
        parts.extend(self.patterns.iter().map(|it| format!("case {it}")));
        parts.extend(self.targets.iter().map(|it| format!("on {it}")));
        parts.extend(self.devices.iter().map(|it| format!("on {it}")));
        let only = (!parts.is_empty()).then(|| format!("only {}", list(parts)));
        f.write_str(&list(only.into_iter().chain(self.repeat.map(|it| count(it, "time")))))
    }
}

/// `AGENT/ID`, or `AGENT` for all of its devices.
#[derive(Clone, Debug, PartialEq, Eq, DeserializeFromStr, SerializeDisplay)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = String))]
pub struct DeviceChoice((AgentName, Option<String>));

impl DeviceChoice {
    pub fn covers(&self, device: &DeviceName) -> bool {
        let (agent, id) = &self.0;
        *agent == device.agent && id.as_ref().is_none_or(|id| *id == device.id)
    }
}

impl FromStr for DeviceChoice {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        if !text.contains('/') {
            return Ok(DeviceChoice((text.parse()?, None)));
        }
        let DeviceName { agent, id } = text.parse()?;
        Ok(DeviceChoice((agent, Some(id))))
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (agent, id) = &self.0;
        write!(f, "{agent}")?;
        id.iter().try_for_each(|id| write!(f, "/{id}"))
    }
}
