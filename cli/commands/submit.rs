//! `gfxfarm submit`: hands a job to a farm.

use gfxfarm_jobs::id::RunId;

use crate::exit::{Exit, Failure, Result};
use crate::farm::Farm;
use crate::job::JobArgs;
use crate::output::{Stream, note, say};
use crate::report::{ReportFlags, Reports};
use crate::signing::SigningService;
use crate::{interrupt, watch};

#[derive(clap::Args)]
pub struct Submit {
    #[command(flatten)]
    job: JobArgs,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    service: SigningService,
}

impl Submit {
    pub async fn run(self) -> Result {
        let reports = self.waiting.open()?;
        let job = self.job.load()?.prepare()?;
        let farm = self.service.connect()?;
        self.waiting.start(&farm, reports, job.submit(&farm)).await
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
            return Err(Failure::input("--json, --junit and --html need --wait"));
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
