//! `gfxfarm cancel`.

use gfxfarm_jobs::report::RunState;

use crate::exit::{Exit, Result};
use crate::farm::{Connection, Farm};
use crate::output::say;
use crate::run_name::RunName;

#[derive(clap::Args)]
pub struct Cancel {
    run: RunName,
    #[command(flatten)]
    connection: Connection,
}

impl Cancel {
    pub async fn run(self) -> Result {
        let cancel = async |farm: &Farm| farm.client.cancel(&self.run.find(farm).await?).await;
        let run = self.connection.with(cancel).await?;
        let state = if run.state == RunState::Finished { "had finished" } else { "is cancelled" };
        say(format_args!("Run {} {state}: {}", run.run, run.counts))?;
        Ok(Exit::Success)
    }
}
