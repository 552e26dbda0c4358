//! `gfxfarm gate`: whether a run's build may go on, and why.

use std::path::PathBuf;

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::wire::{Change, GateReport, GateRequest};

use crate::exit::Result;
use crate::farm::{Connection, Farm};
use crate::job::JobArgs;
use crate::local::{self, Fleet, LocalFarm};
use crate::output::note;
use crate::report::{AnswerFlags, decision, markdown};
use crate::{interrupt, watch};

#[derive(clap::Args)]
pub struct Gate {
    run: RunId,
    /// Compare with this run, not with the last one of the job and its variables that passed the gate
    #[arg(long, value_name = "RUN")]
    baseline: Option<RunId>,
    /// Use this job file's `gate:` block, not the one that the run was submitted with
    #[arg(long, value_name = "JOB")]
    policy: Option<PathBuf>,
    /// Follow the run to its end first
    #[arg(long, conflicts_with = "state")]
    wait: bool,
    /// Record nothing and measure nothing again; a `read` token may do this
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    answer: AnswerFlags,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    fleet: Fleet,
}

impl Gate {
    pub async fn run(self) -> Result {
        let (answer, stop) = (self.answer.open()?, interrupt::token()?);
        let policy = self.policy.clone().map(|job| JobArgs::from(job).load()).transpose()?;
        let request =
            GateRequest { baseline: self.baseline.clone(), rules: policy.map(|it| it.job.gate) };
        let report = match &self.connection.state {
            None => {
                let farm = self.connection.service.connect()?;
                interrupt::until(&stop, self.decide(&farm, &request)).await?
            }
            Some(state) => {
                let local = LocalFarm::open(Some(local::existing(state)?)).await?;
                local
                    .with(async |local| {
                        interrupt::until(&stop, self.decide_here(local, &request)).await
                    })
                    .await?
            }
        };
        answer.write(&report, decision::text(&report), || markdown::gate(&report))?;
        Ok(report.verdict.into())
    }

    /// This machine's agents are started only if there is something to measure.
    async fn decide_here(
        &self,
        local: &mut LocalFarm,
        request: &GateRequest,
    ) -> Result<GateReport> {
        if !self.dry_run {
            let preview = local.farm().client.gate_dry_run(&self.run, request).await?;
            if preview.changes.contains_key(&Change::Unmeasured) {
                local.start_agents(&self.fleet, false).await?;
            }
        }
        self.decide(local.farm(), request).await
    }

    async fn decide(&self, farm: &Farm, request: &GateRequest) -> Result<GateReport> {
        if self.wait {
            watch::until_ended(farm, &self.run).await?;
        }
        if self.dry_run {
            return farm.client.gate_dry_run(&self.run, request).await;
        }
        loop {
            let report = farm.client.gate(&self.run, request).await?;
            if report.verdict.is_some() || report.measurements.is_empty() {
                return Ok(report);
            }
            note("Some cases look slower, so both builds are being timed again");
            for run in &report.measurements {
                watch::until_ended(farm, run).await?;
            }
        }
    }
}
