//! The flags that say how GPUs are found, watched and recovered.

use std::path::PathBuf;
use std::time::Duration;

use crate::platform;

/// How GPUs are found, watched and mended.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct DeviceOptions {
    /// The host's own ROCm [default: the first of ROCM_PATH, /opt/rocm and /usr that holds HIP]
    #[arg(long, value_name = "DIR")]
    pub rocm: Option<PathBuf>,
    /// Stands for /sys
    #[arg(long, value_name = "DIR")]
    pub sysfs: Option<PathBuf>,
    /// Stands for /dev/kmsg: a followed file of the same records
    #[arg(long, value_name = "FILE")]
    pub kernel_log: Option<PathBuf>,
    /// The site's own fault signatures
    #[arg(long, value_name = "FILE")]
    pub signatures: Option<PathBuf>,
    /// Offer only this GPU, named by its id or its architecture
    #[arg(long = "device", value_name = "ID")]
    pub only: Vec<String>,
    /// Leave out integrated GPUs
    #[arg(long)]
    pub no_integrated: bool,
    /// A shell command that exits 0 if the device works, in place of the built-in probe
    #[arg(long, value_name = "COMMAND")]
    pub probe: Option<String>,
    /// How long a probe may take [default: 1m]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub probe_timeout: Option<Duration>,
    /// How often an idle device is probed [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub probe_interval: Option<Duration>,
    /// How long a device rests after a fault [default: 3s; on Windows 15s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub cool_down: Option<Duration>,
    /// A shell command that resets a device which has failed its probe
    #[arg(long, value_name = "COMMAND")]
    pub reset_command: Option<String>,
    /// A shell command that reboots the host when nothing else has mended a device
    #[arg(long, value_name = "COMMAND")]
    pub reboot_command: Option<String>,
}

impl DeviceOptions {
    pub(crate) fn sysfs(&self) -> PathBuf {
        self.sysfs.clone().unwrap_or_else(|| "/sys".into())
    }

    /// The `dev` beside the sysfs tree, so that the two always describe one machine.
    pub(crate) fn dev(&self) -> PathBuf {
        self.sysfs().with_file_name("dev")
    }

    pub(crate) fn probe_timeout(&self) -> Duration {
        self.probe_timeout.unwrap_or(Duration::from_secs(60))
    }

    pub(crate) fn probe_interval(&self) -> Duration {
        self.probe_interval.unwrap_or(Duration::from_secs(600))
    }

    pub(crate) fn cool_down(&self) -> Duration {
        self.cool_down.unwrap_or(platform::COOL_DOWN)
    }
}
