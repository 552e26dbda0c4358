//! The ways in which a shard stops before all of its launches have run.

use std::io;
use std::time::Instant;

use gfxfarm_jobs::wire::End;

use super::attempt::AttemptResult;
use crate::cache::FetchError;
use crate::devices::DeviceHandle;
use crate::platform::disk;

/// Why the work goes back, through no fault of the suite.
#[derive(Debug, thiserror::Error)]
pub enum GiveBackReason {
    #[error("the agent was told to stop")]
    Stopped,
    #[error("the agent's disk is full")]
    DiskFull,
    #[error("{0}")]
    Other(String),
}

impl GiveBackReason {
    pub fn to_end(&self, handle: &DeviceHandle) -> End {
        End::GaveBack(match (self, handle.blocker()) {
            (GiveBackReason::Stopped, Some(why)) => format!("the device stands aside: {why}"),
            _ => self.to_string(),
        })
    }

    pub fn io(action: &str, error: &io::Error) -> GiveBackReason {
        match disk::means_full(error) {
            true => GiveBackReason::DiskFull,
            false => GiveBackReason::Other(format!("the agent cannot {action}: {error}")),
        }
    }

    pub fn fetch(what: &str, error: FetchError) -> GiveBackReason {
        match error {
            FetchError::Stopped => GiveBackReason::Stopped,
            error if error.is_disk_full() => GiveBackReason::DiskFull,
            error => GiveBackReason::Other(format!("{what} cannot be used: {error}")),
        }
    }
}

/// Why a lease ends before its launches have.
pub enum ShardStop {
    /// The crash has been recorded, and the other cases go back for a new process.
    CaughtCrash,
    /// A case or the suite has failed in a way that ends the shard.
    Failure(Box<AttemptResult>),
    GiveBack(GiveBackReason),
}

impl ShardStop {
    pub fn suite_failed(why: impl ToString) -> ShardStop {
        AttemptResult::suite_failed(why.to_string(), Instant::now()).into()
    }
}

impl From<AttemptResult> for ShardStop {
    fn from(attempt: AttemptResult) -> ShardStop {
        ShardStop::Failure(Box::new(attempt))
    }
}

impl From<GiveBackReason> for ShardStop {
    fn from(reason: GiveBackReason) -> ShardStop {
        ShardStop::GiveBack(reason)
    }
}
