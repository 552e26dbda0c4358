//! Writes a copy of some databases without what their structure check finds.

use std::collections::HashSet;
use std::path::Path;

use wildmatch::WildMatch;

use super::check::check_pair;
use super::findings::Defect;
use super::output::{Output, PruneSummary, PrunedDatabase, write_pairs};
use super::perf::PerfDb;
use crate::miopen::FileError;
use crate::miopen::lines::Lines;
use crate::miopen::row::FindRow;
use crate::result::Finding;

#[derive(Debug, Default)]
pub struct PruneOptions {
    /// Wildcard patterns. What a finding names stays if its kind, key or solver matches one.
    pub keep: Vec<String>,
}

/// Writes cleaned copies of the databases at `path` to `out_dir`, as plain text. No file is
/// overwritten, and none appears unless every database could be read.
pub fn prune(
    path: &Path,
    out_dir: &Path,
    options: &PruneOptions,
) -> Result<PruneSummary, FileError> {
    let keep = Keep::new(options);
    write_pairs(path, out_dir, |pair, find, perf| {
        let mut findings = Vec::new();
        check_pair(pair, &mut findings)?;
        let mut pruner = Pruner::new(&findings, &keep);
        pair.find.iter().try_for_each(|source| pruner.copy_find(source, find))?;
        pair.perf.iter().try_for_each(|source| pruner.copy_perf(source, perf))?;
        Ok(pruner.summary)
    })
}

pub(super) struct Keep(Vec<WildMatch>);

impl Keep {
    pub(super) fn new(options: &PruneOptions) -> Self {
        Keep(options.keep.iter().map(|pattern| WildMatch::new(pattern)).collect())
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(text))
    }

    pub(super) fn spares(&self, finding: &Finding) -> bool {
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
    fn new(findings: &'a [Finding], keep: &'a Keep) -> Self {
        let mut pruner = Pruner {
            keep,
            doomed_rows: HashSet::new(),
            doomed_entries: HashSet::new(),
            used_perf_keys: HashSet::new(),
            summary: PrunedDatabase::default(),
        };
        // MIOpen cannot use such a row, so no pattern keeps it.
        let unusable = [Defect::MalformedRow.label(), Defect::DuplicateKey.label()];
        let inconsistent = Defect::InconsistentShape.label();
        for finding in findings.iter().filter(|finding| !unusable.contains(&finding.kind)) {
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

    fn copy_find(&mut self, source: &Path, output: &mut Output) -> Result<(), FileError> {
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
        self.summary.removed_find_rows = rows - output.rows;
        Ok(())
    }

    fn copy_perf(&mut self, source: &Path, output: &mut Output) -> Result<(), FileError> {
        let perf = PerfDb::read(source, &mut Vec::new())?;
        let keeps_orphans = self.keep.matches(&Defect::OrphanPerfRecord.label());
        for (key, record) in &perf.records {
            if self.used_perf_keys.contains(key) || keeps_orphans || self.keep.matches(key) {
                output.row(key, record.entries().map(|(_, text)| text))?;
            }
        }
        self.summary.removed_perf_rows = perf.rows - output.rows;
        Ok(())
    }
}
