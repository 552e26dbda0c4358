//! Tests that the sandbox works on this host, before any work depends on it.

use std::fs;
use std::path::Path;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::policy::{SandboxPolicy, confine};
use crate::platform::{self, ProgramEnd, SandboxMounts, Variables, disk};
use crate::process::Launcher;

const CHECK_TIME: Duration = Duration::from_secs(30);
pub const APPARMOR_PROFILE: &str = include_str!("apparmor.profile");
const APPARMOR_ADVICE: &str = "AppArmor keeps bubblewrap from starting; to allow it, run \
    `gfxfarm-agent apparmor | sudo install -m644 /dev/stdin /etc/apparmor.d/gfxfarm && sudo systemctl reload apparmor` \
    (or the same with `gfxfarm agent apparmor`), and start the agent again";

/// Starts a harmless program in the sandbox, or says why that is unsafe or fails.
pub fn check_sandbox(
    policy: &SandboxPolicy,
    mounts: SandboxMounts,
    launcher: &Launcher,
    env: Variables,
    proc: &Path,
) -> Result<(), String> {
    if let Some(why) = policy.exposed_secret().or_else(platform::sandbox_problem) {
        return Err(why);
    }
    let directory = mounts.directory.clone();
    let spec = confine(launcher.internal(&["--help"], env), Some(mounts));
    let captured = launcher.capture(&spec, CHECK_TIME, &CancellationToken::new());
    let _ = disk::remove_tree(&directory);
    let restriction =
        fs::read_to_string(proc.join("sys/kernel/apparmor_restrict_unprivileged_userns"));
    let is_restricted = restriction.is_ok_and(|it| it.trim() == "1");
    match captured.ending() {
        _ if captured.succeeded() => Ok(()),
        _ if is_restricted => Err(APPARMOR_ADVICE.into()),
        Some(ProgramEnd::CannotStart(why)) => Err(why.clone()),
        _ => Err(format!("a trial {}", captured.failure(CHECK_TIME))),
    }
}
