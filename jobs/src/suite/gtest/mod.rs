//! `gtest` suites: googletest programs, named in the job or found through the build's ctest files.

mod cover;
pub(crate) mod ctest;
mod filter;
mod listing;
mod name;
mod plan;
mod program;
mod reader;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use self::filter::Filter;
use self::program::{Flavor, Program};
use self::reader::GtestReader;
use super::{
    Command, Context, Kind, Launch, Lister, Listing, NamedPath, Part, Placement, Query,
    SettingError, SuiteError,
};
use crate::result::CaseIndex;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    program: Option<PathBuf>,
    #[serde(default)]
    args: Vec<String>,
    cwd: Option<PathBuf>,
    #[serde(default)]
    filter: String,
    #[serde(default)]
    flavor: Flavor,
    ctest: Option<PathBuf>,
    category: Option<String>,
}

struct Gtest {
    source: Source,
    args: Vec<String>,
    filter: Option<Filter>,
    flavor: Flavor,
}

enum Source {
    Program { path: PathBuf, cwd: Option<PathBuf> },
    Ctest { dir: PathBuf, category: Option<String> },
}

impl Settings {
    pub fn into_parts(self) -> Result<Vec<Part>, SettingError> {
        let refuse = |key, message: &str| Err(SettingError { key, message: message.into() });
        let source = match (self.program, self.ctest) {
            (Some(_), Some(_)) => return refuse("ctest", "give `program` or `ctest`, not both"),
            (None, None) => return refuse("program", "a gtest suite needs `program` or `ctest`"),
            (Some(path), None) if path.as_os_str().is_empty() => {
                return refuse("program", "it is empty");
            }
            (Some(_), None) if self.category.is_some() => {
                return refuse("category", "it picks ctest entries, so it needs `ctest`");
            }
            (None, Some(_)) if self.cwd.is_some() => {
                return refuse("cwd", "ctest entries name their own directory");
            }
            (Some(path), None) => Source::Program { path, cwd: self.cwd },
            (None, Some(dir)) => Source::Ctest { dir, category: self.category },
        };
        let filter = (!self.filter.trim().is_empty())
            .then(|| Filter::parse(&self.filter))
            .transpose()
            .map_err(|message| SettingError { key: "filter", message })?;
        let command = Command { args: self.args.clone(), ..Command::default() };
        Program::new(command, filter.as_ref(), self.flavor)
            .map_err(|message| SettingError { key: "args", message })?;
        let kind = Box::new(Gtest { source, args: self.args, filter, flavor: self.flavor });
        Ok(vec![Part { name: "", placement: Placement::EachTarget, kind }])
    }
}

impl Gtest {
    fn program(&self, mut command: Command, context: &Context) -> Result<Program, String> {
        command.args.extend(self.args.iter().chain(&context.args).cloned());
        Program::new(command, self.filter.as_ref(), self.flavor)
    }

    /// The programs to run here, each with the note that tells its cases from the others'.
    fn programs(&self, context: &Context) -> Result<Vec<(Option<String>, Program)>, SuiteError> {
        match &self.source {
            Source::Program { path, cwd } => {
                let command =
                    Command { program: path.clone(), cwd: cwd.clone(), ..Command::default() };
                Ok(vec![(None, self.program(command, context).map_err(SuiteError)?)])
            }
            Source::Ctest { dir, category } => {
                let entries = ctest::pick(&context.work.join(dir), category.as_deref(), context)?;
                let several = entries.len() > 1;
                let program = |(name, command): (String, Command)| {
                    let program = (self.program(command, context))
                        .map_err(|why| SuiteError(format!("ctest entry {name}: {why}")))?;
                    Ok((several.then_some(name), program))
                };
                entries.into_iter().map(program).collect()
            }
        }
    }
}

impl Kind for Gtest {
    fn paths(&self) -> Vec<NamedPath> {
        let named = |key, path: &Path, must_exist| NamedPath { key, path: path.into(), must_exist };
        let mut paths = match &self.source {
            Source::Program { path, cwd } => {
                let program = named("program", path, path.to_string_lossy().contains('/'));
                cwd.iter().map(|cwd| named("cwd", cwd, true)).chain([program]).collect()
            }
            Source::Ctest { dir, .. } => vec![named("ctest", dir, true)],
        };
        paths.extend(self.args.iter().map(|word| named("args", word.as_ref(), false)));
        paths
    }

