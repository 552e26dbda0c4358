//! How a command reaches a controller.

use std::fs;
use std::path::{Path, PathBuf};

use gfxfarm_agent::client::Transport;
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::signing::SecretKey;
use gfxfarm_jobs::wire::{Damage, RunSummary};

use crate::client::Client;
use crate::exit::{Exit, Failure, Result};
use crate::local::LocalFarm;
use crate::output::{note, one_line, quoted};

const DEFAULT_URL: &str = "http://127.0.0.1:7400";

/// A controller that runs as a service.
#[derive(clap::Args)]
#[command(next_help_heading = "Reaching the farm")]
pub struct Service {
    /// The controller
    #[arg(long, value_name = "URL", env = "GFXFARM_URL", default_value = DEFAULT_URL)]
    controller: String,
    /// A file that holds the token, in place of GFXFARM_TOKEN
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    #[command(flatten)]
    pub transport: Transport,
}

impl Service {
    pub fn connect(&self) -> Result<Farm> {
        let token = token(self.token_file.as_deref())?;
        let client = Client::new(&self.controller, &token, &self.transport)?;
        let mut flags = String::new();
        if std::env::var("GFXFARM_URL").as_deref().unwrap_or(DEFAULT_URL) != self.controller {
            flags += &format!(" --controller {}", quoted(&self.controller));
        }
        flags.extend(self.token_file.iter().map(|file| path_flag("--token-file", file)));
        flags.extend(self.transport.ca.iter().map(|ca| path_flag("--ca", ca.file())));
        flags.extend(self.transport.allow_plain_http.then_some(" --allow-plain-http"));
        Ok(Farm { client, key: None, flags: Some(flags) })
    }
}

pub fn path_flag(flag: &str, path: &Path) -> String {
    format!(" {flag} {}", quoted(&path.to_string_lossy()))
}

/// A token is never an argument, which other users of the machine could read.
fn token(file: Option<&Path>) -> Result<String> {
    let text = match file {
        Some(file) => fs::read_to_string(file).map_err(Failure::reading(file))?,
        None => std::env::var("GFXFARM_TOKEN").unwrap_or_default(),
    };
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Err(Failure::input(
            "no token: set GFXFARM_TOKEN or give --token-file \
             (a controller's first start writes admin.token to its state directory)",
        )),
        token => Ok(token.to_owned()),
    }
}

/// A service, or the record that `gfxfarm run --state` left.
#[derive(clap::Args)]
pub struct Connection {
    #[command(flatten)]
    pub service: Service,
    /// Use what `gfxfarm run --state DIR` kept, with no service
    #[arg(long, value_name = "DIR")]
    pub state: Option<PathBuf>,
}

impl Connection {
    pub async fn with<T>(&self, work: impl AsyncFnOnce(&Farm) -> Result<T>) -> Result<T> {
        match &self.state {
            Some(state) => {
                LocalFarm::reopen(state).await?.with(async |local| work(local.farm()).await).await
            }
            None => work(&self.service.connect()?).await,
        }
    }
}

pub struct Farm {
    pub client: Client,
    /// Signs the jobs and builds that are sent.
    pub key: Option<SecretKey>,
    /// What a later command needs to reach this farm; `None` if the farm will be gone by then.
    pub flags: Option<String>,
}

impl Farm {
    pub async fn require_ended(&self, run: &RunId) -> Result<RunSummary> {
        let summary = self.client.status(run).await?.summary;
        if summary.verdict.is_some() {
            return Ok(summary);
        }
        Err(Failure { exit: Exit::Inconclusive, message: format!("run {run} is still open") })
    }

    pub async fn warn_of_damage(&self) -> Result<()> {
        for Damage { what, why } in self.client.damaged().await? {
            note(one_line(&format!("warning: {what} is set aside: {why}"), 1000));
        }
        Ok(())
    }
}
