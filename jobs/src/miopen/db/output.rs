//! Writes copies of database pairs, all or none, and never over a file.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use tempfile::NamedTempFile;

use super::pair::{Pair, directory_of, pairs};
use crate::miopen::{FileError, InFile};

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

/// Has `copy` fill the find and the perf database of each whole pair at `path`.
pub(super) fn write_pairs(
    path: &Path,
    out_dir: &Path,
    mut copy: impl FnMut(&Pair, &mut Output, &mut Output) -> Result<PrunedDatabase, FileError>,
) -> Result<PruneSummary, FileError> {
    let pairs = pairs(path)?;
    prepare(path, out_dir)?;
    let mut summary = PruneSummary::default();
    let mut outputs = Vec::new();
    for pair in &pairs {
        let name = pair.name.clone();
        if !pair.is_whole() {
            summary.left_out.push((name, "it is only half of a pair".to_owned()));
            continue;
        }
        let mut find = Output::new(out_dir, &pair.find_file_name())?;
        let mut perf = Output::new(out_dir, &pair.perf_file_name())?;
        let removals = copy(pair, &mut find, &mut perf)?;
        if find.rows == 0 || (perf.rows == 0 && !pair.is_users()) {
            summary.left_out.push((name, "one half would have no rows".to_owned()));
        } else {
            let (find_rows, perf_rows) = (find.rows, perf.rows);
            summary.databases.push(PrunedDatabase { name, find_rows, perf_rows, ..removals });
            outputs.extend([find, perf].into_iter().filter(|output| output.rows > 0));
        }
    }
    if let (true, Some((name, why))) = (outputs.is_empty(), summary.left_out.first()) {
        return Err(FileError::new(path, format!("{name} cannot be cleaned, since {why}")));
    }
    outputs.into_iter().try_for_each(Output::finish)?;
    Ok(summary)
}

fn prepare(path: &Path, out_dir: &Path) -> Result<(), FileError> {
    fs::create_dir_all(out_dir).in_file(out_dir)?;
    let source = if path.is_dir() { path } else { directory_of(path) };
    if source.canonicalize().in_file(source)? == out_dir.canonicalize().in_file(out_dir)? {
        return Err(FileError::new(out_dir, "holds the originals; choose another directory"));
    }
    Ok(())
}

/// A database being written, which takes its name only when it is finished.
pub(super) struct Output {
    pub rows: u64,
    path: PathBuf,
    file: BufWriter<NamedTempFile>,
}

impl Output {
    pub(super) fn new(directory: &Path, name: &str) -> Result<Self, FileError> {
        let path = directory.join(name);
        if path.symlink_metadata().is_ok() {
            return Err(FileError::new(
                &path,
                "already exists, and gfxfarm never overwrites a database",
            ));
        }
        // Made this way, it has the permissions of an ordinary file.
        let file = tempfile::Builder::new().make_in(directory, |path| File::create_new(path));
        let file = BufWriter::new(file.in_file(directory)?);
        Ok(Output { rows: 0, path, file })
    }

    pub(super) fn line(&mut self, text: &str) -> Result<(), FileError> {
        self.rows += 1;
        writeln!(self.file, "{text}").in_file(&self.path)
    }

    /// Writes a row, unless it has no entries.
    pub(super) fn row<'a>(
        &mut self,
        key: &str,
        entries: impl Iterator<Item = &'a str>,
    ) -> Result<(), FileError> {
        let entries: Vec<&str> = entries.collect();
        if entries.is_empty() { Ok(()) } else { self.line(&format!("{key}={}", entries.join(";"))) }
    }

    pub(super) fn finish(self) -> Result<(), FileError> {
        let file = self.file.into_inner().in_file(&self.path)?;
        file.persist_noclobber(&self.path).in_file(&self.path).map(drop)
    }
}
