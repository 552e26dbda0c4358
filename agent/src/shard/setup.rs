//! What is the same for all launches of a shard.

use std::path::PathBuf;
use std::time::Instant;

use gfxfarm_jobs::job::Timeouts;
use tokio_util::sync::CancellationToken;

use crate::host::DeviceContext;
use crate::platform::{SandboxMounts, Variables};

pub struct ShardSetup<'a> {
    pub device: &'a DeviceContext,
    pub stop: &'a CancellationToken,
    pub timeouts: Timeouts,
    /// The programs' working directory.
    pub work: PathBuf,
    pub env: Variables,
    pub sandbox: Option<SandboxMounts>,
    /// The device was healthy at this moment, so any later fault is the shard's.
    pub began: Instant,
}
