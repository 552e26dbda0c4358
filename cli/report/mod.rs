//! What is written when a run has ended: JSON, JUnit, HTML, and a summary for people.

mod answer;
pub mod bisection;
mod causes;
pub mod comparison;
pub mod decision;
mod json;
mod junit;
pub mod markdown;
mod repeats;
mod share;
mod summary;

use std::collections::BTreeSet;
use std::path::PathBuf;

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::RunState;
use gfxfarm_jobs::text::list;

pub use self::answer::AnswerFlags;
use self::share::Share;
use self::summary::Summary;
use crate::client::SpooledReport;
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
    /// Write a page that needs no other file; with `-` or no FILE, standard output holds that alone
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    html: Option<PathBuf>,
    /// Leave the cases that simply passed or were skipped out of the JUnit, which GitLab limits to 30 MB
    #[arg(long, requires = "junit")]
    junit_without_passes: bool,
    /// Write FILE.md and FILE.html for a bug tracker: card, driver, build and failures, with no names or paths
    #[arg(long, value_name = "FILE")]
    share: Option<PathBuf>,
    /// Put the cases that simply passed or were skipped into the JSON as well
    #[arg(long)]
    all_cases: bool,
}

/// Open destinations, waiting for a run to end.
pub struct Reports {
    json: Option<Destination>,
    junit: Option<Destination>,
    html: Option<Destination>,
    share: Option<Share>,
    junit_without_passes: bool,
    all_cases: bool,
    summary: Stream,
}

impl ReportFlags {
    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.json, &self.junit, &self.html, &self.share].into_iter().flatten()
    }

    pub fn names_a_file(&self) -> bool {
        self.paths().next().is_some()
    }

    pub fn takes_stdout(&self) -> bool {
        self.paths().any(|path| is_dash(path))
    }

    /// Done first, so that a bad path costs no work and no older report is left to be
    /// taken for this one.
    pub fn open(&self, summary: Stream) -> Result<Reports> {
        if BTreeSet::from_iter(self.paths()).len() < self.paths().count() {
            return Err(Failure::input("two reports cannot go to the same place"));
        }
        Ok(Reports {
            json: self.json.as_deref().map(Destination::open).transpose()?,
            junit: self.junit.as_deref().map(Destination::open).transpose()?,
            html: self.html.as_deref().map(Destination::open).transpose()?,
            share: self.share.as_deref().map(Share::open).transpose()?,
            junit_without_passes: self.junit_without_passes,
            all_cases: self.all_cases,
            summary: if self.takes_stdout() { Stream::Err } else { summary },
        })
    }
}

impl Reports {
    /// For a shared report, since the farm knows an unpublished build only by its digest.
    pub fn name_builds(&mut self, names: Vec<String>) {
        if let Some(share) = &mut self.share {
            share.builds = names;
        }
    }

    pub async fn write(self, farm: &Farm, run: &RunId) -> Result {
        let SpooledReport { head: report, cases: notable } = farm.client.report(run).await?;
        let selection = report.tags.selection.clone().unwrap_or_default();
        let wants_all = selection.repeat.is_some()
            || self.junit.is_some() && !self.junit_without_passes
            || self.all_cases && self.json.is_some();
        let cases = match wants_all || report.counts.total <= summary::MAX_TIMED_CASES {
            true => Some(farm.client.cases(run, None).await?),
            false => None,
        };
        if let Some(cases) = cases.as_ref().filter(|_| report.verdict.is_some())
            && cases.count() != report.counts.total
        {
            let (count, total) = (cases.count(), report.counts.total);
            return Err(Failure::operating(format!("only {count} of the {total} cases arrived")));
        }
        let summary = Summary::gather(farm, &report, &notable, cases.as_ref()).await?;
        // First, so that a full disk does not also cost the verdict.
        self.summary.line(&summary.render(self.summary))?;
        if let Some(json) = self.json {
            let listed = cases.as_ref().filter(|_| self.all_cases).unwrap_or(&notable);
            json.write(|out| json::write(out, &report, listed))?;
        }
        if let Some(junit) = self.junit {
            let listed = cases.as_ref().filter(|_| !self.junit_without_passes).unwrap_or(&notable);
            junit.write(|out| junit::write(out, &report, listed))?;
        }
        if let Some(share) = self.share {
            share.write(farm, &report, &notable).await?;
        }
        if let Some(html) = self.html {
            let page = farm.client.report_page(run).await?;
            html.write(|out| out.write_all(&page))?;
        }
        // Which cases a program has is known only once a device has listed them.
        if report.state == RunState::Finished
            && report.counts.total == 0
            && !selection.patterns.is_empty()
        {
            return Err(Failure::input(format_args!(
                "no case matches --case {}",
                list(&selection.patterns)
            )));
        }
        Ok(report.verdict.into())
    }
}
