//! `gfxfarm cancel`.

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::RunState;

use crate::exit::{Exit, Result};
use crate::farm::Connection;
use crate::output::say;

#[derive(clap::Args)]
pub struct Cancel {
    run: RunId,
    #[command(flatten)]
    connection: Connection,
}

impl Cancel {
    pub async fn run(self) -> Result {
        let run = self.connection.with(async |farm| farm.client.cancel(&self.run).await).await?;
        let state = if run.state == RunState::Finished { "had finished" } else { "is cancelled" };
        say(format_args!("Run {} {state}: {}", run.run, run.counts))?;
        Ok(Exit::Success)
    }
}
