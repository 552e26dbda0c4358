//! `gfxfarm submit`: hands a job to a farm.

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::wire::{DeviceChoice, ProposedChange};

use crate::exit::{Exit, Failure, Result};
use crate::farm::Farm;
use crate::job::{JobArgs, RunOptions};
use crate::output::{Stream, note, say};
use crate::report::{ReportFlags, Reports};
use crate::selection::SelectionFlags;
use crate::signing::SigningService;
use crate::{interrupt, watch};

#[derive(clap::Args)]
pub struct Submit {
    #[command(flatten)]
    job: JobArgs,
    /// The pull request that the build is of. Its earlier run of this job is cancelled
    #[arg(long, value_name = "ID")]
    change: Option<String>,
    /// The change's commit
    #[arg(long, value_name = "SHA", requires = "change")]
    commit: Option<String>,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    selection: SelectionFlags,
    /// Run only on this agent, or on one device of it
    #[arg(long = "device", value_name = "AGENT[/ID]", help_heading = "One-off runs")]
    devices: Vec<DeviceChoice>,
    #[command(flatten)]
    service: SigningService,
}

impl Submit {
    pub async fn run(self) -> Result {
        let reports = self.waiting.open()?;
        let job = self.job.load()?.prepare()?;
        let farm = self.service.connect()?;
        let options = RunOptions {
            change: self.change.map(|id| ProposedChange { id, commit: self.commit }),
            selection: self.selection.selection(self.devices),
            priority: self.selection.priority,
        };
        self.waiting.start(&farm, reports, job.submit(&farm, options)).await
    }
}

/// What a command that makes a run on a service does next.
#[derive(clap::Args)]
pub struct Waiting {
    /// Follow the run to its end, and exit with its verdict
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    pub reports: ReportFlags,
}

impl Waiting {
    pub fn open(&self) -> Result<Reports> {
        if !self.wait && self.reports.names_a_file() {
            return Err(Failure::input("--json, --junit, --html and --share need --wait"));
        }
        self.reports.open(Stream::Err)
    }

    /// Standard output gets the run's id and nothing else.
    pub async fn start(
        &self,
        farm: &Farm,
        reports: Reports,
        submit: impl Future<Output = Result<RunId>>,
    ) -> Result {
        let stop = interrupt::token()?;
        let run = interrupt::until(&stop, submit).await?;
        if !self.reports.takes_stdout() {
            say(&run)?;
        }
        if !self.wait {
            return Ok(Exit::Success);
        }
        let follow = async {
            watch::until_ended(farm, &run).await?;
            reports.write(farm, &run).await
        };
        stop.run_until_cancelled(follow).await.unwrap_or_else(|| {
            note(format_args!("Run {run} goes on; `gfxfarm cancel {run}` ends it"));
            Ok(Exit::Inconclusive)
        })
    }
}
