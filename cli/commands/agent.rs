//! `gfxfarm agent`.

use gfxfarm_agent::{Agent, Options};

use crate::exit::{Exit, Result};
use crate::interrupt;

#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    options: Options,
}

impl Serve {
    pub async fn run(self) -> Result {
        let stop = interrupt::token()?;
        let token = self.options.token()?;
        Agent::start(self.options, token).await?.serve(stop).await?;
        Ok(Exit::Success)
    }
}
