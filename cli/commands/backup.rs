//! `gfxfarm backup` and `gfxfarm restore`.

use std::path::PathBuf;

use gfxfarm_controller::{Copied, Storage};

use crate::exit::{Exit, Result};
use crate::output::say;

#[derive(clap::Args)]
pub struct Backup {
    /// Where to put it; an earlier backup there is brought up to date
    directory: PathBuf,
    /// Copy the database alone, for a blob store that is kept safe in another way
    #[arg(long)]
    no_blobs: bool,
    #[command(flatten)]
    storage: Storage,
}

#[derive(clap::Args)]
pub struct Restore {
    /// What `gfxfarm backup` wrote
    directory: PathBuf,
    #[command(flatten)]
    storage: Storage,
}

impl Backup {
    pub async fn run(self) -> Result {
        let Copied { database, runs, blobs } =
            self.storage.back_up(&self.directory, !self.no_blobs).await?;
        say(format_args!(
            "Backed up {database} to {} (runs: {runs}, new blobs: {blobs})",
            self.directory.display()
        ))?;
        Ok(Exit::Success)
    }
}

impl Restore {
    pub async fn run(self) -> Result {
        let Copied { database, runs, blobs } = self.storage.restore(&self.directory).await?;
        let token = self.storage.state.join("admin.token");
        say(format_args!(
            "Restored into {database} (runs: {runs}, blobs: {blobs}); a new admin token is in {}",
            token.display()
        ))?;
        Ok(Exit::Success)
    }
}
