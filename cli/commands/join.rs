//! `gfxfarm join`.

use crate::exit::{Exit, Result};

#[derive(clap::Args)]
#[group(skip)]
pub struct Join {
    #[command(flatten)]
    join: gfxfarm_agent::Join,
}

impl Join {
    pub async fn run(self) -> Result {
        self.join.run(Some("agent")).await?;
        Ok(Exit::Success)
    }
}
