//! `gfxfarm prune`, `pin` and `unpin`: which runs a farm keeps.

use std::time::Duration;

use bytesize::ByteSize;
use gfxfarm_jobs::text::count;
use gfxfarm_jobs::wire;

use crate::exit::{Exit, Result};
use crate::farm::{Connection, Farm};
use crate::output::JsonFlag;
use crate::run_name::RunName;

#[derive(clap::Args)]
pub struct Prune {
    /// Such as 90d
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    older_than: Duration,
    /// Only say which runs would go
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    connection: Connection,
}

impl Prune {
    pub async fn run(self) -> Result {
        let request =
            wire::Prune { older_than_seconds: self.older_than.as_secs(), dry_run: self.dry_run };
        let ask = async |farm: &Farm| farm.client.prune(&request).await;
        let pruned = self.connection.with(ask).await?;
        let (runs, spared) = (count(pruned.runs.len(), "run"), pruned.spared.len());
        let mut lines = Vec::from_iter(pruned.runs.iter().map(ToString::to_string));
        let verb = if self.dry_run { "Would delete" } else { "Deleted" };
        lines.push(format!("{verb} {runs}, sparing {spared} pinned, or in use as a baseline or for an open question."));
        if !self.dry_run {
            let [freed, unused] = [pruned.deleted_bytes, pruned.unused_bytes].map(ByteSize);
            lines.push(format!(
                "Freed {freed} of blobs; {unused} more can go once it has lain unused for a day."
            ));
        }
        self.json.answer(&pruned, lines.join("\n"))?;
        Ok(Exit::Success)
    }
}

#[derive(clap::Args)]
pub struct Pin {
    run: RunName,
    #[command(flatten)]
    connection: Connection,
}

impl Pin {
    pub async fn set_pinned(self, is_pinned: bool) -> Result {
        self.connection
            .with(async |farm| farm.client.set_pinned(&self.run.find(farm).await?, is_pinned).await)
            .await?;
        Ok(Exit::Success)
    }
}
