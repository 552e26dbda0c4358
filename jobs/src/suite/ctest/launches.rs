//! The launches for some of a directory's cases: what they need first, they themselves, and then
//! their fixtures' clean-ups.

use std::collections::{BTreeMap, HashMap};

use indexmap::{IndexMap, IndexSet};

use super::directory::{self, Directory};
use super::reader::{Needs, OpenedReader, Passed, WholeReader};
use super::rules::Rules;
use crate::result::CaseIndex;
use crate::suite::{Command, Context, Harness, Launch, Listing, Source, SuiteError, gtest, name};

/// One entry's share of a listing, and the cases of it that are asked for.
struct Share<'a> {
    harness: Option<Harness>,
    is_empty: bool,
    start: CaseIndex,
    names: &'a [String],
    asked: &'a [CaseIndex],
}

pub struct Launcher<'a> {
    directory: &'a Directory,
    options: &'a gtest::Options,
    context: &'a Context,
    passed: Vec<Passed>,
}

impl<'a> Launcher<'a> {
    pub fn new(
        directory: &'a Directory,
        options: &'a gtest::Options,
        context: &'a Context,
    ) -> Self {
        let passed = directory.tests.iter().map(|_| Passed::default()).collect();
        Launcher { directory, options, context, passed }
    }

    pub fn launches(
        &self,
        listing: &Listing,
        cases: &[CaseIndex],
    ) -> Result<Vec<Launch>, SuiteError> {
        let shares = self.shares(listing, cases)?;
        let mut launches = Vec::new();
        // Each entry to run, with the cases that it runs for the sake of.
        let mut order = IndexMap::<usize, Vec<CaseIndex>>::new();
        for (&test, share) in &shares {
            match self.directory.before(test) {
                Err(why) => launches.push(Launch::refused(share.asked.to_vec(), why)),
                Ok(earlier) => {
                    earlier
                        .into_iter()
                        .for_each(|it| order.entry(it).or_default().extend(share.asked));
                    order.entry(test).or_default();
                }
            }
        }
        // A fixture that was set up later may rest on an earlier one, so it is cleaned up sooner.
        let clean_ups = order.keys().flat_map(|&test| self.directory.clean_ups(test));
        for test in IndexSet::<usize>::from_iter(clean_ups).into_iter().rev() {
            let served = order.shift_remove(&test).unwrap_or_default();
            order.insert(test, served);
        }
        for (test, served) in order {
            launches.extend(self.of_entry(test, shares.get(&test), served)?);
        }
        Ok(launches)
    }

