//! `pytest` suites. A short script starts pytest with a plugin that speaks gfxfarm's own events,
//! so the environment under test needs nothing installed.

use std::io::BufRead;
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};
use serde::Deserialize;

use super::command::LastLine;
use super::native::NativeReader;
use super::{
    Asker, CaseEvent, Command, Context, Exit, Kind, Launch, ListError, Lister, Listing, NamedPath,
    Next, Part, Reader, SettingError, SuiteError,
};
use crate::device::Os;
use crate::result::CaseIndex;
use crate::text::{one_line, printable};

const RUNNER: &str = include_str!("runner.py");
/// Where the runner's CASES is among the interpreter's arguments.
const CASES_ARGUMENT: usize = 4;
const CASE_MARK: &str = "gfxfarm-case ";
/// pytest has ended in a way that its tests explain.
const DONE_MARK: &str = "gfxfarm-done ";
const NO_PYTEST: Exit = Exit::Code(100);
const ADVICE: &str =
    "this Python has no pytest 7 or later; install it, or name another in `python`";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    python: Option<PathBuf>,
    paths: Vec<String>,
    #[serde(default)]
    args: Vec<String>,
    cwd: Option<PathBuf>,
}

impl Settings {
    pub fn into_parts(self) -> Result<Vec<Part>, SettingError> {
        if self.paths.is_empty() || self.paths.iter().any(String::is_empty) {
            let message = "name the files or directories that hold the tests".into();
            return Err(SettingError { key: "paths", message });
        }
        Ok(Part::only(self))
    }

    /// With no cases, it lists them.
    fn command(&self, context: &Context, cases: Option<&IndexMap<&str, CaseIndex>>) -> Command {
        let usual = if context.os == Os::Windows { "python" } else { "python3" };
        let program = self.python.clone().unwrap_or_else(|| usual.into());
        let build = context.build.as_deref().unwrap_or(Path::new("")).to_string_lossy();
        let cache = format!("cache_dir={}", context.scratch.join("pytest").display());
        let cases = serde_json::json!(cases).to_string();
        let own = ["-Bu", "-c", RUNNER, &build, &cases, "-o", &cache].map(String::from);
        let given = self.paths.iter().chain(&self.args).chain(&context.args).cloned();
        Command {
            is_hosts: context.is_hosts(&program),
            program,
            args: own.into_iter().chain(given).collect(),
            cwd: self.cwd.clone(),
            ..Command::default()
        }
    }
}

impl Kind for Settings {
    fn paths(&self) -> Vec<NamedPath> {
        let base = self.cwd.clone().unwrap_or_default();
        let file = |path: &String| base.join(path.split("::").next().unwrap_or(path));
        let tests = self.paths.iter().map(|path| NamedPath::required("paths", &file(path)));
        (self.cwd.iter().map(|cwd| NamedPath::required("cwd", cwd)).chain(tests))
            .chain(self.python.iter().map(|python| NamedPath::program("python", python)))
            .chain(NamedPath::words("args", &self.args))
            .collect()
    }

    fn shares_process(&self) -> bool {
        true
    }

    /// The machine's Python has a say in the listing, so it is never kept for a later run.
    fn lister(&self) -> Option<&Path> {
        Some(Path::new("pytest"))
    }

    fn list(&self, context: &Context) -> Result<Lister, SuiteError> {
        let command = self.command(context, None);
        Ok(Lister::Explore(Box::new(|asker| list(command, asker))))
    }

    fn launches(
        &self,
        context: &Context,
        listing: &Listing,
        cases: &[CaseIndex],
    ) -> Result<Vec<Launch>, SuiteError> {
        // What a command line holds beside the runner, however its names must be quoted.
        let room = if context.os == Os::Windows { 10_000 } else { 120_000 };
        let (mut batches, mut used) = (Vec::<IndexMap<_, _>>::new(), 0);
        for &case in cases {
            let name = listing.names[case as usize].as_str();
            let bytes = serde_json::json!({ name: case }).to_string().len();
            used += bytes;
            match batches.last_mut() {
                Some(batch) if used <= room => drop(batch.insert(name, case)),
                _ => {
                    batches.push([(name, case)].into());
                    used = bytes;
                }
            }
        }
        let launch = |batch: &IndexMap<&str, CaseIndex>| {
            let cases = Vec::from_iter(batch.values().copied());
            let reader = Box::new(PytestReader { cases: cases.clone(), ..PytestReader::default() });
            Launch { cases, commands: vec![self.command(context, Some(batch))], reader }
        };
        Ok(batches.iter().map(launch).collect())
    }

    /// A name only chooses among the tests that the job's own arguments collect.
    fn first_unknown_case<'a>(
        &self,
        _: &Context,
        _: &[&'a str],
    ) -> Result<Option<&'a str>, SuiteError> {
        Ok(None)
    }

    fn narrow(&self, mut command: Command, case: &str) -> Command {
        if let Some(cases) = command.args.get_mut(CASES_ARGUMENT) {
            *cases = serde_json::json!({ case: 0 }).to_string();
        }
        command
    }
}

fn list(command: Command, asker: &mut dyn Asker) -> Result<Listing, ListError> {
    let mut answer = asker.ask(command)?;
    if answer.exit == NO_PYTEST {
        return Err(ListError::Unsupported(ADVICE.into()));
    }
    let unreadable = |why: String| SuiteError(format!("cannot read the listing: {why}"));
    let (mut names, mut is_done) = (IndexSet::<String>::new(), false);
    for line in (&mut answer.stdout).split(b'\n') {
        let line = line.map_err(|error| unreadable(error.to_string()))?;
        let line = String::from_utf8_lossy(&line);
        is_done |= line.contains(DONE_MARK);
        if let Some((_, name)) = line.split_once(CASE_MARK) {
            let name = serde_json::from_str(name).map_err(|_| unreadable(one_line(name, 200)))?;
            names.insert(name);
        }
    }
    if !is_done || answer.exit.is_crash() {
        answer.success()?;
        return Err(SuiteError("pytest ended before it had collected its tests".into()).into());
    }
    Ok(Vec::from_iter(names).into())
}

#[derive(Default)]
struct PytestReader {
    cases: Vec<CaseIndex>,
    has_events: bool,
    is_done: bool,
    last_line: LastLine,
}

impl Reader for PytestReader {
    fn line(&mut self, line: &str, events: &mut Vec<CaseEvent>) {
        NativeReader.line(line, events);
        self.has_events |= !events.is_empty();
        self.is_done |= line.contains(DONE_MARK);
        if events.is_empty() {
            self.last_line.see(&printable(line));
        }
    }

    fn exited(&mut self, exit: Exit, events: &mut Vec<CaseEvent>) -> Next {
        if exit == NO_PYTEST && !self.has_events {
            let refuse = |&case| [CaseEvent::Began(case), CaseEvent::unsupported(ADVICE)];
            events.extend(self.cases.iter().flat_map(refuse));
        } else if !self.is_done || exit.is_crash() {
            events.push(CaseEvent::SuiteFailed(format!("pytest {}", self.last_line.after(exit))));
        }
        Next::Done
    }
}
