//! Writes a copy of some databases without the rows and entries that findings name.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use tempfile::NamedTempFile;
use wildmatch::WildMatch;

use super::check::check_pair;
use super::findings::Defect;
use super::pair::{Pair, directory_of, pairs};
use super::perf::PerfDb;
use crate::miopen::lines::Lines;
use crate::miopen::row::FindRow;
use crate::miopen::{FileError, InFile};
use crate::result::Finding;

#[derive(Debug, Default)]
pub struct PruneOptions {
    /// Wildcard patterns. What a finding names stays if its kind, key or solver matches one.
    pub keep: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct PruneSummary {
    pub databases: Vec<PrunedDatabase>,
    /// The databases that no removal can mend and that were not written, each with the reason.
    pub left_out: Vec<(String, String)>,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct PrunedDatabase {
    pub name: String,
    /// The rows written.
    pub find_rows: u64,
    pub perf_rows: u64,
    pub removed_find_rows: u64,
    pub removed_perf_rows: u64,
    /// Pairs of key and solver, those of rows that they left empty included.
    pub removed_entries: u64,
    /// The findings that a `keep` pattern spared.
    pub kept_findings: u64,
}

/// Writes cleaned copies of the databases at `path` to `out_dir`, as plain text. No file is
/// overwritten, and none appears unless every database could be read.
pub fn prune(
    path: &Path,
    out_dir: &Path,
    options: &PruneOptions,
) -> Result<PruneSummary, FileError> {
    let pairs = pairs(path)?;
    prepare(path, out_dir, &pairs)?;
    let keep = Keep(options.keep.iter().map(|pattern| WildMatch::new(pattern)).collect());
    let mut summary = PruneSummary::default();
    let mut outputs = Vec::new();
    for pair in &pairs {
        let (Some(find), Some(perf)) = (&pair.find, &pair.perf) else {
            summary.left_out.push((pair.name.clone(), "it is only half of a pair".to_owned()));
            continue;
        };
        let mut findings = Vec::new();
        check_pair(pair, &mut findings)?;
        let mut pruner = Pruner::new(pair, &findings, &keep);
        let find = pruner.copy_find(find, Output::new(out_dir, &pair.find_file_name())?)?;
        let perf = pruner.copy_perf(perf, Output::new(out_dir, &pair.perf_file_name())?)?;
        if pruner.summary.find_rows == 0 || pruner.summary.perf_rows == 0 {
            summary.left_out.push((pair.name.clone(), "one half would have no rows".to_owned()));
        } else {
            summary.databases.push(pruner.summary);
            outputs.extend([find, perf]);
        }
    }
    if let (true, Some((name, why))) = (outputs.is_empty(), summary.left_out.first()) {
        return Err(FileError::new(path, format!("{name} cannot be cleaned, since {why}")));
    }
    outputs.into_iter().try_for_each(Output::finish)?;
    Ok(summary)
}

fn prepare(path: &Path, out_dir: &Path, pairs: &[Pair]) -> Result<(), FileError> {
    fs::create_dir_all(out_dir).in_file(out_dir)?;
    let source = if path.is_dir() { path } else { directory_of(path) };
    if source.canonicalize().in_file(source)? == out_dir.canonicalize().in_file(out_dir)? {
        return Err(FileError::new(out_dir, "holds the originals; choose another directory"));
    }
    let names = pairs.iter().flat_map(|pair| [pair.find_file_name(), pair.perf_file_name()]);
    match names.map(|name| out_dir.join(name)).find(|file| file.symlink_metadata().is_ok()) {
        Some(file) => Err(FileError::new(&file, "already exists, and prune never overwrites")),
        None => Ok(()),
    }
}

struct Keep(Vec<WildMatch>);

impl Keep {
    fn matches(&self, text: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(text))
    }

    fn spares(&self, finding: &Finding) -> bool {
        let fields = [Some(&finding.kind), finding.key.as_ref(), finding.solver.as_ref()];
        fields.into_iter().flatten().any(|field| self.matches(field))
    }
}

/// Copies one pair: the find database first, since what stays of it decides the rest.
struct Pruner<'a> {
    keep: &'a Keep,
    doomed_rows: HashSet<&'a str>,
    doomed_entries: HashSet<(&'a str, &'a str)>,
    used_perf_keys: HashSet<String>,
    summary: PrunedDatabase,
}

