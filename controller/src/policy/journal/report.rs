//! An agent's report on a shard, as it is stored. Only what will read back can be made into one.

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::device::Versions;
use gfxfarm_jobs::result::CaseIndex;
use gfxfarm_jobs::wire;
use serde::{Deserialize, Serialize};

use super::execution::{Execution, checked_seconds};
use crate::policy::model::{Listed, ShardNumber, Steps};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShardReport {
    pub shard: ShardNumber,
    pub sequence: u32,
    /// One for each of `executions`.
    #[serde(with = "Steps")]
    pub cases: Vec<CaseIndex>,
    pub executions: Vec<Execution>,
    /// Those of `cases` that began a process after a failure in an earlier one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub new_processes: Vec<CaseIndex>,
    pub in_flight: Option<CaseIndex>,
    /// Only in the last report.
    pub close: Option<Close>,
    /// What the controller found in the listing of an [`End::Listed`], unless the task already
    /// has a listing of the same cases.
    pub listed: Option<Listed>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Close {
    pub end: End,
    /// What it cost to start the suite's program, if that was seen.
    pub startup_seconds: Option<f32>,
    /// Why the device failed its probe afterwards, if it did.
    pub broke: Option<String>,
    /// The path of the GPU runtime that a program had loaded.
    pub runtime: Option<String>,
    pub log: Option<Digest>,
    pub outputs: Option<Digest>,
    #[serde(default, skip_serializing_if = "Versions::is_empty")]
    pub versions: Versions,
}

/// The variants mean what those of [`wire::End`] do.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    Listed(Digest),
    Ran,
    SuiteFailed(Execution),
    GaveBack(String),
    Lost(String),
}

impl ShardReport {
    pub fn results(&self) -> impl Iterator<Item = (CaseIndex, &Execution)> {
        self.cases.iter().copied().zip(&self.executions)
    }
}

/// The error completes "the report on LEASE ...".
impl TryFrom<wire::Progress> for ShardReport {
    type Error = &'static str;

    fn try_from(progress: wire::Progress) -> Result<ShardReport, &'static str> {
        let wire::Progress { lease, sequence, results, in_flight, close } = progress;
        let is_first = |it: &wire::Execution| it.notes.as_ref().is_some_and(|it| it.new_process);
        let firsts = results.iter().filter(|(_, execution)| is_first(execution));
        let new_processes = firsts.map(|&(case, _)| case).collect();
        let (cases, executions): (_, Vec<_>) = results.into_iter().unzip();
        Ok(ShardReport {
            shard: lease.number,
            sequence,
            cases,
            executions: executions
                .into_iter()
                .map(Execution::try_from)
                .collect::<Result<_, _>>()?,
            new_processes,
            in_flight,
            close: close.map(Close::try_from).transpose()?,
            listed: None,
        })
    }
}

impl TryFrom<wire::Close> for Close {
    type Error = &'static str;

    fn try_from(close: wire::Close) -> Result<Close, &'static str> {
        let wire::Close { end, startup_seconds, broke, runtime, log, outputs, versions } = close;
        let end = match end {
            wire::End::Listed(digest) => End::Listed(digest),
            wire::End::Ran => End::Ran,
            wire::End::SuiteFailed(failure) => End::SuiteFailed(failure.try_into()?),
            wire::End::GaveBack(reason) => End::GaveBack(reason),
            wire::End::Lost(reason) => End::Lost(reason),
        };
        let startup_seconds = startup_seconds.map(checked_seconds).transpose()?;
        Ok(Close { end, startup_seconds, broke, runtime, log, outputs, versions })
    }
}
