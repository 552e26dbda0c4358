//! One run of the probe, which tells whether a device works whatever the build under test does.

use std::fmt;
use std::path::Path;

use gfxfarm_jobs::suite::Exit;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::host::DeviceContext;
use crate::platform::ProgramEnd;
use crate::process::shell_command;
use crate::sandbox::confine;

/// A probe's exit code for "there is no runtime to probe with" (`EX_UNAVAILABLE`).
pub const NO_RUNTIME: u8 = 69;

pub enum ProbeResult {
    /// With the probe's last line of output, which names the runtime.
    Passed(String),
    NoRuntime(String),
    Failed(String),
    Crashed(String),
}

/// A processor that can run the agent needs no probe, unless its owner has given one.
pub fn is_needed(device: &DeviceContext) -> bool {
    device.is_gpu() || device.host().options().probe.is_some()
}

/// Uses the runtime in `build`, or else the host's.
pub fn run(device: &DeviceContext, build: Option<&Path>, stop: &CancellationToken) -> ProbeResult {
    let (host, launcher) = (device.host(), device.launcher());
    let env = device.variables(build);
    let spec = match &host.options().probe {
        Some(command) => shell_command(command, env),
        None => {
            let backend = fmt::from_fn(|f| device.info().backend().serialize(f)).to_string();
            launcher.internal(&["probe", "--backend", &backend, "--arch", &device.info().arch], env)
        }
    };
    // A build's runtime is untrusted code, like its tests, so it is confined too.
    let sandbox = build.and_then(|build| device.sandbox(device.work().join("probe"), Some(build)));
    let spec = confine(spec, sandbox);
    let limit = host.options().probe_timeout();
    let captured = launcher.capture(&spec, limit, stop);
    if captured.succeeded() {
        ProbeResult::Passed(captured.last_line().unwrap_or_default())
    } else if captured.ending() == Some(&ProgramEnd::Exited(Exit::Code(NO_RUNTIME.into()))) {
        let last_line =
            captured.last_line().unwrap_or_else(|| "the probe found no GPU runtime".into());
        ProbeResult::NoRuntime(last_line.trim_start_matches("gfxfarm: ").to_owned())
    } else {
        let why = format!("the probe {}", captured.failure(limit));
        match captured.ending() {
            // A shell reports its child's signal as 128 and the signal's number.
            Some(ProgramEnd::Exited(Exit::Signal(_) | Exit::Code(129..))) => {
                ProbeResult::Crashed(why)
            }
            _ => ProbeResult::Failed(why),
        }
    }
}
