//! How the parts of a run are named. None depends on how the run is judged.

use gfxfarm_jobs::result::CaseIndex;
use serde::{Deserialize, Serialize};

/// A position among a plan's tasks.
pub type TaskIndex = usize;
/// A run numbers its shards from 0, in the order that it leases them.
pub type ShardNumber = u32;

/// Work that tests a suite as a whole. It is retried like a case, and reported as `(suite)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SuiteCheck {
    Listing,
    /// Running again what this shard ran, since it failed with no case in flight.
    FailureIn(ShardNumber),
}

/// Something that is attempted and judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Case(CaseIndex),
    Suite(SuiteCheck),
}

impl Subject {
    pub fn case(self) -> Option<CaseIndex> {
        match self {
            Subject::Case(case) => Some(case),
            Subject::Suite(_) => None,
        }
    }
}

/// A number for a text that is the same in every release, and so may be stored.
pub fn fingerprint(text: &str) -> u64 {
    let digest = gfxfarm_jobs::blob::Digest::of(text.as_bytes()).hex();
    u64::from_str_radix(&digest[..16], 16).unwrap_or_default()
}
