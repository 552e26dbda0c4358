//! `gfxfarm status`: the list of runs, or what one is doing.

use std::cmp::Reverse;
use std::collections::HashSet;

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::RunState;
use gfxfarm_jobs::wire::RunSummary;

use crate::exit::{Exit, Result};
use crate::farm::{Connection, Farm};
use crate::output::{JsonFlag, moment, note, say, table};
use crate::watch::describe;

#[derive(clap::Args)]
pub struct Status {
    /// With a run, the exit code is its verdict
    run: Option<RunId>,
    /// List every run, and not only the open ones and the newest that have ended
    #[arg(long, conflicts_with = "run")]
    all: bool,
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
        let Some(run) = &self.run else { return self.list(farm).await };
        let status = farm.client.status(run).await?;
        let mut text = runs_table(std::slice::from_ref(&status.summary));
        text.extend(status.work.iter().map(|work| format!("\n  {}", describe(work))));
        self.json.answer(&status, text)?;
        Ok(status.summary.verdict.into())
    }

    async fn list(&self, farm: &Farm) -> Result {
        let (runs, has_older) = if self.all {
            (all_runs(farm).await?, false)
        } else {
            let recent = farm.client.recent_runs().await?;
            let older = farm.client.older_runs(&recent).next().await?;
            (recent, older.is_some())
        };
        farm.warn_of_damage().await?;
        self.json.answer(&runs, runs_table(&runs))?;
        if has_older {
            let flags = farm.flags.as_deref().unwrap_or_default();
            let line =
                format!("Older runs are left out; `gfxfarm status --all{flags}` lists them.");
            if self.json.takes_stdout() { note(line) } else { say(line)? }
        }
        Ok(Exit::Success)
    }
}

/// Newest first.
async fn all_runs(farm: &Farm) -> Result<Vec<RunSummary>> {
    let mut runs = farm.client.recent_runs().await?;
    let mut pages = farm.client.older_runs(&runs);
    let recent: HashSet<RunId> = runs.iter().map(|summary| summary.run.clone()).collect();
    while let Some(page) = pages.next().await? {
        runs.extend(page.into_iter().filter(|summary| !recent.contains(&summary.run)));
    }
    // An open run comes with the first page, however old it is.
    runs.sort_by_key(|summary| Reverse(summary.submitted_at));
    Ok(runs)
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
