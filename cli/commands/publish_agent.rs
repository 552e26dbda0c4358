//! `gfxfarm publish-agent`.

use std::fs;
use std::path::PathBuf;

use gfxfarm_jobs::wire::AgentRelease;

use crate::exit::{Exit, Failure, Result};
use crate::farm::Service;
use crate::output::say;
use crate::signing::read_key;

#[derive(clap::Args)]
pub struct PublishAgent {
    /// gfxfarm-agent for Linux or Windows, as deploy/release makes it
    #[arg(required = true)]
    programs: Vec<PathBuf>,
    /// A secret key that signs nothing else, since an agent is not confined as tests are
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    #[command(flatten)]
    service: Service,
}

impl PublishAgent {
    pub async fn run(self) -> Result {
        let (key, farm) = (read_key(&self.key)?, self.service.connect()?);
        for path in &self.programs {
            let program = fs::read(path).map_err(Failure::reading(path))?;
            let release = AgentRelease::sign(&program, &key).map_err(Failure::reading(path))?;
            farm.client.publish_agent(&release, program).await?;
            say(format_args!("Published {} for {}", release.version, release.platform))?;
        }
        Ok(Exit::Success)
    }
}
