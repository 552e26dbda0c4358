//! How a command reaches a controller, and what it can ask of one.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::path::{Path, PathBuf};

use gfxfarm_agent::client::{Client, Transport};
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::{CaseReport, Report};
use gfxfarm_jobs::signing::SecretKey;
use gfxfarm_jobs::wire::{CaseQuery, Evidence, EvidenceRef, RunSummary, ShardSummary};

use crate::exit::{Exit, Failure, Result};
use crate::local::LocalFarm;
use crate::output::quoted;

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
        let client = Client::with(&self.controller, &token, &self.transport)?;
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
    pub async fn report(&self, run: &RunId) -> Result<Report> {
        Ok(self.client.get(&format!("/v1/runs/{run}/report")).await?)
    }

    pub async fn insist_on_end(&self, run: &RunId) -> Result<()> {
        let summary: RunSummary = self.client.get(&format!("/v1/runs/{run}")).await?;
        let message = format!("run {run} is still open");
        summary.verdict.map(drop).ok_or(Failure { exit: Exit::Inconclusive, message })
    }

    pub async fn html(&self, run: &RunId) -> Result<Vec<u8>> {
        let mut body = self.client.stream(&format!("/v1/runs/{run}/report.html"), &()).await?;
        let mut page = Vec::new();
        while let Some(chunk) = body.chunk().await? {
            page.extend_from_slice(chunk.as_ref());
        }
        Ok(page)
    }

    pub async fn shards(&self, run: &RunId) -> Result<Vec<ShardSummary>> {
        Ok(self.client.get(&format!("/v1/runs/{run}/shards")).await?)
    }

    pub async fn cancel(&self, run: &RunId) -> Result<RunSummary> {
        Ok(self.client.post(&format!("/v1/runs/{run}/cancel"), &()).await?)
    }

    pub async fn retry(&self, run: &RunId) -> Result<RunId> {
        let new: RunSummary = self.client.post(&format!("/v1/runs/{run}/retry"), &()).await?;
        Ok(new.run)
    }

    /// Every case of a run, or those of one name.
    pub async fn cases(&self, run: &RunId, name: Option<&str>) -> Result<Cases> {
        let query = CaseQuery { name: name.map(str::to_owned) };
        let mut body = self.client.stream(&format!("/v1/runs/{run}/cases"), &query).await?;
        let mut spool = zstd::Encoder::new(tempfile::tempfile()?, 1)?;
        let mut count = 0;
        while let Some(chunk) = body.chunk().await? {
            count += chunk.as_ref().iter().filter(|&&byte| byte == b'\n').count() as u64;
            spool.write_all(chunk.as_ref())?;
        }
        Ok(Cases { count, spool: spool.finish()? })
    }

    pub async fn evidence(&self, reference: EvidenceRef) -> Result<Evidence> {
        let list: Vec<Evidence> = self.client.get_packed(reference.blob).await?;
        let evidence = list.into_iter().nth(reference.index as usize);
        evidence.ok_or_else(|| Failure::operating("an agent sent less evidence than it named"))
    }
}

/// Cases kept on disk, since there can be millions.
pub struct Cases {
    pub count: u64,
    spool: File,
}

impl Cases {
    /// Each call starts again from the first.
    pub fn iter(&self) -> io::Result<impl Iterator<Item = io::Result<CaseReport>>> {
        (&self.spool).rewind()?;
        let lines = BufReader::new(zstd::Decoder::new(&self.spool)?).lines();
        Ok(lines.map(|line| Ok(serde_json::from_str(&line?)?)))
    }
}
