//! `doctor`: what this host offers, which detectors work, and how to fix each problem.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fmt, io};

use bytesize::ByteSize;
use gfxfarm_jobs::device::DeviceInfo;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::options::Options;
use super::setup::try_confinement;
use crate::devices::{Device, DeviceOptions, KFD_NODES, discover, rocm};
use crate::error::Error;
use crate::health::{ProbeResult, probe};
use crate::host::{DeviceContext, Host};
use crate::watch::Sensors;

const GROUPS: &str = "add this user to the groups `render` and `video` and log in again; give a container --device /dev/kfd --device /dev/dri";

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    devices: Vec<DeviceInfo>,
    checks: Vec<Check>,
}

#[derive(Debug, Serialize)]
struct Check {
    name: String,
    status: Status,
    detail: String,
    remedy: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    /// The agent works, but detects or records less.
    Warning,
    Problem,
}

/// Probes each GPU, so it can take as long as a probe may.
pub async fn doctor(options: &DeviceOptions) -> Result<Diagnosis, Error> {
    let options = options.clone();
    tokio::task::spawn_blocking(move || {
        let discovery = discover(&options)?;
        let options = Options { devices: options, ..Options::default() };
        let host = Host::new(&options.for_host("doctor"), &discovery)?;
        let devices = discovery.devices.iter().map(|device| device.info.clone()).collect();
        let mut diagnosis = Diagnosis { devices, checks: Vec::new() };
        for why in &discovery.left_out {
            diagnosis.add("left out", Status::Warning, why, None);
        }
        diagnosis.check_host(&host, &discovery.devices);
        diagnosis.check_confinement(options)?;
        for device in discovery.devices {
            diagnosis.check_device(&host, device);
        }
        Ok(diagnosis)
    })
    .await?
}

impl Diagnosis {
    /// Whether something keeps a device from working, which no warning does.
    pub fn has_problems(&self) -> bool {
        self.checks.iter().any(|check| check.status == Status::Problem)
    }

    pub(super) fn has_devices(&self) -> bool {
        !self.devices.is_empty()
    }

    fn check_host(&mut self, host: &Host, devices: &[Device]) {
        let overrides = env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
        for name in overrides.filter(|name| name.starts_with("HSA_OVERRIDE_GFX_VERSION")) {
            let detail = format!("{name} is set, which makes a GPU pose as another");
            let remedy = "tests get it only through --pass-env; do not pass it, or results are filed under the wrong architecture";
            self.add("environment", Status::Warning, detail, Some(remedy));
        }
        if devices.is_empty() && cfg!(windows) {
            let remedy = "install AMD's display driver, which brings HIP";
            return self.add("GPUs", Status::Problem, "none to offer", Some(remedy));
        }
        if devices.is_empty() {
            let (nodes, nvidia) =
                (host.options().sysfs().join(KFD_NODES), host.options().dev().join("nvidiactl"));
            let detail =
                format!("none to offer in {} or behind {}", nodes.display(), nvidia.display());
            let remedy = "load the amdgpu driver, or run the agent with --cpu";
            return self.add("GPUs", Status::Problem, detail, Some(remedy));
        }
        match host.kernel().log_error() {
            None => self.add("kernel log", Status::Ok, "readable", None),
            Some(error) => {
                let detail =
                    format!("{error}; a hang that only the log shows is found at its deadline");
                let remedy = "give the agent CAP_SYSLOG, or set kernel.dmesg_restrict=0";
                self.add("kernel log", Status::Warning, detail, cfg!(unix).then_some(remedy));
            }
        }
        if devices.iter().all(|device| device.amd.is_none()) {
            return;
        }
        self.check_access("driver access", &host.options().dev().join("kfd"));
        match host.kernel().events_error() {
            None => self.add("KFD events", Status::Ok, "followed", None),
            Some(error) => {
                let remedy = "they need access to /dev/kfd, and a driver that offers them";
                self.add("KFD events", Status::Warning, error, Some(remedy));
            }
        }
        match host.environment().rocm().filter(|rocm| rocm::has_hip(rocm)) {
            Some(rocm) => {
                self.add("runtime", Status::Ok, format!("HIP in {}", rocm.display()), None)
            }
            None => {
                let remedy =
                    "name one with --rocm; without it, only runs whose build holds HIP come here";
                self.add(
                    "runtime",
                    Status::Warning,
                    "this host has no ROCm with HIP",
                    Some(remedy),
                );
            }
        }
    }

