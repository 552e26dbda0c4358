//! `gfxfarm gate`: whether a run's build may go on, and why.

use std::path::PathBuf;

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::job::GateRules;
use gfxfarm_jobs::text::suggestion;
use gfxfarm_jobs::wire::{Change, GateReport, GateRequest};

use crate::exit::{Failure, Result};
use crate::farm::{Connection, Farm};
use crate::job::JobArgs;
use crate::local::{self, Fleet, LocalFarm};
use crate::output::note;
use crate::report::{AnswerFlags, decision, markdown};
use crate::run_name::RunName;
use crate::{interrupt, watch};

#[derive(clap::Args)]
pub struct Gate {
    run: RunName,
    /// Compare with this run, or with this channel's newest judged run of the job, and not with the
    /// last one of its line that passed the gate
    #[arg(long, value_name = "RUN|CHANNEL")]
    baseline: Option<RunName>,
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
        let rules = policy.map(|it| it.job.gate);
        let report = match &self.connection.state {
            None => {
                let farm = self.connection.service.connect()?;
                let (run, request) = self.request(&farm, rules).await?;
                interrupt::until(&stop, self.decide(&farm, &run, &request)).await?
            }
            Some(state) => {
                let local = LocalFarm::open(Some(local::existing(state)?)).await?;
                local
                    .with(async |local| {
                        let (run, request) = self.request(local.farm(), rules).await?;
                        interrupt::until(&stop, self.decide_here(local, &run, &request)).await
                    })
                    .await?
            }
        };
        answer.write(&report, decision::text(&report), || markdown::gate(&report))?;
        Ok(report.verdict.into())
    }

    async fn request(&self, farm: &Farm, rules: Option<GateRules>) -> Result<(RunId, GateRequest)> {
        let run = self.run.find(farm).await?;
        let mut request =
            GateRequest { rules, reads_newer_changes: true, ..GateRequest::default() };
        let Some(name) = &self.baseline else { return Ok((run, request)) };
        let channels =
            Vec::from_iter(farm.client.channels().await?.into_iter().map(|it| it.channel));
        request.baseline_channel = channels.iter().find(|it| it.as_str() == name.as_str()).cloned();
        if request.baseline_channel.is_some() {
            farm.client.require_lines("a channel as the baseline").await?;
        } else {
            let hint = suggestion(name.as_str(), channels.iter().map(|it| it.as_str()));
            let with_hint = |it: Failure| Failure {
                message: format!("--baseline is no channel, and {}{hint}", it.message),
                ..it
            };
            request.baseline = Some(name.find(farm).await.map_err(with_hint)?);
        }
        Ok((run, request))
    }

    /// This machine's agents are started only if there is something to run again.
    async fn decide_here(
        &self,
        local: &mut LocalFarm,
        run: &RunId,
        request: &GateRequest,
    ) -> Result<GateReport> {
        if !self.dry_run {
            let preview = local.farm().client.gate_dry_run(run, request).await?;
            let has = |change| preview.changes.contains_key(&change);
            let has_had_control = !preview.controls.is_empty() && !preview.awaits_control;
            let wants_control = preview.baseline.is_some() && has(Change::NewFailure);
            let wants_listing = preview.tags.is_side_run() && has(Change::Vanished);
            if has(Change::Unmeasured) || wants_listing || (wants_control && !has_had_control) {
                local.start_agents(&self.fleet, false).await?;
            }
        }
        self.decide(local.farm(), run, request).await
    }

    async fn decide(&self, farm: &Farm, run: &RunId, request: &GateRequest) -> Result<GateReport> {
        let is_local = self.connection.state.is_some();
        if self.wait && !is_local {
            watch::until_ended(farm, run).await?;
        }
        if self.dry_run {
            return farm.client.gate_dry_run(run, request).await;
        }
        // A local farm ends with this command, so nothing else would finish its control.
        let waits_for_control = self.wait || is_local;
        loop {
            let report = farm.client.gate(run, request).await?;
            if report.verdict.is_none() && !report.measurements.is_empty() {
                note("Some cases look slower, so both builds are being timed again");
            } else if report.verdict.is_none() && report.listing.is_some() {
                note("The baseline had other variables, so its build is being listed with these");
            } else if report.awaits_control && waits_for_control {
                note("Some cases newly fail, so the last good build is being run where they did");
            } else {
                return Ok(report);
            }
            let controls = report.controls.iter().filter(|_| waits_for_control);
            for run in report.listing.iter().chain(&report.measurements).chain(controls) {
                watch::until_ended(farm, run).await?;
            }
        }
    }
}
