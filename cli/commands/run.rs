//! `gfxfarm run`: a job on this machine's devices, from submission to verdict.

use std::path::PathBuf;

use crate::exit::Result;
use crate::interrupt;
use crate::job::{JobArgs, RunOptions};
use crate::local::{Fleet, LocalFarm};
use crate::output::Stream;
use crate::report::ReportFlags;
use crate::selection::SelectionFlags;

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    job: JobArgs,
    /// Keep the run, its logs and the cases' durations here, and not in a temporary directory
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    reports: ReportFlags,
    #[command(flatten)]
    fleet: Fleet,
}

impl Run {
    pub async fn run(self) -> Result {
        let mut reports = self.reports.open(Stream::Out)?;
        let mut job = self.job.load()?.prepare()?;
        reports.name_builds(job.loaded.build_names());
        job.is_local = true;
        let needs_gpu = job.loaded.job.names_a_gpu();
        let stop = interrupt::token()?;
        let local = LocalFarm::open(self.state.as_deref()).await?;
        let (selection, priority) = (self.selection.selection(Vec::new()), self.selection.priority);
        let options = RunOptions { change: None, selection, priority };
        let submit = async |farm: &_| job.submit(farm, options).await;
        local
            .with(async |it| it.run_to_end(&self.fleet, needs_gpu, reports, &stop, submit).await)
            .await
    }
}
