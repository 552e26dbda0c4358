//! The flags of `gfxfarm agent`.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use bytesize::ByteSize;
use gfxfarm_jobs::id::AgentName;
use gfxfarm_jobs::signing::PublicKey;

use crate::client::Transport;
use crate::join::{Enrolment, joined_state};
use crate::{Choices, Error};

pub(crate) const TOKEN_VARIABLE: &str = "GFXFARM_TOKEN";

#[derive(Clone, Debug, clap::Args)]
#[group(id = "agent_options")]
pub struct Options {
    /// The controller to work for, unless this machine has joined a farm
    #[arg(
        long,
        value_name = "URL",
        env = "GFXFARM_URL",
        default_value = "",
        hide_default_value = true
    )]
    pub controller: String,
    #[command(flatten)]
    pub transport: Transport,
    /// Run only what this public key has signed
    #[arg(long, value_name = "KEY")]
    pub publisher: Option<PublicKey>,
    /// A file that holds the token, in place of GFXFARM_TOKEN
    #[arg(long, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// This host's name in the farm [default: its host name]
    #[arg(long)]
    pub name: Option<AgentName>,
    /// Where to keep builds, working directories and unsent reports
    #[arg(long, value_name = "DIR", default_value_os_t = Options::default().state)]
    pub state: PathBuf,
    /// A label that a job's targets can ask for
    #[arg(long = "label", value_name = "LABEL")]
    pub labels: Vec<String>,
    /// A variable of the agent's environment that tests get too
    #[arg(long, value_name = "NAME")]
    pub pass_env: Vec<String>,
    /// Offer the processor, and no GPU
    #[arg(long)]
    pub cpu: bool,
    /// Exit after this long without work [default: 10s]
    #[arg(long, value_name = "TIME", num_args = 0..=1, default_missing_value = "10s", value_parser = humantime::parse_duration)]
    pub ephemeral: Option<Duration>,
    /// The disk space for builds and job files
    #[arg(long, value_name = "SIZE", default_value_t = Options::default().cache_size)]
    pub cache_size: ByteSize,
    /// An absolute path at which to keep them, in place of the state directory.
    #[arg(skip)]
    pub shared_cache: Option<PathBuf>,
    #[command(flatten)]
    pub devices: DeviceOptions,
    #[command(flatten)]
    pub choices: Choices,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            controller: String::new(),
            transport: Transport::default(),
            publisher: None,
            token_file: None,
            name: None,
            state: joined_state().unwrap_or_else(|| "gfxfarm-agent-state".into()),
            labels: Vec::new(),
            pass_env: Vec::new(),
            cpu: false,
            ephemeral: None,
            cache_size: ByteSize::gib(64),
            shared_cache: None,
            devices: DeviceOptions::default(),
            choices: Choices::default(),
        }
    }
}

impl Options {
    /// The token that this machine joined with, else the one in `--token-file`, else in `GFXFARM_TOKEN`.
    pub fn token(&self) -> Result<String, Error> {
        if let Some(joined) = Enrolment::load(&self.state)? {
            return Ok(joined.token);
        }
        let text = match &self.token_file {
            Some(path) => {
                fs::read_to_string(path).map_err(Error::bad_path("--token-file", path))?
            }
            None => env::var(TOKEN_VARIABLE).unwrap_or_default(),
        };
        match text.trim_start_matches('\u{feff}').trim() {
            "" => Err(Error::NoToken),
            token => Ok(token.to_owned()),
        }
    }
}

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

    /// The same for `proc`, where other programs' use of a GPU shows.
    #[cfg(unix)]
    pub(crate) fn proc(&self) -> PathBuf {
        self.sysfs().with_file_name("proc")
    }

    pub(crate) fn probe_timeout(&self) -> Duration {
        self.probe_timeout.unwrap_or(Duration::from_secs(60))
    }

    pub(crate) fn probe_interval(&self) -> Duration {
        self.probe_interval.unwrap_or(Duration::from_secs(600))
    }

    pub(crate) fn cool_down(&self) -> Duration {
        self.cool_down.unwrap_or(crate::platform::COOL_DOWN)
    }
}