    fn ctest(&self) -> Option<(&Path, Option<&str>)> {
        match &self.source {
            Source::Program { .. } => None,
            Source::Ctest { dir, category } => Some((dir, category.as_deref())),
        }
    }

    fn can_repeat(&self) -> bool {
        true
    }

    fn shares_process(&self) -> bool {
        true
    }

    fn lister(&self) -> Option<&Path> {
        let (Source::Program { path, .. } | Source::Ctest { dir: path, .. }) = &self.source;
        Some(path)
    }

    fn list(&self, context: &Context) -> Result<Lister, SuiteError> {
        let query = |(entry, program): (Option<String>, Program)| {
            let command = program.listing_command(context)?;
            let parse = Box::new(move |output: &mut dyn std::io::BufRead| {
                listing::parse(output, &program, entry.as_deref())
            });
            Ok(Query { command, parse })
        };
        self.programs(context)?.into_iter().map(query).collect::<Result<_, _>>().map(Lister::Ask)
    }

    fn launches(
        &self,
        context: &Context,
        listing: &Listing,
        mut cases: &[CaseIndex],
    ) -> Result<Vec<Launch>, SuiteError> {
        let programs: HashMap<_, _> = self.programs(context)?.into_iter().collect();
        let several = programs.len() > 1;
        let mut launches = Vec::new();
        let mut start = 0;
        for part in listing.names.chunk_by(|a, b| !several || name::entry(a) == name::entry(b)) {
            let end = start + part.len() as CaseIndex;
            let asked;
            (asked, cases) = cases.split_at(cases.partition_point(|&case| case < end));
            if !asked.is_empty() {
                let entry = name::entry(&part[0]).filter(|_| several).map(String::from);
                let program = programs
                    .get(&entry)
                    .ok_or_else(|| SuiteError(format!("no ctest entry here has {:?}", part[0])))?;
                launches.extend(launches_of(program, context, part, start, asked)?);
            }
            start = end;
        }
        Ok(launches)
    }

    /// A name only ever becomes part of a filter, so one that the job's filter passes is harmless.
    fn first_unknown_case<'a>(
        &self,
        context: &Context,
        names: &[&'a str],
    ) -> Result<Option<&'a str>, SuiteError> {
        let programs = self.programs(context)?;
        let filters = Vec::from_iter(
            programs.iter().map(|(entry, it)| (entry.as_deref(), it.filter.matcher())),
        );
        let is_selected = |case: &str| {
            let mut own =
                filters.iter().filter(|(entry, _)| entry.is_none() || *entry == name::entry(case));
            own.any(|(_, passes)| passes(name::of_test(case)))
        };
        Ok(names.iter().copied().find(|case| !is_selected(case)))
    }

    fn narrow(&self, command: Command, case: &str) -> Command {
        program::narrow(command, name::of_test(case))
    }
}

/// `part` is one program's share of the listing, and begins at the case `start`.
fn launches_of(
    program: &Program,
    context: &Context,
    part: &[String],
    start: CaseIndex,
    cases: &[CaseIndex],
) -> Result<Vec<Launch>, SuiteError> {
    let tests: Vec<&str> = part.iter().map(|case| name::of_test(case)).collect();
    let asked: Vec<u32> = cases.iter().map(|case| case - start).collect();
    let terms = program.terms(context, tests.len());
    let launch = |pick: plan::Pick| {
        let cases = pick.tests.iter().map(|&test| (tests[test as usize], start + test));
        let mut command = program.command(context, &pick.filter, pick.shard)?;
        let mut reader = GtestReader::new(cases.clone());
        if context.repeats > 1 {
            command.args.push(format!("--gtest_repeat={}", context.repeats));
            reader.expect_repeats();
        }
        Ok(Launch {
            commands: vec![command],
            reader: Box::new(reader),
            cases: cases.map(|(_, case)| case).collect(),
        })
    };
    plan::plan(&tests, &asked, &program.filter, terms).into_iter().map(launch).collect()
}
