//! The `library` check: MIOpen's StaticFDBSync test, with a case for each slice of a find database.
//!
//! The test takes a whole database as one googletest case, but judges each row by itself.

use std::collections::HashSet;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::source::{Chosen, Source};
use super::stage::Stage;
use super::sync_log::SyncReader;
use crate::miopen::lines::Lines;
use crate::miopen::program::{self, Program, SYSTEM_DB_PATH};
use crate::miopen::{FileError, row};
use crate::result::CaseIndex;
use crate::suite::{Command, Context, Kind, Launch, Lister, Listing, NamedPath, SuiteError};

const CHECK: &str = "library";
const ARGUMENTS: [&str; 2] = ["--gtest_filter=*StaticFDBSync*", "--gtest_color=no"];
/// Inherited, these would drop the test, repeat it or hide the proof that it ran.
const GTEST_VARIABLES: [&str; 4] =
    ["GTEST_TOTAL_SHARDS", "GTEST_SHARD_INDEX", "GTEST_REPEAT", "GTEST_BRIEF"];

pub(super) struct Library {
    pub source: Source,
    pub gtest: Program,
    pub slice_rows: NonZeroU32,
}

struct Slice {
    /// Positions among the database's rows, from 1.
    range: RangeInclusive<usize>,
    /// Each with its line.
    rows: Vec<(u64, String)>,
}

impl Kind for Library {
    fn paths(&self) -> Vec<NamedPath> {
        self.source.paths().into_iter().chain(self.gtest.named_path()).collect()
    }

    fn programs(&self) -> Vec<PathBuf> {
        vec![self.gtest.name()]
    }

    fn check(&self, job_dir: &Path) -> Result<(), SuiteError> {
        self.source.check(job_dir)
    }

    fn list(&self, context: &Context) -> Result<Lister, SuiteError> {
        self.source.list(context, CHECK, |chosen| {
            self.gtest.locate(context)?;
            let rows = for_each_row(&chosen.find, |_, _, _| {})?;
            if rows == 0 {
                return Err(FileError::new(&chosen.find, "has no rows").into());
            }
            let size = self.slice_rows.get() as usize;
            let name = |first: usize| format!("{first}-{}", rows.min(first - 1 + size));
            Ok((1..=rows).step_by(size).map(name).collect())
        })
    }

    fn launches(
        &self,
        context: &Context,
        listing: &Listing,
        cases: &[CaseIndex],
    ) -> Result<Vec<Launch>, SuiteError> {
        let chosen = self.source.choose(context)?;
        let names: Vec<&str> = cases.iter().map(|&case| &*listing.names[case as usize]).collect();
        let slices = read_slices(&chosen, &names)?;
        let mut stage = Stage::prepare(context, &chosen)?;
        let has_no_kernels = stage.supply_kernel_database(context)?;
        let launch = |(&case, slice): (&CaseIndex, Slice)| {
            let directory = context.scratch.join(format!("slice-{case}"));
            let staged = stage.with_rows(&directory, slice.rows.iter().map(|(_, row)| &**row))?;
            let home = context.scratch.join("miopen");
            let mut command =
                self.gtest.command(context, &home, ARGUMENTS.map(Into::into).into())?;
            command.env.extend(GTEST_VARIABLES.map(|name| (name.to_owned(), None)));
            program::set(&mut command, SYSTEM_DB_PATH, Some(&directory));
            let reader =
                Box::new(SyncReader::new(case, &chosen.find, staged, &slice.rows, has_no_kernels));
            Ok(Launch { cases: vec![case], commands: vec![command], reader })
        };
        cases.iter().zip(slices).map(launch).collect()
    }

    fn narrow(&self, command: Command, _case: &str) -> Command {
        self.source.unstage(command)
    }
}

fn read_slices(chosen: &Chosen, cases: &[&str]) -> Result<Vec<Slice>, SuiteError> {
    let mut slices: Vec<Slice> = Vec::new();
    for case in cases {
        let ends = chosen.item(CHECK, case)?.split_once('-');
        let range = ends.and_then(|(first, last)| Some(first.parse().ok()?..=last.parse().ok()?));
        let taken = slices.last().map_or(0, |slice| *slice.range.end());
        let range = range.filter(|range| !range.is_empty() && *range.start() > taken);
        slices.push(Slice { range: range.ok_or_else(|| chosen.no_such(case))?, rows: Vec::new() });
    }
    let rows = for_each_row(&chosen.find, |position, line, text| {
        let next = slices.partition_point(|slice| *slice.range.end() < position);
        if let Some(slice) = slices.get_mut(next).filter(|it| it.range.contains(&position)) {
            slice.rows.push((line, text.to_owned()));
        }
    })?;
    match slices.iter().zip(cases).find(|(slice, _)| *slice.range.end() > rows) {
        Some((_, case)) => Err(chosen.no_such(case)),
        None => Ok(slices),
    }
}

/// Visits each row with its position and line, and counts them. MIOpen never sees a row that
/// repeats a key, but it would if the two were in different slices, so that row is passed over.
fn for_each_row(path: &Path, mut visit: impl FnMut(usize, u64, &str)) -> Result<usize, FileError> {
    let mut keys = HashSet::new();
    Lines::open(path)?.for_each(|line, text| {
        let key =
            row::key_of(text).ok_or_else(|| FileError::at(path, line, row::RowError::NoKey))?;
        if keys.insert(key.to_owned()) {
            visit(keys.len(), line, text);
        }
        Ok(())
    })?;
    Ok(keys.len())
}
