//! `ctest` suites: the entries of an installed test directory, read and judged without CMake.

mod command;
mod directory;
mod harness;
mod labels;
mod launches;
mod listing;
mod reader;
mod rtest;
mod rules;
mod script;
mod syntax;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use self::directory::Directory;
pub use self::labels::{arch_label, belongs};
use self::launches::Launcher;
use self::listing::Explorer;
pub use self::script::TEST_FILE;
use super::{
    Command, Context, Kind, Launch, ListError, Lister, Listing, NamedPath, Part, SettingError,
    SuiteError, gtest,
};
use crate::ability::Ability;
use crate::device::Os;
use crate::result::CaseIndex;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    dir: PathBuf,
    category: Option<String>,
}

#[derive(Clone)]
struct Ctest {
    dir: PathBuf,
    category: Option<String>,
    /// In a `gtest` suite.
    options: Option<gtest::Options>,
}

impl Settings {
    pub fn into_parts(self) -> Result<Vec<Part>, SettingError> {
        Ok(Part::only(Ctest { dir: self.dir, category: self.category, options: None }))
    }
}

/// For a `gtest` suite with `ctest:`.
pub fn of_googletest(dir: PathBuf, category: Option<String>, options: gtest::Options) -> Vec<Part> {
    Part::only(Ctest { dir, category, options: Some(options) })
}

impl Ctest {
    fn read(&self, context: &Context) -> Result<(Directory, gtest::Options), ListError> {
        let directory = Directory::read(&self.dir, self.category.as_deref(), context)?;
        Ok((directory, self.options.clone().unwrap_or_default()))
    }
}

impl Kind for Ctest {
    fn paths(&self) -> Vec<NamedPath> {
        let dir =
            NamedPath::required(if self.options.is_some() { "ctest" } else { "dir" }, &self.dir);
        let args = self.options.iter().flat_map(|options| NamedPath::words("args", &options.args));
        [dir].into_iter().chain(args).collect()
    }

    fn ctest(&self) -> Option<(&Path, Option<&str>)> {
        Some((&self.dir, self.category.as_deref()))
    }

    fn ability(&self) -> Option<Ability> {
        Some(Ability::CtestEntries)
    }

    fn can_repeat(&self) -> bool {
        true
    }

    fn shares_process(&self) -> bool {
        true
    }

    fn lister(&self) -> Option<&Path> {
        Some(&self.dir)
    }

    fn list(&self, context: &Context) -> Result<Lister, SuiteError> {
        let (suite, context) = (self.clone(), context.clone());
        Ok(Lister::Explore(Box::new(move |asker| {
            let (directory, options) = suite.read(&context)?;
            // Only where the job says that its entries are googletest's is a script run to find out.
            let opens_wrappers = suite.options.is_some();
            Explorer { context: &context, options: &options, opens_wrappers, asker }
                .list(&directory)
        })))
    }

    fn launches(
        &self,
        context: &Context,
        listing: &Listing,
        cases: &[CaseIndex],
    ) -> Result<Vec<Launch>, SuiteError> {
        let (directory, options) = self.read(context).map_err(|why| SuiteError(why.to_string()))?;
        Launcher::new(&directory, &options, context).launches(listing, cases)
    }

    /// A name only narrows the filter of an entry that the job picks, which `launches` sees to.
    fn first_unknown_case<'a>(
        &self,
        _: &Context,
        _: &[&'a str],
    ) -> Result<Option<&'a str>, SuiteError> {
        Ok(None)
    }

    fn narrow(&self, command: Command, case: &str) -> Command {
        gtest::narrow(command, case)
    }
}

/// The program and the labels of each enabled entry whose program exists.
pub fn programs(dir: &Path) -> Result<BTreeSet<(PathBuf, Vec<String>)>, String> {
    let entries = script::read(dir, &Default::default())?.into_iter();
    let entries =
        entries.flat_map(|it| rtest::expand(&it).and_then(Result::ok).unwrap_or(vec![it]));
    let found = entries.filter(|entry| !entry.is_on("DISABLED")).filter_map(|entry| {
        let labels = entry.list("LABELS").map(String::from).collect();
        Some((command::locate(&entry, Os::Windows)?, labels))
    });
    Ok(found.collect())
}
