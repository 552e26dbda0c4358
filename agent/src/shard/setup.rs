//! What is the same for all launches of a shard.

use std::path::PathBuf;
use std::time::Instant;

use gfxfarm_jobs::job::Timeouts;
use gfxfarm_jobs::suite::Command;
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

impl ShardSetup<'_> {
    /// Says so if one of the commands wants a program of the machine's that is not there.
    pub fn missing_program(&self, commands: &[Command]) -> Option<String> {
        let is_missing = |command: &&Command| {
            let path = command.environment(&self.env).remove("PATH");
            which::which_in(&command.program, path, &self.work).is_err()
        };
        let program = commands.iter().filter(|it| it.is_hosts).find(is_missing)?.program.display();
        Some(format!(
            "this machine has no {program}; install it on the agents, or bring it with the build"
        ))
    }
}
