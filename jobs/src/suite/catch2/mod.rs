//! `catch2` suites: programs built with Catch2 version 2 or 3, in a process for each case.

mod program;
mod reader;

use std::path::{Path, PathBuf};

use serde::Deserialize;

pub(super) use self::program::Program;
pub(super) use self::reader::without_markup;
use super::{
    Command, Context, Kind, Launch, Lister, Listing, NamedPath, Part, SettingError, SuiteError,
};
use crate::result::CaseIndex;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    program: PathBuf,
    #[serde(default)]
    args: Vec<String>,
    cwd: Option<PathBuf>,
    filter: Option<String>,
}

impl Settings {
    pub fn into_parts(self) -> Result<Vec<Part>, SettingError> {
        if self.program.as_os_str().is_empty() {
            return Err(SettingError { key: "program", message: "it is empty".into() });
        }
        Ok(Part::only(self))
    }

    fn program(&self, context: &Context) -> Program {
        let args = self.filter.iter().chain(&self.args).chain(&context.args).cloned().collect();
        let (program, cwd) = (self.program.clone(), self.cwd.clone());
        Program::new(Command { program, args, cwd, ..Command::default() })
    }
}

impl Kind for Settings {
    fn paths(&self) -> Vec<NamedPath> {
        let cwd = self.cwd.iter().map(|cwd| NamedPath::required("cwd", cwd));
        let program = NamedPath::program("program", &self.program);
        cwd.chain([program]).chain(NamedPath::words("args", &self.args)).collect()
    }

    fn lister(&self) -> Option<&Path> {
        Some(&self.program)
    }

    fn list(&self, context: &Context) -> Result<Lister, SuiteError> {
        let program = self.program(context);
        Ok(Lister::Explore(Box::new(move |asker| program.list(asker))))
    }

    fn launches(
        &self,
        context: &Context,
        listing: &Listing,
        cases: &[CaseIndex],
    ) -> Result<Vec<Launch>, SuiteError> {
        let program = self.program(context);
        Ok(cases.iter().map(|&case| program.launch(case, &listing.names[case as usize])).collect())
    }

    /// A name is escaped, and can only narrow the job's own filter.
    fn first_unknown_case<'a>(
        &self,
        _: &Context,
        _: &[&'a str],
    ) -> Result<Option<&'a str>, SuiteError> {
        Ok(None)
    }
}
