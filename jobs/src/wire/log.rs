//! What agents keep for people to read later. These travel as packed blobs.

use std::collections::BTreeMap;
use std::fmt;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::blob::Digest;
use crate::report::SUITE_CASE;
use crate::selection::Selection;
use crate::suite::{Command, Listing};
use crate::text::{list, quoted};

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

impl ShardLog {
    /// Leaves the processes that were given the case, or with no listing the last one.
    pub fn keep_only(&mut self, case: &str, listing: Option<&Listing>) {
        match listing.filter(|_| case != SUITE_CASE).map(|listing| listing.index_of(case)) {
            Some(index) => {
                self.processes.retain(|it| index.is_some_and(|at| it.cases.contains(at)))
            }
            None => self.processes = self.processes.pop().into_iter().collect(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProcessLog {
    pub command: Command,
    pub cases: Selection,
    /// The head and the tail.
    pub output: String,
}

impl ProcessLog {
    pub fn command_line(&self) -> String {
        let program = quoted(&self.command.program.to_string_lossy());
        self.command.args.iter().fold(program, |line, arg| line + " " + &quoted(arg))
    }
}

/// A position in a packed list of [`Evidence`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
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

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let readings = [
            self.celsius.map(|celsius| format!("{celsius:.0} °C")),
            self.watts.map(|watts| format!("{watts:.0} W")),
            self.memory_used_bytes.map(|bytes| format!("{} in use", ByteSize(bytes))),
        ];
        write!(f, "sensors at {:.1}s: {}", self.seconds, list(readings.into_iter().flatten()))
    }
}
