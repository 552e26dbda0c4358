//! What is written when a run has ended: JSON, JUnit, and a summary for people.

mod causes;
mod json;
mod junit;
mod summary;

use std::path::PathBuf;

use gfxfarm_jobs::id::RunId;

pub use self::causes::{describe_attempt, describe_finding, telling_attempt};
use self::summary::Summary;
pub use self::summary::is_cpu_only;
use crate::exit::{Failure, Result};
use crate::farm::Farm;
use crate::output::{Destination, Stream, is_dash};

#[derive(clap::Args)]
#[command(next_help_heading = "Reports")]
pub struct ReportFlags {
    /// Write the report as JSON; with `-` or no FILE, standard output holds that alone
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    json: Option<PathBuf>,
    /// Write every case as JUnit XML; with `-` or no FILE, standard output holds that alone
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    junit: Option<PathBuf>,
    /// Put the cases that simply passed or were skipped into the JSON as well
    #[arg(long)]
    all_cases: bool,
}

/// Open destinations, waiting for a run to end.
pub struct Reports {
    json: Option<Destination>,
    junit: Option<Destination>,
    all_cases: bool,
    summary: Stream,
}

impl ReportFlags {
    pub fn names_a_file(&self) -> bool {
        self.json.is_some() || self.junit.is_some()
    }

    pub fn takes_stdout(&self) -> bool {
        self.json.iter().chain(&self.junit).any(|path| is_dash(path))
    }

    /// Done before the run, so that a bad path costs no work and no older report is left to be
    /// taken for this one.
    pub fn open(&self, summary: Stream) -> Result<Reports> {
        if self.json.is_some() && self.json == self.junit {
            return Err(Failure::input("--json and --junit cannot go to the same place"));
        }
        Ok(Reports {
            json: self.json.as_deref().map(Destination::open).transpose()?,
            junit: self.junit.as_deref().map(Destination::open).transpose()?,
            all_cases: self.all_cases,
            summary: if self.takes_stdout() { Stream::Err } else { summary },
        })
    }
}

impl Reports {
    pub async fn write(self, farm: &Farm, run: &RunId) -> Result {
        let report = farm.report(run).await?;
        let wants_all = self.junit.is_some() || self.all_cases && self.json.is_some();
        let cases = match wants_all || report.counts.total <= summary::MAX_TIMED_CASES {
            true => Some(farm.cases(run, None).await?),
            false => None,
        };
        if let Some(cases) = cases.as_ref().filter(|_| report.verdict.is_some())
            && cases.count != report.counts.total
        {
            let (count, total) = (cases.count, report.counts.total);
            return Err(Failure::operating(format!("only {count} of the {total} cases arrived")));
        }
        let summary = Summary::gather(farm, &report, cases.as_ref()).await?;
        // First, so that a full disk does not also cost the verdict.
        self.summary.line(&summary.render(self.summary))?;
        match (self.json, &cases) {
            (Some(json), Some(cases)) if self.all_cases => {
                json.write(|out| json::write(out, &report, cases.iter()?))?;
            }
            (Some(json), _) => {
                json.write(|out| json::write(out, &report, report.cases.iter().map(Ok)))?;
            }
            (None, _) => {}
        }
        if let Some((junit, cases)) = self.junit.zip(cases) {
            junit.write(|out| junit::write(out, &report, &cases))?;
        }
        Ok(report.verdict.into())
    }
}
