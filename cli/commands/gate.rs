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
    /// Follow the run to its end first, and then the control run of any new failures
    #[arg(long)]
    wait: bool,
    /// Record nothing and run nothing again; a `read` token may do this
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
        let request = GateRequest {
            baseline: self.baseline.clone(),
            rules: policy.map(|it| it.job.gate),
            reads_machine_failure: true,
        };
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

    /// This machine's agents are started only if there is something to run again.
    async fn decide_here(
        &self,
        local: &mut LocalFarm,
        request: &GateRequest,
    ) -> Result<GateReport> {
        if !self.dry_run {
            let preview = local.farm().client.gate_dry_run(&self.run, request).await?;
            let has = |change| preview.changes.contains_key(&change);
            let has_had_control = !preview.controls.is_empty() && !preview.awaits_control;
            let wants_control = preview.baseline.is_some() && has(Change::NewFailure);
            if has(Change::Unmeasured) || (wants_control && !has_had_control) {
                local.start_agents(&self.fleet, false).await?;
            }
        }
        self.decide(local.farm(), request).await
    }

    async fn decide(&self, farm: &Farm, request: &GateRequest) -> Result<GateReport> {
        let is_local = self.connection.state.is_some();
        if self.wait && !is_local {
            watch::until_ended(farm, &self.run).await?;
        }
        if self.dry_run {
            return farm.client.gate_dry_run(&self.run, request).await;
        }
        // A local farm ends with this command, so nothing else would finish its control.
        let waits_for_control = self.wait || is_local;
        loop {
            let report = farm.client.gate(&self.run, request).await?;
            if report.verdict.is_none() && !report.measurements.is_empty() {
                note("Some cases look slower, so both builds are being timed again");
            } else if report.awaits_control && waits_for_control {
                note("Some cases newly fail, so the last good build is being run where they did");
            } else {
                return Ok(report);
            }
            let controls = report.controls.iter().filter(|_| waits_for_control);
            for run in report.measurements.iter().chain(controls) {
                watch::until_ended(farm, run).await?;
            }
        }
    }
}
