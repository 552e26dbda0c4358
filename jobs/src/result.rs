//! What one execution of a case came to.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::fault::Fault;

/// A position in [`Listing::names`](crate::suite::Listing::names).
pub type CaseIndex = u32;

/// The measurement that says what a convolution's pass rests on.
pub const VERIFIED_BY: &str = "verified_by";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    /// The case ran to its end and the result was wrong.
    Failed,
    Skipped,
    Crashed,
    TimedOut,
    /// The agent vanished with the case in flight.
    Lost,
    /// Stopped for a reason that has nothing to do with the case.
    Interrupted,
}

impl Outcome {
    pub fn is_failure(self) -> bool {
        matches!(self, Outcome::Failed | Outcome::Crashed | Outcome::TimedOut)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Whatever a suite has to say beyond the outcome.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Details {
    /// One line; every outcome but a pass has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
    /// Skipped only because this device has too little memory, so a larger one should try.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub too_big: bool,
    /// Interrupted because gfxfarm or this machine cannot run the case.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unsupported: bool,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub measurements: BTreeMap<String, Measurement>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

impl Details {
    pub fn because(reason: impl Into<String>) -> Self {
        Details { reason: Some(reason.into()), ..Details::default() }
    }

    pub fn unsupported(reason: impl Into<String>) -> Self {
        Details { unsupported: true, ..Details::because(reason) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(untagged)]
pub enum Measurement {
    Number(f64),
    Text(String),
}

/// Something wrong at one place in a database.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Finding {
    pub kind: String,
    pub severity: Severity,
    pub file: String,
    pub line: Option<u64>,
    pub key: Option<String>,
    pub solver: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}
