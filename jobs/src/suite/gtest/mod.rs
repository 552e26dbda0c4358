//! `gtest` suites: googletest programs, named in the job or found through the build's ctest files.

mod cover;
mod filter;
mod listing;
mod plan;
mod program;
mod reader;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use serde::Deserialize;

use self::filter::Filter;
pub(super) use self::listing::parse as parse_listing;
pub(super) use self::program::{Flavor, Program, narrow};
use self::reader::GtestReader;
use super::{
    Command, Context, Kind, Launch, Lister, Listing, NamedPath, Part, Query, SettingError,
    SuiteError, name,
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

/// What a suite adds to each googletest command.
#[derive(Clone, Default)]
pub struct Options {
    pub(super) args: Vec<String>,
    filter: Option<Filter>,
    pub(super) flavor: Flavor,
}

struct Gtest {
    program: PathBuf,
    cwd: Option<PathBuf>,
    options: Options,
}

impl Settings {
    /// `of_ctest` makes the suite for a directory and a category.
    pub fn into_parts(
        self,
        of_ctest: fn(PathBuf, Option<String>, Options) -> Vec<Part>,
    ) -> Result<Vec<Part>, SettingError> {
        let refuse = |key, message: &str| Err(SettingError { key, message: message.into() });
        let filter = (!self.filter.trim().is_empty())
            .then(|| Filter::parse(&self.filter))
            .transpose()
            .map_err(|message| SettingError { key: "filter", message })?;
        let command = Command { args: self.args.clone(), ..Command::default() };
        Program::new(command, filter.as_ref(), self.flavor)
            .map_err(|message| SettingError { key: "args", message })?;
        let options = Options { args: self.args, filter, flavor: self.flavor };
        match (self.program, self.ctest) {
            (Some(_), Some(_)) => refuse("ctest", "give `program` or `ctest`, not both"),
            (None, None) => refuse("program", "a gtest suite needs `program` or `ctest`"),
            (Some(path), None) if path.as_os_str().is_empty() => refuse("program", "it is empty"),
            (Some(_), None) if self.category.is_some() => {
                refuse("category", "it picks ctest entries, so it needs `ctest`")
            }
            (None, Some(_)) if self.cwd.is_some() => {
                refuse("cwd", "ctest entries name their own directory")
            }
            (Some(program), None) => Ok(Part::only(Gtest { program, cwd: self.cwd, options })),
            (None, Some(dir)) => Ok(of_ctest(dir, self.category, options)),
        }
    }
}

impl Options {
    /// Whether the job leaves some tests out.
    pub(super) fn narrows(&self, context: &Context) -> bool {
        let mut args = self.args.iter().chain(&context.args);
        self.filter.is_some() || args.any(|word| word.starts_with("--gtest_filter"))
    }

    pub(super) fn program(
        &self,
        mut command: Command,
        context: &Context,
    ) -> Result<Program, String> {
        command.args.extend(self.args.iter().chain(&context.args).cloned());
        Program::new(command, self.filter.as_ref(), self.flavor)
    }

    /// A test of whether the suite's `filter` selects a name.
    pub(super) fn matcher(&self) -> impl Fn(&str) -> bool + use<> {
        self.filter.clone().unwrap_or_default().matcher()
    }
}

impl Gtest {
    fn program(&self, context: &Context) -> Result<Program, SuiteError> {
        let (program, cwd) = (self.program.clone(), self.cwd.clone());
        let command = Command { program, cwd, ..Command::default() };
        self.options.program(command, context).map_err(SuiteError)
    }
}

impl Kind for Gtest {
    fn paths(&self) -> Vec<NamedPath> {
        let cwd = self.cwd.iter().map(|cwd| NamedPath::required("cwd", cwd));
        let program = NamedPath::program("program", &self.program);
        cwd.chain([program]).chain(NamedPath::words("args", &self.options.args)).collect()
    }

    fn can_repeat(&self) -> bool {
        true
    }

    fn shares_process(&self) -> bool {
        true
    }

    fn lister(&self) -> Option<&Path> {
        Some(&self.program)
    }

    fn list(&self, context: &Context) -> Result<Lister, SuiteError> {
        let program = self.program(context)?;
        let command = program.listing_command(context)?;
        let parse =
            Box::new(move |output: &mut dyn std::io::BufRead| parse_listing(output, &program));
        Ok(Lister::Ask(vec![Query { command, parse }]))
    }

    fn launches(
        &self,
        context: &Context,
        listing: &Listing,
        cases: &[CaseIndex],
    ) -> Result<Vec<Launch>, SuiteError> {
        launches_of(&self.program(context)?, context, &listing.names, 0, cases)
    }

    /// A name only ever becomes part of a filter, so one that the job's filter passes is harmless.
    fn first_unknown_case<'a>(
        &self,
        context: &Context,
        names: &[&'a str],
    ) -> Result<Option<&'a str>, SuiteError> {
        let passes = self.program(context)?.filter.matcher();
        Ok(names.iter().copied().find(|case| !passes(name::of_test(case))))
    }

    fn narrow(&self, command: Command, case: &str) -> Command {
        narrow(command, case)
    }
}

/// `part` is one program's share of the listing, and begins at the case `start`.
pub(super) fn launches_of(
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
