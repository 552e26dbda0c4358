//! What agents keep for people to read later. These travel as packed blobs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::blob::Digest;
use crate::selection::Selection;
use crate::suite::Command;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ShardLog {
    /// What every command got under its own variables. Those of `--pass-env` are left out.
    pub env: BTreeMap<String, String>,
    /// Where the agent had the build, the working directory and the kind's own files.
    pub build: Option<String>,
    pub work: String,
    pub scratch: String,
    pub processes: Vec<ProcessLog>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProcessLog {
    pub command: Command,
    pub cases: Selection,
    /// The head and the tail.
    pub output: String,
}

/// A position in a packed list of [`Evidence`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EvidenceRef {
    pub blob: Digest,
    pub index: u32,
}

/// What was seen of an attempt that did not pass. All but the output come only with a fault.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    pub output: String,
    pub kernel_log: Vec<String>,
    pub samples: Vec<Sample>,
    pub versions: BTreeMap<String, String>,
    /// The driver's devcoredump, as it was.
    pub core_dump: Option<Digest>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// Since the shard began.
    pub seconds: f32,
    pub celsius: Option<f32>,
    pub watts: Option<f32>,
    pub memory_used_bytes: Option<u64>,
}
