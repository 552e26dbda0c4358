//! Reads a perf database, text or SQLite, into memory.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use indexmap::IndexMap;
use rusqlite::{Connection, OpenFlags};

use super::findings::{Defect, shadowed_by};
use super::pair::is_sqlite;
use crate::miopen::lines::{Lines, Unpacked};
use crate::miopen::row::{self, PerfRow};
use crate::miopen::{FileError, InFile};
use crate::result::Finding;

/// Gives the rows of the text form. Configurations that no solver was tuned for have none.
const ROWS_AS_TEXT: &str = "
    SELECT concat_ws('x', spatial_dim, in_channels, in_h, in_w, in_d, fil_h, fil_w, fil_d,
                     out_channels, batchsize, pad_h, pad_w, pad_d,
                     conv_stride_h, conv_stride_w, conv_stride_d,
                     dilation_h, dilation_w, dilation_d, bias, group_count,
                     layout, data_type, direction)
           || '=' || group_concat(concat(solver, ':', params), ';' ORDER BY perf_db.id)
    FROM config JOIN perf_db ON perf_db.config = config.id
    GROUP BY config.id ORDER BY config.id";

#[derive(Default)]
pub(super) struct PerfDb {
    /// The rows that MIOpen would use, by key, in the file's order.
    pub records: IndexMap<String, Record>,
    /// Counts malformed and repeated rows too.
    pub rows: u64,
    solvers: HashSet<String>,
}

pub(super) struct Record {
    /// `None` in SQLite.
    pub line: Option<u64>,
    entries: String,
}

impl Record {
    /// Each solver, with the whole text of its entry.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.split(';').filter_map(|entry| Some((entry.split_once(':')?.0, entry)))
    }
}

impl PerfDb {
    pub(super) fn read(path: &Path, findings: &mut Vec<Finding>) -> Result<Self, FileError> {
        let mut database = PerfDb::default();
        for_each_row(path, |line, text| {
            findings.extend(database.add(path, line, text));
            Ok(())
        })?;
        Ok(database)
    }

    /// Only the library knows for certain, but a solver that is tuned anywhere is tunable.
    pub(super) fn is_tunable(&self, solver: &str) -> bool {
        self.solvers.contains(solver)
    }

    fn add(&mut self, path: &Path, line: Option<u64>, text: &str) -> Option<Finding> {
        self.rows += 1;
        let row = match PerfRow::parse(text) {
            Ok(row) => row,
            Err(why) => {
                return Some(Defect::MalformedRow.in_row(path, line, row::key_of(text), why));
            }
        };
        if let Some(first) = self.records.get(row.key) {
            let message = shadowed_by(first.line);
            return Some(Defect::DuplicateKey.in_row(path, line, Some(row.key), message));
        }
        for entry in &row.entries {
            if !self.is_tunable(entry.solver) {
                self.solvers.insert(entry.solver.to_owned());
            }
        }
        let entries = text[row.key.len() + 1..].to_owned();
        self.records.insert(row.key.to_owned(), Record { line, entries });
        None
    }
}

/// Visits each row of a perf database as the text form has it, with its line if it has one.
pub(crate) fn for_each_row(
    path: &Path,
    mut visit: impl FnMut(Option<u64>, &str) -> Result<(), FileError>,
) -> Result<(), FileError> {
    if !is_sqlite(path) {
        return Lines::open(path)?.for_each(|line, text| visit(Some(line), text));
    }
    // SQLite needs a plain file, and may want to write a journal beside it.
    let directory = tempfile::tempdir().in_file(&std::env::temp_dir())?;
    let copy = directory.path().join("perf.db");
    let mut file = std::fs::File::create_new(&copy).in_file(&copy)?;
    io::copy(&mut Unpacked::open(path)?, &mut file).in_file(path)?;
    drop(file);

    let unreadable = |error: rusqlite::Error| {
        let cause = match error {
            rusqlite::Error::SqlInputError { msg, .. } => msg,
            other => other.to_string(),
        };
        FileError::new(path, format!("is not an SQLite perf database: {cause}"))
    };
    let connection = Connection::open_with_flags(&copy, OpenFlags::SQLITE_OPEN_READ_ONLY);
    let connection = connection.map_err(unreadable)?;
    // A view in place of a table could compute for ever.
    let views = rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW;
    connection.set_db_config(views, false).map_err(unreadable)?;
    let mut statement = connection.prepare(ROWS_AS_TEXT).map_err(unreadable)?;
    for text in statement.query_map([], |row| row.get::<_, String>(0)).map_err(unreadable)? {
        visit(None, &text.map_err(unreadable)?)?;
    }
    Ok(())
}
