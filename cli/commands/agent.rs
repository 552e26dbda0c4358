//! `gfxfarm agent`.

use gfxfarm_agent::Options;

use crate::exit::{Exit, Result};

#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    options: Options,
}

impl Serve {
    pub async fn run(self) -> Result {
        gfxfarm_agent::serve(self.options).await?;
        Ok(Exit::Success)
    }
}
