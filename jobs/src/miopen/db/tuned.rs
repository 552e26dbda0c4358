//! New rows for a database: those of a run's tuned cases, or of a user's own files.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use indexmap::IndexMap;

use super::pair::{Pair, pairs};
use super::perf::for_each_row;
use crate::miopen::FileError;
use crate::miopen::lines::Lines;
use crate::miopen::row::{FindRow, PerfRow, RowError};
use crate::result::Measurement;
use crate::target::Pool;

const DATABASE: &str = "database";
const FIND_ROW: &str = "find_row";
const PERF_ROW: &str = "perf_row";
const MAX_ROW_BYTES: usize = 64 << 10;

/// What tuning one case has given.
pub struct Tuned {
    /// The name that the library under test gives its device's databases, such as `gfx110060`.
    pub database: String,
    pub find_row: String,
    /// There is none if no solver that applies can be tuned.
    pub perf_row: Option<String>,
}

/// The rows of one pair, by key.
#[derive(Default)]
pub struct NewRows {
    pub(super) database: String,
    /// Where they were measured, if that is known: a pool, with the variant if there is one.
    pub(super) origin: Option<(Pool, Option<String>)>,
    pub(super) find: BTreeMap<String, String>,
    /// Each key's entries, by solver.
    pub(super) perf: BTreeMap<String, IndexMap<String, String>>,
}

/// The fastest solver of a find row, and its time.
pub(crate) fn winner(row: &str) -> Option<(&str, f64)> {
    let entries = FindRow::parse(row).ok()?.entries.into_iter();
    entries
        .filter_map(|it| Some((it.solver, it.milliseconds()?)))
        .min_by(|a, b| a.1.total_cmp(&b.1))
}

impl Tuned {
    /// Reads a user database that only one case has written to.
    pub(crate) fn of_one_case(directory: &Path) -> Result<Tuned, String> {
        // The program under test made these, and must not lead the agent to any other file.
        let files = fs::read_dir(directory).into_iter().flatten().flatten();
        if directory.is_symlink()
            || files
                .into_iter()
                .any(|it| !it.file_type().is_ok_and(|it| it.is_file() || it.is_dir()))
        {
            return Err("the user database holds something other than files".into());
        }
        let no_row = || "the search wrote no find row".to_owned();
        let pair = pairs(directory).ok().and_then(|mut all| all.pop()).ok_or_else(no_row)?;
        let rows = NewRows::of_pair(&pair)
            .map_err(|error| format!("the search wrote a bad row: {}", error.cause))?;
        let perf_row = rows.perf_rows().next();
        let mut find = rows.find.into_values();
        let find_row = find.next().filter(|row| winner(row).is_some()).ok_or_else(no_row)?;
        if find.next().is_some()
            || perf_row.iter().chain([&find_row]).any(|it| it.len() > MAX_ROW_BYTES)
        {
            return Err("the search wrote several find rows, or one of over 64 KiB".into());
        }
        Ok(Tuned { database: rows.database, find_row, perf_row })
    }

    pub(crate) fn into_measurements(self) -> Vec<(String, Measurement)> {
        let all = [
            (DATABASE, Some(self.database)),
            (FIND_ROW, Some(self.find_row)),
            (PERF_ROW, self.perf_row),
        ];
        all.into_iter()
            .filter_map(|(name, text)| Some((name.into(), Measurement::Text(text?))))
            .collect()
    }

    pub fn of_measurements(measurements: &BTreeMap<String, Measurement>) -> Option<Tuned> {
        let text = |name| match measurements.get(name)? {
            Measurement::Text(text) => Some(text.clone()),
            Measurement::Number(_) => None,
        };
        Some(Tuned {
            database: text(DATABASE)?,
            find_row: text(FIND_ROW)?,
            perf_row: text(PERF_ROW),
        })
    }
}

impl NewRows {
    pub fn measured_on(origin: (Pool, Option<String>)) -> NewRows {
        NewRows { origin: Some(origin), ..NewRows::default() }
    }

    /// One for each pair in a directory, or for the pair that a file belongs to.
    pub fn read(path: &Path) -> Result<Vec<NewRows>, FileError> {
        pairs(path)?.iter().map(NewRows::of_pair).collect()
    }

    pub(super) fn of_pair(pair: &Pair) -> Result<NewRows, FileError> {
        let mut rows = NewRows { database: pair.base_name().to_owned(), ..NewRows::default() };
        let refuse =
            |path: &Path, line, why: RowError| FileError { line, ..FileError::new(path, why) };
        if let Some(path) = &pair.find {
            Lines::open(path)?.for_each(|line, row| {
                rows.add_find(row).map_err(|why| refuse(path, Some(line), why))
            })?;
        }
        if let Some(path) = &pair.perf {
            for_each_row(path, |line, row| {
                rows.add_perf(row).map_err(|why| refuse(path, line, why))
            })?;
        }
        Ok(rows)
    }

    /// An agent sent it, so nothing in it is trusted. The first row for a key stays.
    pub fn add(&mut self, tuned: &Tuned) -> Result<(), String> {
        let Tuned { database, find_row, perf_row } = tuned;
        let is_name = database.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
        let is_pools =
            self.origin.as_ref().is_none_or(|(pool, _)| database.starts_with(&pool.arch));
        if !is_name || !is_pools || !(self.database.is_empty() || self.database == *database) {
            return Err(format!(
                "it was tuned for the database {database:.40?}, which is not its pool's"
            ));
        } else if perf_row.iter().chain([find_row]).any(|row| row.contains(char::is_control)) {
            return Err("its row holds a control character".into());
        }
        self.database.clone_from(database);
        let added =
            self.add_find(find_row).and(perf_row.as_ref().map_or(Ok(()), |it| self.add_perf(it)));
        added.map_err(|why| why.to_string())
    }

    fn add_find(&mut self, row: &str) -> Result<(), RowError> {
        self.find.entry(FindRow::parse(row)?.key_text.into()).or_insert_with(|| row.into());
        Ok(())
    }

    /// Several find keys can share a perf key, and each may have tuned other solvers.
    fn add_perf(&mut self, row: &str) -> Result<(), RowError> {
        let row = PerfRow::parse(row)?;
        let entries = self.perf.entry(row.key.into()).or_default();
        for entry in row.entries {
            entries.entry(entry.solver.into()).or_insert_with(|| entry.text.into());
        }
        Ok(())
    }

    pub(super) fn perf_rows(&self) -> impl Iterator<Item = String> {
        self.perf.iter().map(|(key, entries)| {
            format!("{key}={}", Vec::from_iter(entries.values().map(String::as_str)).join(";"))
        })
    }
}
