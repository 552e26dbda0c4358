//! `gfxfarm status`: the list of runs, or what one is doing.

use std::cmp::Reverse;

use gfxfarm_jobs::report::{RunState, Verdict};
use gfxfarm_jobs::text::list;
use gfxfarm_jobs::wire::{RunQuery, RunSummary};

use crate::exit::{Exit, Failure, Result};
use crate::farm::{Connection, Farm};
use crate::output::{JsonFlag, moment, note, quoted, say, table};
use crate::run_name::RunName;
use crate::watch::describe;

#[derive(clap::Args)]
pub struct Status {
    /// With a run, the exit code is its verdict
    run: Option<RunName>,
    /// Only the runs of the job of this name
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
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
        let status = farm.client.status(&run.find_in_job(farm, self.job.clone()).await?).await?;
        let mut text = runs_table(std::slice::from_ref(&status.summary));
        text.extend(status.work.iter().map(|work| format!("\n  {}", describe(work))));
        if status.summary.verdict == Some(Verdict::Inconclusive) {
            let flags = farm.flags.clone().unwrap_or_default();
            text += &format!("\n`gfxfarm report{flags} {}` says why.", status.summary.run);
        }
        self.json.answer(&status, text)?;
        Ok(status.summary.verdict.into())
    }

    async fn list(&self, farm: &Farm) -> Result {
        let mut pages = farm.client.runs(RunQuery { job: self.job.clone(), ..RunQuery::default() });
        let mut runs = pages.next().await?.unwrap_or_default();
        while self.all
            && let Some(page) = pages.next().await?
        {
            runs.extend(page);
        }
        // An open run comes with the first page, however old it is.
        runs.sort_by_key(|summary| Reverse(summary.submitted_at));
        if let Some(job) = self.job.as_ref().filter(|_| runs.is_empty()) {
            return Err(Failure::input(format_args!("no job called {job} has a run")));
        }
        let has_older = pages.next().await?.is_some();
        farm.warn_of_damage().await?;
        self.json.answer(&runs, runs_table(&runs))?;
        if has_older {
            let mut flags = farm.flags.clone().unwrap_or_default();
            flags.extend(self.job.iter().map(|job| format!(" --job {}", quoted(job))));
            let line =
                format!("Older runs are left out; `gfxfarm status --all{flags}` lists them.");
            if self.json.takes_stdout() { note(line) } else { say(line)? }
        }
        Ok(Exit::Success)
    }
}

fn runs_table(runs: &[RunSummary]) -> String {
    let row = |run: &RunSummary| {
        let state = match (run.state, run.verdict) {
            (RunState::Finished, Some(verdict)) => verdict.to_string(),
            _ if run.queued => "queued".to_owned(),
            (state, _) => state.to_string(),
        };
        let cases = format!("{} of {}", run.counts, run.counts.total);
        let (id, about) = (run.run.to_string(), list(run.tags.phrases()));
        [id, run.job.clone(), moment(run.submitted_at), state, cases, about]
    };
    table(["RUN", "JOB", "SUBMITTED", "STATE", "CASES", "OF"], runs.iter().map(row))
}
