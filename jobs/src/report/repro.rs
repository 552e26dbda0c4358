//! A shell script that runs a case on any machine, with the command and the job's variables that it had.

use std::collections::BTreeMap;

use super::causes::describe_attempt;
use super::{AttemptReport, CaseReport, SUITE_CASE};
use crate::device::PIN_VARIABLES;
use crate::id::RunId;
use crate::job::{BUILD_PLACEHOLDER, Job, JobError, JobSource};
use crate::suite::{Command, Kind};
use crate::text::{one_line, quoted};
use crate::wire::{ShardLog, ShardSummary};

const SEARCH_PATHS: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];

/// A directory that only the agent had, and the script's variable for it.
type Place<'a> = (&'a str, &'a str);
type Variables = BTreeMap<String, String>;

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
        let (kind, job_env) = self.suite()?;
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
        lines.extend(commands.iter().map(|command| invocation(command, log, &job_env)));
        Ok(lines.join("\n"))
    }

    /// With the variables that the job gives it.
    fn suite(&self) -> Result<(Box<dyn Kind>, Variables), ReproError> {
        let (job, choice) = (Job::parse(self.source)?, &self.shard.choice);
        let outline = job.suites.iter().find(|it| it.name == choice.suite);
        let (outline, entry) =
            outline.zip(job.targets.get(choice.entry)).ok_or(ReproError::Mismatch)?;
        let suite = job.resolve(outline, entry, choice.variant.as_deref(), BUILD_PLACEHOLDER)?;
        let part = suite.parts.into_iter().find(|part| part.name == choice.part);
        Ok((part.ok_or(ReproError::Mismatch)?.kind, suite.env))
    }
}

fn invocation(command: &Command, log: &ShardLog, job_env: &Variables) -> String {
    let mut places = vec![(log.work.as_str(), "WORK"), (&log.scratch, "SCRATCH")];
    places.extend(log.build.iter().map(|build| (build.as_str(), "BUILD")));
    places.retain(|(place, _)| !place.is_empty());
    let word = |text: &str| portable(text, &places);

    let assign = |name: &str, value: &str| format!("{}={}", quoted(name), word(value));
    let mut env = BTreeMap::new();
    for (name, value) in &log.env {
        let is_the_jobs = job_env.contains_key(name) || name.starts_with("GFXFARM_");
        let own = is_the_jobs.then(|| assign(name, value));
        env.insert(name.as_str(), own.or_else(|| from_agent(name, value, &places)));
    }
    let own =
        command.env.iter().map(|(name, it)| (&**name, it.as_ref().map(|it| assign(name, it))));
    env.extend(own);
    env.extend(PIN_VARIABLES.map(|name| (name, Some(from_reader(name)))));
    let env = env.into_values().flatten();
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

/// Of a variable that the agent chose, only the directories that the script has too will do.
fn from_agent(name: &str, value: &str, places: &[Place]) -> Option<String> {
    let is_identifier = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_in_a_place = |entry: &&str| places.iter().any(|(place, _)| entry.starts_with(place));
    let kept = Vec::from_iter(value.split(':').filter(is_in_a_place)).join(":");
    is_identifier.then(|| match portable(&kept, places) {
        _ if kept.is_empty() => from_reader(name),
        kept if SEARCH_PATHS.contains(&name) => format!("{name}={kept}\"${{{name}:+:${name}}}\""),
        kept => format!("{name}={kept}"),
    })
}

/// Passes the reader's own value on, if there is one.
fn from_reader(name: &str) -> String {
    format!("${{{name}+\"{name}=${name}\"}}")
}

/// Quotes a word, with a shell variable for each place.
fn portable(text: &str, places: &[Place]) -> String {
    let Some(((place, variable), others)) = places.split_first() else { return quoted(text) };
    if text.is_empty() {
        return quoted(text);
    }
    let piece =
        |piece: &str| if piece.is_empty() { String::new() } else { portable(piece, others) };
    text.split(place).map(piece).collect::<Vec<_>>().join(&format!("\"${variable}\""))
}