impl<'a> Pruner<'a> {
    fn new(pair: &Pair, findings: &'a [Finding], keep: &'a Keep) -> Self {
        let mut pruner = Pruner {
            keep,
            doomed_rows: HashSet::new(),
            doomed_entries: HashSet::new(),
            used_perf_keys: HashSet::new(),
            summary: PrunedDatabase { name: pair.name.clone(), ..PrunedDatabase::default() },
        };
        let inconsistent = Defect::InconsistentShape.label();
        for finding in findings {
            match (&finding.key, &finding.solver) {
                (Some(_), _) if keep.spares(finding) => pruner.summary.kept_findings += 1,
                (Some(key), Some(solver)) => _ = pruner.doomed_entries.insert((key, solver)),
                (Some(key), None) if finding.kind == inconsistent => {
                    pruner.doomed_rows.insert(key);
                }
                _ => {}
            }
        }
        pruner
    }

    fn copy_find(&mut self, source: &Path, mut output: Output) -> Result<Output, FileError> {
        let mut seen = HashSet::new();
        let mut rows = 0;
        Lines::open(source)?.for_each(|_, text| {
            rows += 1;
            let Ok(mut row) = FindRow::parse(text) else { return Ok(()) };
            if !seen.insert(row.key_text.to_owned()) || self.doomed_rows.contains(row.key_text) {
                return Ok(());
            }
            let before = row.entries.len();
            row.entries.retain(|it| !self.doomed_entries.contains(&(row.key_text, it.solver)));
            self.summary.removed_entries += (before - row.entries.len()) as u64;
            if !row.entries.is_empty() {
                self.used_perf_keys.insert(row.key.perf_key().to_string());
            }
            output.row(row.key_text, row.entries.iter().map(|entry| entry.text))
        })?;
        (self.summary.find_rows, self.summary.removed_find_rows) =
            (output.rows, rows - output.rows);
        Ok(output)
    }

    fn copy_perf(&mut self, source: &Path, mut output: Output) -> Result<Output, FileError> {
        let perf = PerfDb::read(source, &mut Vec::new())?;
        let keeps_orphans = self.keep.matches(&Defect::OrphanPerfRecord.label());
        for (key, record) in &perf.records {
            if self.used_perf_keys.contains(key) || keeps_orphans || self.keep.matches(key) {
                output.row(key, record.entries().map(|(_, text)| text))?;
            }
        }
        self.summary.perf_rows = output.rows;
        self.summary.removed_perf_rows = perf.rows - output.rows;
        Ok(output)
    }
}

/// A database being written, which takes its name only when it is finished.
struct Output {
    path: PathBuf,
    file: BufWriter<NamedTempFile>,
    rows: u64,
}

impl Output {
    fn new(directory: &Path, name: &str) -> Result<Self, FileError> {
        // Made this way, it has the permissions of an ordinary file.
        let file = tempfile::Builder::new().make_in(directory, |path| File::create_new(path));
        let file = BufWriter::new(file.in_file(directory)?);
        Ok(Output { path: directory.join(name), file, rows: 0 })
    }

    /// Writes a row, unless it has no entries.
    fn row<'a>(
        &mut self,
        key: &str,
        entries: impl Iterator<Item = &'a str>,
    ) -> Result<(), FileError> {
        let entries: Vec<&str> = entries.collect();
        if !entries.is_empty() {
            self.rows += 1;
            writeln!(self.file, "{key}={}", entries.join(";")).in_file(&self.path)?;
        }
        Ok(())
    }

    fn finish(self) -> Result<(), FileError> {
        let file = self.file.into_inner().in_file(&self.path)?;
        file.persist_noclobber(&self.path).in_file(&self.path).map(drop)
    }
}
