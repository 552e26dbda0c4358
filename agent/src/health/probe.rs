//! One run of the probe, which tells whether a device works whatever the build under test does.

use std::fmt;
use std::path::Path;

use gfxfarm_jobs::suite::Exit;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::confinement::Cell;
use crate::host::Station;
use crate::internal::NO_RUNTIME;
use crate::process::{Ending, Spec};

pub enum Probed {
    /// With the probe's last words, which name the runtime.
    Passed(String),
    NoRuntime(String),
    Failed(String),
    Crashed(String),
}

/// A processor that can run the agent needs no probe, unless its owner has given one.
pub fn is_needed(station: &Station) -> bool {
    station.device.is_gpu() || station.host.options.probe.is_some()
}

/// Uses the runtime in `build`, or else the host's.
pub fn run(station: &Station, build: Option<&Path>, stop: &CancellationToken) -> Probed {
    let Station { host, device, launcher, .. } = station;
    let env = host.environment.of(device, build);
    let spec = match &host.options.probe {
        Some(command) => Spec::shell(command, env),
        None => {
            let backend = fmt::from_fn(|f| device.info.backend().serialize(f)).to_string();
            launcher.internal(&["probe", "--backend", &backend, "--arch", &device.info.arch], env)
        }
    };
    // A build's runtime is as much a stranger's code as its tests are.
    let cell = build.and_then(|build| Cell::of(station, station.work.join("probe"), Some(build)));
    let spec = spec.within(cell);
    let limit = host.options.probe_timeout();
    let captured = launcher.capture(&spec, limit, stop);
    if captured.succeeded() {
        Probed::Passed(captured.last_line().unwrap_or_default())
    } else if captured.ending == Some(Ending::Exited(Exit::Code(NO_RUNTIME.into()))) {
        let words = captured.last_line().unwrap_or_else(|| "the probe found no GPU runtime".into());
        Probed::NoRuntime(words.trim_start_matches("gfxfarm: ").to_owned())
    } else {
        let why = format!("the probe {}", captured.failure(limit));
        match captured.ending {
            // A shell reports its child's signal as 128 and the signal's number.
            Some(Ending::Exited(Exit::Signal(_) | Exit::Code(129..))) => Probed::Crashed(why),
            _ => Probed::Failed(why),
        }
    }
}