    fn check_confinement(&mut self, mut options: Options) -> Result<(), Error> {
        let state = tempfile::tempdir().map_err(Error::file(&env::temp_dir()))?;
        (options.state, options.cpu, options.choices.volunteer) = (state.path().into(), true, true);
        options.devices =
            DeviceOptions { sysfs: options.devices.sysfs, ..DeviceOptions::default() };
        match try_confinement(&options)? {
            Ok(()) => self.add("confinement", Status::Ok, "works", None),
            Err(why) => {
                let remedy =
                    "a volunteer's agent, or one with --confine, takes no work until it does";
                self.add("confinement", Status::Warning, why, Some(remedy));
            }
        }
        Ok(())
    }

    fn check_device(&mut self, host: &Arc<Host>, device: Device) {
        let id = device.info.id.clone();
        if let Some(amd) = &device.amd {
            self.check_access(&format!("{id} access"), &amd.render_node);
        }
        let device = DeviceContext::new(
            host,
            device,
            &format!("doctor-{}", std::process::id()),
            PathBuf::new(),
        );
        let name = format!("{id} probe");
        match probe::run(&device, None, &CancellationToken::new()) {
            ProbeResult::Passed(last_line) => {
                self.add(&name, Status::Ok, format!("passed {last_line}").trim(), None)
            }
            ProbeResult::NoRuntime(why) => {
                let remedy =
                    "the device stays `unproven` until a build that it is offered passes the probe";
                self.add(&name, Status::Warning, why, Some(remedy));
            }
            ProbeResult::Failed(why) | ProbeResult::Crashed(why) => {
                let remedy = "mend any problem above; `dmesg | gfxfarm triage` shows what the driver has seen. If the host's ROCm is at fault, a build with its own can still prove the device";
                self.add(&name, Status::Problem, why, Some(remedy));
            }
        }
        // After the probe, which has woken the GPU anyway.
        match Sensors::are_readable(device.hardware()) {
            true => self.add(&format!("{id} sensors"), Status::Ok, "readable", None),
            false => {
                let detail = "none answers, so evidence has no temperature, power or memory use";
                self.add(&format!("{id} sensors"), Status::Warning, detail, None);
            }
        }
    }

    fn check_access(&mut self, name: &str, path: &Path) {
        match File::options().read(true).write(true).open(path) {
            Ok(_) => self.add(name, Status::Ok, path.display(), None),
            Err(error) => {
                let is_refused = matches!(
                    error.kind(),
                    io::ErrorKind::PermissionDenied | io::ErrorKind::NotFound
                );
                let remedy = if is_refused { GROUPS } else { "the driver may be stuck; reboot" };
                self.add(
                    name,
                    Status::Problem,
                    format!("{}: {error}", path.display()),
                    Some(remedy),
                );
            }
        }
    }

    fn add(
        &mut self,
        name: &str,
        status: Status,
        detail: impl ToString,
        remedy: Option<&'static str>,
    ) {
        self.checks.push(Check {
            name: name.to_owned(),
            status,
            detail: detail.to_string(),
            remedy,
        });
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for DeviceInfo { id, arch, compute_units, memory_bytes } in &self.devices {
            writeln!(f, "{id}  {arch}  {compute_units} CUs  {}", ByteSize(*memory_bytes))?;
        }
        for Check { name, status, detail, remedy } in &self.checks {
            let status = fmt::from_fn(|f| status.serialize(f)).to_string();
            writeln!(f, "{status:<8} {name}: {detail}")?;
            remedy.map_or(Ok(()), |remedy| writeln!(f, "{:<8} {remedy}", ""))?;
        }
        Ok(())
    }
}
