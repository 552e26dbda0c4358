//! A test directory's entries as they apply to one device, and what each needs run around it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use indexmap::IndexSet;

use super::rules::Rules;
use super::script::{self, Entry, TEST_FILE};
use super::{command, labels, rtest};
use crate::report::SUITE_CASE;
use crate::suite::gtest::{self, Flavor};
use crate::suite::{Command, Context, ListError, SuiteError, catch2, name};
use crate::text::one_line;

const MAX_CHAIN: usize = 100;

pub struct Test {
    /// The entry's, made unique and printable.
    pub name: String,
    pub entry: Entry,
    /// Or why gfxfarm cannot run it.
    pub run: Result<(Command, Rules), String>,
    /// By its labels, or as the fixture of one that is.
    pub is_picked: bool,
}

pub struct Directory {
    pub tests: Vec<Test>,
    /// For each property that names fixtures or tests, and each name: the tests that it leads to.
    links: HashMap<(&'static str, String), Vec<usize>>,
}

impl Test {
    pub fn is_disabled(&self) -> bool {
        self.entry.is_on("DISABLED")
    }
}

pub fn googletest(
    command: &Command,
    options: &gtest::Options,
    context: &Context,
) -> Result<gtest::Program, String> {
    let mut options = options.clone();
    // These print nothing for a test that passes, unless they are asked to.
    if command.program.file_stem().is_some_and(|it| it == "rocblas-test" || it == "hipblas-test") {
        options.flavor = Flavor::Rocblas;
    }
    options.program(command.clone(), context)
}

pub fn catch2(command: &Command, context: &Context) -> catch2::Program {
    let args = [command.args.as_slice(), &context.args].concat();
    catch2::Program::new(Command { args, ..command.clone() })
}

impl Directory {
    pub fn read(dir: &Path, category: Option<&str>, context: &Context) -> Result<Self, ListError> {
        let dir = context.work.join(dir);
        let refuse = |why: &str| SuiteError(format!("{}: {why}", dir.display()));
        if !dir.join(TEST_FILE).is_file() {
            return Err(refuse(&format!("there is no {TEST_FILE}")).into());
        }
        let entries = script::read(&dir, &context.env).map_err(|why| {
            ListError::Unsupported(format!(
                "{why}; name the programs in suites of their own instead"
            ))
        })?;
        let picked =
            labels::pick(&entries, category, &context.device.arch).map_err(|why| refuse(&why))?;
        let mut directory = Directory { tests: Vec::new(), links: HashMap::new() };
        let mut names = HashSet::from([SUITE_CASE.to_owned()]);
        for (entry, is_picked) in entries.into_iter().zip(picked) {
            let own_name = entry.name.clone();
            let (parts, trouble) = match rtest::expand(&entry).filter(|_| is_picked) {
                Some(Ok(parts)) => (parts, None),
                other => (vec![entry], other.and_then(Result::err)),
            };
            for entry in parts {
                let run = || Ok((command::of(&entry, context)?, Rules::of(&entry)?));
                let run = trouble.clone().map_or_else(run, Err);
                let name = unique(one_line(&entry.name, 4096), &mut names);
                directory.add(&own_name, Test { name, entry, run, is_picked });
            }
        }
        directory.pick_fixtures();
        Ok(directory)
    }

    fn add(&mut self, entry_name: &str, test: Test) {
        let fixtures = ["FIXTURES_SETUP", "FIXTURES_CLEANUP"]
            .into_iter()
            .flat_map(|property| test.entry.list(property).map(move |name| (property, name)));
        for (property, name) in fixtures.chain([("DEPENDS", entry_name)]) {
            if !test.is_disabled() {
                self.links.entry((property, name.to_owned())).or_default().push(self.tests.len());
            }
        }
        self.tests.push(test);
    }

    fn pick_fixtures(&mut self) {
        let mut waiting =
            Vec::from_iter((0..self.tests.len()).filter(|&it| self.tests[it].is_picked));
        while let Some(test) = waiting.pop() {
            let clean_ups = self.linked(test, "FIXTURES_REQUIRED", "FIXTURES_CLEANUP");
            for fixture in Vec::from_iter(self.set_ups(test).chain(clean_ups)) {
                if !std::mem::replace(&mut self.tests[fixture].is_picked, true) {
                    waiting.push(fixture);
                }
            }
        }
    }

    /// The tests whose property `theirs` has a name that is in this test's property `own`.
    fn linked(&self, test: usize, own: &str, theirs: &'static str) -> impl Iterator<Item = usize> {
        let names = self.tests[test].entry.list(own);
        names.filter_map(move |name| self.links.get(&(theirs, name.to_owned()))).flatten().copied()
    }

    /// Those that must have passed before it runs.
    pub fn set_ups(&self, test: usize) -> impl Iterator<Item = usize> {
        self.linked(test, "FIXTURES_REQUIRED", "FIXTURES_SETUP")
    }

    /// Those that tidy up after it.
    pub fn clean_ups(&self, test: usize) -> impl Iterator<Item = usize> {
        let properties = ["FIXTURES_REQUIRED", "FIXTURES_SETUP"].into_iter();
        properties.flat_map(move |own| self.linked(test, own, "FIXTURES_CLEANUP"))
    }

    /// All that must run before it, in order, however they end.
    pub fn before(&self, test: usize) -> Result<IndexSet<usize>, String> {
        let mut order = IndexSet::new();
        self.visit(test, &mut BTreeSet::new(), &mut order)?;
        order.pop();
        Ok(order)
    }

    fn visit(
        &self,
        test: usize,
        chain: &mut BTreeSet<usize>,
        order: &mut IndexSet<usize>,
    ) -> Result<(), String> {
        if order.contains(&test) {
            return Ok(());
        } else if !chain.insert(test) || chain.len() > MAX_CHAIN {
            return Err(format!(
                "its fixtures and DEPENDS form a cycle, or a chain of over {MAX_CHAIN}"
            ));
        }
        let others = self.linked(test, "FIXTURES_CLEANUP", "FIXTURES_SETUP");
        let others = others.chain(self.linked(test, "DEPENDS", "DEPENDS"));
        for earlier in self.set_ups(test).chain(others.filter(|&it| self.tests[it].is_picked)) {
            self.visit(earlier, chain, order)?;
        }
        chain.remove(&test);
        order.insert(test);
        Ok(())
    }
}

/// Entries in different directories may share a name.
fn unique(own: String, taken: &mut HashSet<String>) -> String {
    let (mut name, mut number) = (own.clone(), 1);
    while !taken.insert(name.clone()) {
        (name, number) = (own.clone(), number + 1);
        name::add_note(&mut name, number);
    }
    name
}
