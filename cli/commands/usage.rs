//! `gfxfarm usage`.

use std::time::Duration;

use gfxfarm_jobs::text::span;
use gfxfarm_jobs::wire::UsageRow;

use crate::exit::{Exit, Result};
use crate::farm::Connection;
use crate::output::{JsonFlag, table};

#[derive(clap::Args)]
pub struct Usage {
    /// Count the runs that ended within this time
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = humantime::parse_duration)]
    since: Duration,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    connection: Connection,
}

impl Usage {
    pub async fn run(self) -> Result {
        let usage = self.connection.with(async |farm| farm.client.usage(self.since).await).await?;
        let tables = usage.groups().map(|(kind, rows)| {
            table([&kind.to_uppercase(), "BUSY", "QUEUED", "LOST"], rows.iter().map(row))
        });
        self.json.answer(&usage, tables.join("\n\n"))?;
        Ok(Exit::Success)
    }
}

fn row(row: &UsageRow) -> [String; 4] {
    let [busy, queued, lost] = row.times().map(|(_, seconds)| span(seconds));
    [row.name.clone(), busy, queued, lost]
}
