//! `gfxfarm repro`: a shell script that runs a case with the command and environment that it had.

use std::collections::BTreeMap;

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::job::{BUILD_PLACEHOLDER, Job, JobSource};
use gfxfarm_jobs::report::SUITE_CASE;
use gfxfarm_jobs::suite::{Command, Kind};
use gfxfarm_jobs::wire::{ShardLog, ShardSummary};

use crate::exit::{Exit, Failure, Result};
use crate::farm::{Connection, Farm};
use crate::history::{CaseFilter, Trace};
use crate::output::{note, one_line, quoted, say};
use crate::report::{describe_attempt, telling_attempt};

#[derive(clap::Args)]
pub struct Repro {
    run: RunId,
    case: String,
    /// Keep the other cases of its process, for a failure that depends on order
    #[arg(long)]
    whole_shard: bool,
    #[command(flatten)]
    filter: CaseFilter,
    #[command(flatten)]
    connection: Connection,
}

impl Repro {
    pub async fn run(self) -> Result {
        say(self.connection.with(async |farm| self.script(farm).await).await?)?;
        Ok(Exit::Success)
    }

    async fn script(&self, farm: &Farm) -> Result<String> {
        let cases = self.filter.find(farm, &self.run, &self.case).await?;
        let case = &cases[0];
        if cases.len() > 1 {
            note(format_args!("Showing {}; --suite, --variant and --target choose", case.origin()));
        }
        let unknown = || Failure::input(format_args!("no command is on record for {}", case.name));
        let attempt = telling_attempt(case).or(case.attempts.last()).ok_or_else(unknown)?;
        let shards = farm.shards(&self.run).await?;
        let trace = Trace::of(farm, case, attempt, &shards).await?;
        let Trace { shard, log } =
            trace.filter(|trace| !trace.log.processes.is_empty()).ok_or_else(unknown)?;
        let source: JobSource = farm.client.get_packed(shard.job).await?;
        let kind = kind_of(&source, shard)?;

        let comment = |text: String| format!("# {}", one_line(&text, 300));
        let mut lines = vec![
            "#!/bin/sh".to_owned(),
            comment(format!("{} ({}) in run {}", case.name, case.origin(), self.run)),
            comment(describe_attempt(attempt)),
            comment(format!("Run this in the directory of {}.", source.file)),
            "set -e".to_owned(),
        ];
        if let Some(build) = shard.build {
            lines.push(format!(": \"${{BUILD:?must name the unpacked build {build}}}\""));
        }
        lines.push("WORK=$PWD SCRATCH=$(mktemp -d)".to_owned());
        let mut commands: Vec<_> = log.processes.iter().map(|it| it.command.clone()).collect();
        if !self.whole_shard && case.name != SUITE_CASE {
            commands = commands.into_iter().map(|it| kind.narrow(it, &case.name)).collect();
        }
        commands.dedup();
        lines.extend(commands.iter().map(|command| invocation(command, &log)));
        Ok(lines.join("\n"))
    }
}

fn kind_of(source: &JobSource, shard: &ShardSummary) -> Result<Box<dyn Kind>> {
    let (job, choice) = (Job::parse(source)?, &shard.choice);
    let mismatch = || Failure::operating("the shard's suite is not in the run's job");
    let outline = job.suites.iter().find(|it| it.name == choice.suite).ok_or_else(mismatch)?;
    let entry = job.targets.get(choice.entry).ok_or_else(mismatch)?;
    let suite = job.resolve(outline, entry, choice.variant.as_deref(), BUILD_PLACEHOLDER)?;
    let part = suite.parts.into_iter().find(|part| part.name == choice.part);
    Ok(part.ok_or_else(mismatch)?.kind)
}

fn invocation(command: &Command, log: &ShardLog) -> String {
    let mut places = vec![(log.work.as_str(), "WORK"), (&log.scratch, "SCRATCH")];
    places.extend(log.build.iter().map(|build| (build.as_str(), "BUILD")));
    places.retain(|(place, _)| !place.is_empty());
    let word = |text: &str| portable(text, &places);

    let mut env: BTreeMap<_, _> = log.env.iter().map(|(name, it)| (name, Some(it))).collect();
    env.extend(command.env.iter().map(|(name, value)| (name, value.as_ref())));
    let env =
        env.into_iter().filter_map(|(name, it)| Some(format!("{}={}", quoted(name), word(it?))));
    let program = match command.args.first().is_some_and(|first| first == "internal") {
        true => "\"$(command -v gfxfarm)\"".to_owned(),
        // It is relative to the working directory whatever the command's `cwd`.
        false if command.program.is_relative() && command.program.components().count() > 1 => {
            format!("\"$WORK\"/{}", word(&command.program.to_string_lossy()))
        }
        false => word(&command.program.to_string_lossy()),
    };
    let words: Vec<_> =
        [program].into_iter().chain(command.args.iter().map(|it| word(it))).collect();
    let cwd = command.cwd.as_ref().map_or(".".to_owned(), |cwd| word(&cwd.to_string_lossy()));
    let lines = [format!("(cd {cwd} && env -i --")].into_iter().chain(env).chain([words.join(" ")]);
    lines.collect::<Vec<_>>().join(" \\\n  ") + ")"
}

/// Quotes a word, with a shell variable in place of each directory that only the agent had.
fn portable(text: &str, places: &[(&str, &str)]) -> String {
    let Some(((place, variable), others)) = places.split_first() else { return quoted(text) };
    if text.is_empty() {
        return quoted(text);
    }
    let piece =
        |piece: &str| if piece.is_empty() { String::new() } else { portable(piece, others) };
    text.split(place).map(piece).collect::<Vec<_>>().join(&format!("\"${variable}\""))
}