    fn shares<'b>(
        &self,
        listing: &'b Listing,
        mut cases: &'b [CaseIndex],
    ) -> Result<BTreeMap<usize, Share<'b>>, SuiteError> {
        let tests = self
            .directory
            .tests
            .iter()
            .enumerate()
            .filter(|(_, it)| it.is_picked && !it.is_disabled());
        let tests =
            HashMap::<_, _>::from_iter(tests.map(|(index, test)| (test.name.as_str(), index)));
        let only = tests.keys().next().filter(|_| tests.len() == 1).copied();
        let (mut shares, mut start) = (BTreeMap::new(), 0 as CaseIndex);
        for Source { name, harness, cases: count, is_empty } in sources(listing, only) {
            let end = start.saturating_add(count);
            let asked;
            (asked, cases) = cases.split_at(cases.partition_point(|&case| case < end));
            if !asked.is_empty() {
                let found =
                    tests.get(name.as_str()).zip(listing.names.get(start as usize..end as usize));
                let (&test, names) = found
                    .ok_or_else(|| SuiteError(format!("there is no ctest entry {name:?} here")))?;
                shares.insert(test, Share { harness, is_empty, start, names, asked });
            }
            start = end;
        }
        Ok(shares)
    }

    fn of_entry(
        &self,
        index: usize,
        share: Option<&Share>,
        mut served: Vec<CaseIndex>,
    ) -> Result<Vec<Launch>, SuiteError> {
        let test = &self.directory.tests[index];
        let asked = share.map_or(&[][..], |share| share.asked);
        let (command, rules) = match &test.run {
            Ok(run) => run,
            Err(why) => return Ok(vec![Launch::refused(asked.to_vec(), why.clone())]),
        };
        let set_up = |it: usize| (self.directory.tests[it].name.clone(), self.passed[it].clone());
        let files =
            test.entry.list("REQUIRED_FILES").map(|it| test.entry.working_directory().join(it));
        let needs = Needs {
            set_ups: self.directory.set_ups(index).map(set_up).collect(),
            files: files.collect(),
        };
        let whole = |case: Option<CaseIndex>, cases: Vec<CaseIndex>| {
            let (rules, needs, passed) = (rules.clone(), needs.clone(), self.passed[index].clone());
            let (output, last_line) = Default::default();
            let has_run_a_test = share.is_some_and(|it| it.is_empty).then_some(false);
            let reader = Box::new(WholeReader {
                case,
                rules,
                needs,
                passed,
                output,
                last_line,
                has_run_a_test,
            });
            Launch { cases, commands: vec![command.clone()], reader }
        };
        served.sort_unstable();
        match share {
            None => Ok(vec![whole(None, served)]),
            Some(Share { harness: None, .. }) => {
                // The cases that it serves need its command for `repro`.
                served.extend(asked);
                served.sort_unstable();
                let again = (0..self.context.repeats)
                    .map(|_| whole(asked.first().copied(), served.clone()));
                Ok(again.collect())
            }
            Some(share) => {
                let for_others = (!served.is_empty()).then(|| whole(None, served));
                let opened = self.of_opened(&test.name, command, share)?.into_iter();
                let is_xml = share.harness == Some(Harness::Catch2);
                Ok(for_others
                    .into_iter()
                    .chain(opened.map(|it| judged(it, is_xml, rules, &needs)))
                    .collect())
            }
        }
    }

    fn of_opened(
        &self,
        entry: &str,
        command: &Command,
        share: &Share,
    ) -> Result<Vec<Launch>, SuiteError> {
        let Share { harness, start, names, asked, .. } = *share;
        let name_of = |case: CaseIndex| names[(case - start) as usize].as_str();
        if harness == Some(Harness::Catch2) {
            let (program, note) =
                (directory::catch2(command, self.context), [name::NOTE, entry].concat());
            let launch = |&case: &CaseIndex| {
                program.launch(case, name_of(case).strip_suffix(&note).unwrap_or(name_of(case)))
            };
            return Ok((0..self.context.repeats).flat_map(|_| asked).map(launch).collect());
        }
        let program =
            directory::googletest(command, self.options, self.context).map_err(SuiteError)?;
        let passes = program.filter.matcher();
        match asked.iter().map(|&case| name_of(case)).find(|it| !passes(name::of_test(it))) {
            Some(case) => Err(SuiteError(format!("ctest entry {entry} has no case {case:.200}"))),
            None => gtest::launches_of(&program, self.context, names, start, asked),
        }
    }
}

fn judged(launch: Launch, is_xml: bool, rules: &Rules, needs: &Needs) -> Launch {
    let reader = Box::new(OpenedReader {
        reader: launch.reader,
        is_xml,
        rules: rules.clone(),
        needs: needs.clone(),
        unfinished: launch.cases.iter().copied().collect(),
        running: None,
        of_case: Default::default(),
        of_no_case: Default::default(),
    });
    Launch { reader, ..launch }
}

/// A listing of the first release has none. Its cases are all googletest's, and name their entry
/// unless there is `only` one.
fn sources(listing: &Listing, only: Option<&str>) -> Vec<Source> {
    if !listing.sources.is_empty() {
        return listing.sources.clone();
    }
    let parts = listing.names.chunk_by(|a, b| name::entry(a) == name::entry(b));
    let source = |part: &[String]| Source {
        name: name::entry(&part[0]).or(only).unwrap_or_default().to_owned(),
        harness: Some(Harness::Googletest),
        cases: part.len() as u32,
        is_empty: false,
    };
    parts.map(source).collect()
}
