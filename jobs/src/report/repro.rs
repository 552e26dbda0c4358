//! A shell script that runs a case with the command and environment that it had.

use std::collections::BTreeMap;

use super::causes::describe_attempt;
use super::{AttemptReport, CaseReport, SUITE_CASE};
use crate::id::RunId;
use crate::job::{BUILD_PLACEHOLDER, Job, JobError, JobSource};
use crate::suite::{Command, Kind};
use crate::text::{one_line, quoted};
use crate::wire::{ShardLog, ShardSummary};

pub struct Repro<'a> {
    pub run: &'a RunId,
    pub case: &'a CaseReport,
    pub attempt: &'a AttemptReport,
    pub shard: &'a ShardSummary,
    /// After [`ShardLog::keep_only`].
    pub log: &'a ShardLog,
    pub source: &'a JobSource,
    /// Keeps the other cases of its process, for a failure that depends on order.
    pub whole_shard: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ReproError {
    #[error(transparent)]
    Job(#[from] JobError),
    #[error("the shard's suite is not in the run's job")]
    Mismatch,
}

impl Repro<'_> {
    pub fn script(&self) -> Result<String, ReproError> {
        let Repro { run, case, attempt, shard, log, source, whole_shard } = *self;
        let kind = self.kind()?;
        let comment = |text: String| format!("# {}", one_line(&text, 300));
        let mut lines = vec![
            "#!/bin/sh".to_owned(),
            comment(format!("{} ({}) in run {run}", case.name, case.origin())),
            comment(describe_attempt(attempt)),
            comment(format!("Run this in the directory of {}.", source.file)),
            "set -e".to_owned(),
        ];
        if let Some(build) = shard.build {
            lines.push(format!(": \"${{BUILD:?must name the unpacked build {build}}}\""));
        }
        lines.push("WORK=$PWD SCRATCH=$(mktemp -d)".to_owned());
        let mut commands: Vec<_> = log.processes.iter().map(|it| it.command.clone()).collect();
        if !whole_shard && case.name != SUITE_CASE {
            commands = commands.into_iter().map(|it| kind.narrow(it, &case.name)).collect();
        }
        commands.dedup();
        lines.extend(commands.iter().map(|command| invocation(command, log)));
        Ok(lines.join("\n"))
    }

    fn kind(&self) -> Result<Box<dyn Kind>, ReproError> {
        let (job, choice) = (Job::parse(self.source)?, &self.shard.choice);
        let outline = job.suites.iter().find(|it| it.name == choice.suite);
        let (outline, entry) =
            outline.zip(job.targets.get(choice.entry)).ok_or(ReproError::Mismatch)?;
        let suite = job.resolve(outline, entry, choice.variant.as_deref(), BUILD_PLACEHOLDER)?;
        let part = suite.parts.into_iter().find(|part| part.name == choice.part);
        Ok(part.ok_or(ReproError::Mismatch)?.kind)
    }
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
    let program = match command.is_internal() {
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
