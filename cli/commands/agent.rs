//! `gfxfarm agent`.

use gfxfarm_agent::{LogOptions, Options, Upkeep};

use crate::exit::{Exit, Result};
use crate::output::say;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Serve {
    #[command(subcommand)]
    upkeep: Option<Upkeep>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    pub log: LogOptions,
}

impl Serve {
    pub async fn run(self) -> Result {
        match self.upkeep {
            Some(upkeep) => say(upkeep.run().await?)?,
            None => gfxfarm_agent::serve(self.options).await?,
        }
        Ok(Exit::Success)
    }
}
