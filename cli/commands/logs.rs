//! `gfxfarm logs`: what programs printed, and the evidence kept with a failure.

use gfxfarm_jobs::report::CaseReport;
use gfxfarm_jobs::report::causes::{describe_attempt, describe_finding};
use gfxfarm_jobs::wire::{Evidence, ProcessLog, ShardSummary};

use crate::exit::{Exit, Result};
use crate::farm::{Connection, Farm};
use crate::lookup::{AttemptLog, CaseFilter};
use crate::output::{note, say};
use crate::run_name::RunName;

#[derive(clap::Args)]
pub struct Logs {
    run: RunName,
    /// Show each attempt of this case, in place of every shard's log
    case: Option<String>,
    #[command(flatten)]
    filter: CaseFilter,
    #[command(flatten)]
    connection: Connection,
}

impl Logs {
    pub async fn run(self) -> Result {
        self.connection.with(async |farm| self.show(farm).await).await?;
        Ok(Exit::Success)
    }

    async fn show(&self, farm: &Farm) -> Result<()> {
        let run = self.run.find(farm).await?;
        let shards = farm.client.shards(&run).await?;
        let Some(name) = &self.case else {
            let shards = shards.iter().filter(|shard| self.filter.admits_shard(shard));
            return show_shards(farm, shards).await;
        };
        for case in self.filter.find(farm, &run, name).await? {
            show_case(farm, &case, &shards).await?;
        }
        Ok(())
    }
}

async fn show_shards(farm: &Farm, shards: impl Iterator<Item = &ShardSummary>) -> Result<()> {
    let logs: Vec<_> = shards.filter_map(|shard| Some((shard, shard.log?))).collect();
    if logs.is_empty() {
        note("There is no such log; a shard sends its log when it ends");
    }
    for (ShardSummary { number, name, device, .. }, log) in logs {
        say(format_args!("==> shard {number}: {name}, run by {device}"))?;
        let log = farm.client.shard_log(log).await?;
        log.processes.iter().try_for_each(show_process)?;
    }
    Ok(())
}

fn show_process(process: &ProcessLog) -> Result<()> {
    say(format_args!("$ {}", process.command_line()))?;
    show_output(&process.output)
}

fn show_output(output: &str) -> Result<()> {
    output.lines().try_for_each(say)
}

async fn show_case(farm: &Farm, case: &CaseReport, shards: &[ShardSummary]) -> Result<()> {
    let status = case.status.map_or("undecided".to_owned(), |status| status.to_string());
    say(format_args!("==> {} ({}): {status}", case.name, case.origin()))?;
    case.reason.iter().try_for_each(say)?;
    case.findings.iter().map(describe_finding).try_for_each(say)?;
    let mut shown = Vec::new();
    for (number, attempt) in (1..).zip(&case.attempts) {
        say(format_args!("--> attempt {number}: {}", describe_attempt(attempt)))?;
        if let Some(reference) = attempt.evidence {
            show_evidence(&farm.client.evidence(reference).await?)?;
            continue;
        }
        // An attempt with no evidence has only its process's whole output, which is shown once
        // for each outcome.
        if shown.contains(&attempt.outcome) {
            continue;
        }
        shown.push(attempt.outcome);
        if let Some(found) = AttemptLog::of(farm, case, attempt, shards).await? {
            found.log.processes.iter().try_for_each(show_process)?;
        }
    }
    Ok(())
}

fn show_evidence(evidence: &Evidence) -> Result<()> {
    show_output(&evidence.output)?;
    evidence.kernel_log.iter().try_for_each(|line| say(format_args!("kernel: {line}")))?;
    evidence.samples.iter().try_for_each(say)?;
    evidence.versions.iter().try_for_each(|(what, it)| say(format_args!("{what}: {it}")))?;
    let dump = |digest| say(format_args!("core dump: {digest}, which `gfxfarm fetch` saves"));
    evidence.core_dump.map_or(Ok(()), dump)
}
