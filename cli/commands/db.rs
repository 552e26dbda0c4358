//! `gfxfarm db`: MIOpen's databases, without MIOpen.

use std::path::PathBuf;

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::miopen::db::{self, CheckReport, PruneOptions, PruneSummary};
use gfxfarm_jobs::report::Status;
use gfxfarm_jobs::report::causes::describe_finding;
use gfxfarm_jobs::result::{Finding, Severity};
use gfxfarm_jobs::text::count;

use super::db_merge::Merge;
use crate::exit::{Exit, Failure, Result};
use crate::farm::{Connection, Farm};
use crate::output::{JsonFlag, one_line};
use crate::run_name::RunName;

const MAX_EXAMPLES: usize = 5;

#[derive(clap::Subcommand)]
pub enum Db {
    /// Check that rows parse and that each pair of databases agrees; exit 1 on an error
    Check {
        /// A directory of databases, or one file of a pair
        path: PathBuf,
        #[command(flatten)]
        json: JsonFlag,
    },
    /// Write a copy without what the findings name
    Prune(Prune),
    /// Write a database pair for each pool from the rows that a run has tuned
    Merge(Merge),
}

#[derive(clap::Args)]
pub struct Prune {
    /// A directory of databases, or one file of a pair
    path: PathBuf,
    /// Where the copy goes; nothing is overwritten
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Remove exactly the pairs of key and solver that this run's findings name
    #[arg(long, value_name = "RUN")]
    from: Option<RunName>,
    /// Spare what a finding names if its kind, key or solver matches this wildcard pattern
    #[arg(long, value_name = "PATTERN")]
    keep: Vec<String>,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    connection: Connection,
}

impl Db {
    pub async fn run(self) -> Result {
        match self {
            Db::Check { path, json } => {
                let report = db::check(&path)?;
                json.answer(&report, checked(&report))?;
                Ok(if report.has_errors() { Exit::Failed } else { Exit::Success })
            }
            Db::Prune(prune) => prune.run().await,
            Db::Merge(merge) => merge.run().await,
        }
    }
}

impl Prune {
    async fn run(self) -> Result {
        let options = PruneOptions { keep: self.keep };
        let summary = match &self.from {
            None => db::prune(&self.path, &self.out, &options)?,
            Some(run) => {
                let read = async |farm: &Farm| {
                    findings_of_failed_cases(farm, &run.find(farm).await?).await
                };
                let findings = self.connection.with(read).await?;
                db::prune_findings(&self.path, &self.out, &findings, &options)?
            }
        };
        self.json.answer(&summary, pruned(&summary))?;
        Ok(if summary.left_out.is_empty() { Exit::Success } else { Exit::Failed })
    }
}

async fn findings_of_failed_cases(farm: &Farm, run: &RunId) -> Result<Vec<Finding>> {
    let report = farm.client.report(run).await?;
    if report.head.verdict.is_none() {
        return Err(Failure::input(format_args!("run {run} is still open")));
    }
    let mut findings = Vec::new();
    for case in report.cases.iter()? {
        let case = case?;
        if case.status == Some(Status::Failed) {
            // One that names no solver removes nothing.
            findings.extend(case.findings.into_iter().filter(|it| it.solver.is_some()));
        }
    }
    Ok(findings)
}

fn checked(report: &CheckReport) -> String {
    let mut lines = Vec::new();
    for database in &report.databases {
        let (find, perf) = (database.find_rows, database.perf_rows);
        let rows = format!("{}, {}", count(find, "find row"), count(perf, "perf row"));
        lines.push(format!("{}: {rows}", database.name));
    }
    for (kind, total) in &report.counts {
        let mut findings = report.findings.iter().filter(|it| it.kind == *kind).peekable();
        let is_error = findings.peek().is_some_and(|first| first.severity == Severity::Error);
        lines.push(format!("\n{}: {total} {kind}", if is_error { "error" } else { "warning" }));
        let examples = findings.take(MAX_EXAMPLES).map(describe_finding);
        lines.extend(examples.map(|example| format!("  {}", one_line(&example, 400))));
        if let rest @ 1.. = total.saturating_sub(MAX_EXAMPLES as u64) {
            lines.push(format!("  and {rest} more, which --json lists"));
        }
    }
    if report.findings.is_empty() {
        lines.push("No findings.".to_owned());
    }
    lines.join("\n")
}

fn pruned(summary: &PruneSummary) -> String {
    let written = summary.databases.iter().map(|it| {
        format!(
            "{}: wrote {} find and {} perf rows; removed {} find rows, {} perf rows and {} \
             entries; spared {}",
            it.name,
            it.find_rows,
            it.perf_rows,
            it.removed_find_rows,
            it.removed_perf_rows,
            it.removed_entries,
            count(it.kept_findings, "finding"),
        )
    });
    let left_out = summary.left_out.iter().map(|(name, why)| format!("{name}: left out; {why}"));
    written.chain(left_out).collect::<Vec<_>>().join("\n")
}
