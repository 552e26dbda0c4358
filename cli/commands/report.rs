//! `gfxfarm report`: a run's results, so far or in the end.

use crate::exit::Result;
use crate::farm::{Connection, Farm};
use crate::output::Stream;
use crate::report::ReportFlags;
use crate::run_name::RunName;
use crate::watch;

#[derive(clap::Args)]
pub struct Report {
    run: RunName,
    /// Follow the run to its end first
    #[arg(long, conflicts_with = "state")]
    wait: bool,
    #[command(flatten)]
    reports: ReportFlags,
    #[command(flatten)]
    connection: Connection,
}

impl Report {
    pub async fn run(self) -> Result {
        let reports = self.reports.open(Stream::Out)?;
        let report = async |farm: &Farm| {
            let run = self.run.find(farm).await?;
            if self.wait {
                watch::until_ended(farm, &run).await?;
            }
            reports.write(farm, &run).await
        };
        self.connection.with(report).await
    }
}
