//! `gfxfarm audit`.

use std::time::Duration;

use crate::exit::{Exit, Result};
use crate::farm::Service;
use crate::output::{JsonFlag, moment, table};

#[derive(clap::Args)]
pub struct Audit {
    /// How far back to look, such as 7d [default: the latest 10,000 changes]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    since: Option<Duration>,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    service: Service,
}

impl Audit {
    pub async fn run(self) -> Result {
        let entries = self.service.connect()?.client.audit(self.since).await?;
        let rows = entries.iter().cloned().map(|it| [moment(it.at), it.who, it.action, it.subject]);
        self.json.answer(&entries, table(["WHEN", "WHO", "ACTION", "SUBJECT"], rows))?;
        Ok(Exit::Success)
    }
}
