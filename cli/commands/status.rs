//! `gfxfarm status`: the list of runs, or what one is doing.

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::RunState;
use gfxfarm_jobs::wire::{RunStatus, RunSummary};

use crate::exit::{Exit, Result};
use crate::farm::{Connection, Farm};
use crate::output::{JsonFlag, moment, table};
use crate::watch::describe;

#[derive(clap::Args)]
pub struct Status {
    /// With a run, the exit code is its verdict
    run: Option<RunId>,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    connection: Connection,
}

impl Status {
    pub async fn run(self) -> Result {
        self.connection.with(async |farm| self.show(farm).await).await
    }

    async fn show(&self, farm: &Farm) -> Result {
        let Some(run) = &self.run else {
            let runs: Vec<RunSummary> = farm.client.get("/v1/runs").await?;
            self.json.answer(&runs, runs_table(&runs))?;
            return Ok(Exit::Success);
        };
        let status: RunStatus = farm.client.get(&format!("/v1/runs/{run}")).await?;
        let mut text = runs_table(std::slice::from_ref(&status.summary));
        text.extend(status.work.iter().map(|work| format!("\n  {}", describe(work))));
        self.json.answer(&status, text)?;
        Ok(status.summary.verdict.into())
    }
}

fn runs_table(runs: &[RunSummary]) -> String {
    let row = |run: &RunSummary| {
        let state = match (run.state, run.verdict) {
            (RunState::Finished, Some(verdict)) => verdict.to_string(),
            (state, _) => state.to_string(),
        };
        let cases = format!("{} of {}", run.counts, run.counts.total);
        [run.run.to_string(), run.job.clone(), moment(run.submitted_at), state, cases]
    };
    table(["RUN", "JOB", "SUBMITTED", "STATE", "CASES"], runs.iter().map(row))
}
