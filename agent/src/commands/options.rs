//! The flags of `gfxfarm agent`.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use bytesize::ByteSize;
use gfxfarm_jobs::id::AgentName;
use gfxfarm_jobs::signing::PublicKey;

use super::enrolment::{Enrolment, joined_state};
use crate::client::Transport;
use crate::devices::{DeviceOptions, TOKEN_VARIABLE};
use crate::error::Error;
use crate::host::HostOptions;
use crate::owner::Choices;
use crate::sandbox::SandboxOptions;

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

    /// Applies the stored enrolment, if there is one. Flags that contradict it are refused, so that
    /// none can send its token elsewhere or replace its pinned key.
    pub(crate) fn enrolled(mut self) -> Result<Options, Error> {
        let Some(joined) = Enrolment::load(&self.state)? else {
            let why = "name the controller, or `join` a farm first".to_owned();
            let missing = Error::BadOption { flag: "--controller", why };
            return if self.controller.is_empty() { Err(missing) } else { Ok(self) };
        };
        let is_elsewhere =
            !["", &joined.controller].contains(&self.controller.trim_end_matches('/'));
        let clashes = [
            ("--controller", is_elsewhere),
            ("--token-file", self.token_file.is_some()),
            ("--name", self.name.as_ref().is_some_and(|name| *name != joined.agent)),
            ("--publisher", self.publisher.as_ref().is_some_and(|key| *key != joined.publisher)),
        ];
        if let Some((flag, _)) = clashes.into_iter().find(|&(_, clashes)| clashes) {
            let (state, farm) = (self.state.display(), joined.controller);
            let why = format!("{state} has joined {farm}, which settles this; use another --state");
            return Err(Error::BadOption { flag, why });
        }
        self.choices.volunteer = true;
        Ok(Options {
            controller: joined.controller,
            transport: joined.transport,
            publisher: Some(joined.publisher),
            name: Some(joined.agent),
            ..self
        })
    }

    pub(crate) fn for_host<'a>(&'a self, agent_name: &'a str) -> HostOptions<'a> {
        let sandbox = SandboxOptions {
            share: &self.choices.share,
            state: &self.state,
            token_file: self.token_file.as_deref(),
        };
        HostOptions {
            agent_name,
            devices: &self.devices,
            pass_env: &self.pass_env,
            sandbox: self.choices.confines().then_some(sandbox),
            is_private: self.choices.volunteer,
        }
    }
}
