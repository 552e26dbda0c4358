//! Lists a directory's cases: the tests of each entry that can be opened, and each other entry.

use std::collections::HashSet;

use super::directory::{self, Directory, Test};
use super::harness::{Recogniser, Sign};
use super::rules::Rules;
use crate::report::SUITE_CASE;
use crate::suite::{
    Asker, Command, Context, Harness, ListError, Listing, Source, SuiteError, gtest, name,
};

pub struct Explorer<'a> {
    pub context: &'a Context,
    pub options: &'a gtest::Options,
    pub opens_wrappers: bool,
    pub asker: &'a mut dyn Asker,
}

impl Explorer<'_> {
    pub fn list(mut self, directory: &Directory) -> Result<Listing, ListError> {
        let (mut all, mut taken) = (Listing::default(), HashSet::from([SUITE_CASE.to_owned()]));
        let (mut recogniser, selects) = (Recogniser::default(), self.options.matcher());
        let picked = Vec::from_iter(directory.tests.iter().filter(|test| test.is_picked));
        for test in &picked {
            let opened = self.open_among(picked.len(), test, &mut recogniser)?;
            // An entry that lists nothing may yet fail, unless it is the job that has emptied it.
            let is_empty = opened.as_ref().is_some_and(|(harness, part)| {
                let is_narrowed =
                    *harness == Harness::Googletest && self.options.narrows(self.context);
                !is_narrowed && part.all_names().next().is_none()
            });
            let opened = opened.filter(|_| !is_empty);
            let harness = opened.as_ref().map(|(harness, _)| *harness);
            let mut part = opened.map_or_else(|| whole(test), |(_, part)| part);
            if harness != Some(Harness::Googletest) {
                part.names.retain(|name| selects(name));
            } else if part.all_names().next().is_none() {
                part.skipped
                    .push((test.name.clone(), "the filter selects none of its tests".into()));
            }
            // Only a later namesake is marked, so that a new entry takes no name away.
            for case in part.names.iter_mut().chain(part.skipped.iter_mut().map(|(case, _)| case)) {
                if picked.len() > 1 && !taken.insert(case.clone()) {
                    name::add_note(case, &test.name);
                }
            }
            let cases = part.names.len() as u32;
            all.sources.extend((cases > 0).then(|| Source {
                name: test.name.clone(),
                harness,
                cases,
                is_empty,
            }));
            all.names.extend(part.names);
            all.skipped.extend(part.skipped);
        }
        Ok(all)
    }

    /// One of several that twice fails to list is one case, which shows its failure without
    /// keeping the others from running.
    fn open_among(
        &mut self,
        entries: usize,
        test: &Test,
        recogniser: &mut Recogniser,
    ) -> Result<Option<(Harness, Listing)>, ListError> {
        for _ in 0..2 {
            match self.open(test, recogniser) {
                Err(ListError::Failed(_)) if entries > 1 => {}
                opened => return opened,
            }
        }
        Ok(None)
    }

    /// `None` for an entry that is one case.
    fn open(
        &mut self,
        test: &Test,
        recogniser: &mut Recogniser,
    ) -> Result<Option<(Harness, Listing)>, ListError> {
        let Ok((command, rules)) = &test.run else { return Ok(None) };
        if test.is_disabled() || test.entry.is_fixture() || rules.need_whole_entry() {
            return Ok(None);
        }
        let (harness, listing) = match recogniser.sign_of(command) {
            Some(Sign::Of(harness @ Harness::Catch2)) => (harness, self.catch2(test, command)?),
            Some(Sign::Of(harness)) => (harness, self.googletest(test, command, rules)?),
            Some(Sign::Wrapper) if self.opens_wrappers => {
                match self.googletest(test, command, rules) {
                    Ok(Some(listing)) if !listing.names.is_empty() => {
                        (Harness::Googletest, Some(listing))
                    }
                    _ => return Ok(None),
                }
            }
            _ => return Ok(None),
        };
        Ok(listing.map(|listing| (harness, listing)))
    }

    fn googletest(
        &mut self,
        test: &Test,
        command: &Command,
        rules: &Rules,
    ) -> Result<Option<Listing>, ListError> {
        // It has a flag that forbids choosing its tests, and can still run whole.
        let Ok(program) = directory::googletest(command, self.options, self.context) else {
            return Ok(None);
        };
        if let Some(only) = program.only_test().filter(|only| is_named_for(test, only)) {
            return Ok(Some(vec![only.to_owned()].into()));
        }
        let answer = self.asker.ask(program.listing_command(self.context)?)?;
        if rules.is_skip(answer.exit) {
            return Ok(None);
        }
        let about = |why: SuiteError| SuiteError(format!("ctest entry {}: {why}", test.name));
        let parse = |mut output: Box<_>| gtest::parse_listing(&mut output, &program);
        Ok(Some(answer.success().and_then(parse).map_err(about)?))
    }

    fn catch2(&mut self, test: &Test, command: &Command) -> Result<Option<Listing>, ListError> {
        let program = directory::catch2(command, self.context);
        if let Some(only) = program.only_test().filter(|only| is_named_for(test, only)) {
            return Ok(Some(vec![only].into()));
        }
        program.list(self.asker).map(Some)
    }
}

/// CMake's discovery writes such an entry for each test, and thousands cannot each be asked.
fn is_named_for(test: &Test, only: &str) -> bool {
    // For a parameterised test, it puts the value in place of the number.
    test.entry.name.contains(only.rsplit_once('/').map_or(only, |(stem, _)| stem))
}

fn whole(test: &Test) -> Listing {
    if test.is_disabled() {
        Listing {
            skipped: vec![(test.name.clone(), "it is DISABLED".into())],
            ..Listing::default()
        }
    } else {
        vec![test.name.clone()].into()
    }
}
