//! The answer to "build or machine?", and the experiment behind it.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Blame {
    pub answer: Answer,
    /// What was tried and what it showed, or what was not tried.
    pub experiment: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Build,
    Machine,
    Intermittent,
    /// Also any that a later version has.
    #[serde(other)]
    NotKnown,
}

impl Answer {
    pub fn because(self, experiment: impl Into<String>) -> Blame {
        Blame { answer: self, experiment: experiment.into() }
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Answer::Build => "the build",
            Answer::Machine => "the machine",
            Answer::Intermittent => "intermittent",
            Answer::NotKnown => "not known",
        })
    }
}

/// `the build: the last good build passes on the same device`.
impl fmt::Display for Blame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.answer, self.experiment)
    }
}
