//! Checks what can be checked without MIOpen: that rows parse and that each pair agrees.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::path::Path;

use serde::Serialize;

use super::findings::{Defect, shadowed_by};
use super::pair::{Pair, pairs};
use super::perf::PerfDb;
use crate::miopen::FileError;
use crate::miopen::lines::Lines;
use crate::miopen::row::{self, Entry, FindRow};
use crate::result::{Finding, Severity};
use crate::text::count;

/// What `gfxfarm db check --json` prints.
#[derive(Debug, Default, Serialize)]
pub struct CheckReport {
    pub databases: Vec<DatabaseSummary>,
    /// The number of findings of each kind that occurs.
    pub counts: BTreeMap<String, u64>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct DatabaseSummary {
    pub name: String,
    /// Zero if the file is missing.
    pub find_rows: u64,
    pub perf_rows: u64,
}

impl CheckReport {
    pub fn has_errors(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::Error)
    }
}

/// Checks every pair in a directory, or the pair that a file belongs to.
/// A path with no database is an error.
pub fn check(path: &Path) -> Result<CheckReport, FileError> {
    let mut report = CheckReport::default();
    for pair in pairs(path)? {
        report.databases.push(check_pair(&pair, &mut report.findings)?);
    }
    for finding in &report.findings {
        *report.counts.entry(finding.kind.clone()).or_default() += 1;
    }
    Ok(report)
}

pub(crate) fn check_pair(
    pair: &Pair,
    findings: &mut Vec<Finding>,
) -> Result<DatabaseSummary, FileError> {
    // Opened first, so that it unpacks while the perf database is read.
    let find_lines = pair.find.as_deref().map(Lines::open).transpose()?;
    let perf = pair.perf.as_deref().map(|path| PerfDb::read(path, findings)).transpose()?;
    let perf = perf.unwrap_or_default();
    let mut scan = FindScan::new(&perf);
    if let Some((path, lines)) = pair.find.as_deref().zip(find_lines) {
        lines.for_each(|line, text| {
            scan.row(path, line, text, findings);
            Ok(())
        })?;
        findings.extend(scan.legacy.map(|(first_line, rows)| {
            let message = format!(
                "{} in the legacy format, from this one on; today's MIOpen takes their \
                 algorithms for unknown solvers, and its StaticFDBSync crashes on them",
                count(rows, "row")
            );
            Defect::LegacyFormat.in_row(path, Some(first_line), None, message)
        }));
    }

    let halves = [(&pair.find, scan.rows, &pair.perf), (&pair.perf, perf.rows, &pair.find)];
    for ((path, rows, other), other_role) in halves.into_iter().zip(["perf", "find"]) {
        let Some(path) = path else { continue };
        if other.is_none() && !pair.is_whole() {
            let message = format!("{} has no {other_role} database", pair.name);
            findings.push(Defect::UnpairedDatabase.in_file(path, message));
        }
        if rows == 0 {
            findings.push(Defect::EmptyDatabase.in_file(path, "the database has no rows"));
        }
    }
    if let (Some(path), 1..) = (&pair.perf, scan.rows) {
        let orphans = perf.records.iter().zip(&scan.is_used).filter(|(_, is_used)| !**is_used);
        findings.extend(orphans.map(|((key, record), _)| {
            Defect::OrphanPerfRecord.in_row(path, record.line, Some(key), "no find row uses it")
        }));
    }
    Ok(DatabaseSummary { name: pair.name.clone(), find_rows: scan.rows, perf_rows: perf.rows })
}

/// One pass over a find database, which keeps nothing of a row but its key.
struct FindScan<'a> {
    perf: &'a PerfDb,
    /// For each perf record, whether a find row has led to it.
    is_used: Vec<bool>,
    first_lines: HashMap<Box<str>, u64>,
    perf_key: String,
    rows: u64,
    /// The first line in the legacy format, and how many are.
    legacy: Option<(u64, u64)>,
}

impl<'a> FindScan<'a> {
    fn new(perf: &'a PerfDb) -> Self {
        let is_used = vec![false; perf.records.len()];
        let (first_lines, perf_key) = Default::default();
        FindScan { perf, is_used, first_lines, perf_key, rows: 0, legacy: None }
    }

    fn row(&mut self, path: &Path, line: u64, text: &str, findings: &mut Vec<Finding>) {
        self.rows += 1;
        let found = |defect: Defect, message: &dyn std::fmt::Display| {
            defect.in_row(path, Some(line), row::key_of(text), message)
        };
        let row = match FindRow::parse(text) {
            Ok(row) => row,
            Err(why) => return findings.push(found(Defect::MalformedRow, &why)),
        };
        if row.entries.iter().any(Entry::is_legacy) {
            self.legacy.get_or_insert((line, 0)).1 += 1;
        }
        let first = *self.first_lines.entry(row.key_text.into()).or_insert(line);
        if first != line {
            return findings.push(found(Defect::DuplicateKey, &shadowed_by(Some(first))));
        }
        if let Err(why) = row.key.check_shape() {
            findings.push(found(Defect::InconsistentShape, &why));
        }
        if self.perf.records.is_empty() {
            return;
        }

        self.perf_key.clear();
        write!(self.perf_key, "{}", row.key.perf_key()).expect("a String takes any text");
        let record = self.perf.records.get_full(&self.perf_key).map(|(index, _, record)| {
            self.is_used[index] = true;
            record
        });
        for entry in row.entries.iter().filter(|entry| self.perf.is_tunable(entry.solver)) {
            if !record.is_some_and(|it| it.entries().any(|(solver, _)| solver == entry.solver)) {
                let finding =
                    found(Defect::MissingPerfRecord, &"the solver is tunable but untuned");
                findings.push(Finding { solver: Some(entry.solver.to_owned()), ..finding });
            }
        }
    }
}
