//! Writes a copy of some databases without the entries that a run's findings name.

use std::collections::HashSet;
use std::path::Path;

use super::findings::Defect;
use super::output::{Output, PruneSummary, PrunedDatabase, write_pairs};
use super::pair::{Pair, pairs};
use super::perf::for_each_row;
use super::prune::{Keep, PruneOptions};
use crate::miopen::FileError;
use crate::miopen::lines::Lines;
use crate::miopen::row::{FindRow, PerfRow};
use crate::result::Finding;

/// `db prune --from RUN`: like [`prune`](super::prune()), but removes exactly the pairs of key and
/// solver that `findings` name. It is an error if they name none in these databases.
pub fn prune_findings(
    path: &Path,
    out_dir: &Path,
    findings: &[Finding],
    options: &PruneOptions,
) -> Result<PruneSummary, FileError> {
    if pairs(path)?.iter().all(|pair| about(pair, findings).next().is_none()) {
        return Err(FileError::new(path, "no finding of the run names a solver in these files"));
    }
    let keep = Keep::new(options);
    write_pairs(path, out_dir, |pair, find, perf| {
        let mut remover = Remover::new(about(pair, findings), &keep);
        pair.find.iter().try_for_each(|source| remover.copy_find(source, find))?;
        pair.perf.iter().try_for_each(|source| remover.copy_perf(source, perf))?;
        Ok(remover.summary)
    })
}

fn about<'a>(pair: &Pair, findings: &'a [Finding]) -> impl Iterator<Item = &'a Finding> {
    findings.iter().filter(|finding| finding.solver.is_some() && pair.owns(&finding.file))
}

struct Remover<'a> {
    keep: &'a Keep,
    /// Find keys and solvers.
    entries: HashSet<(&'a str, &'a str)>,
    /// The library finds these faults in a solver as such, and names no key.
    unknown_solvers: HashSet<&'a str>,
    untunable_solvers: HashSet<&'a str>,
    /// Perf keys and solvers. Several find rows may share one, and then any that stays keeps it.
    released_tuning: HashSet<(String, &'a str)>,
    needed_tuning: HashSet<(String, &'a str)>,
    /// Every solver that may be removed.
    solvers: HashSet<&'a str>,
    summary: PrunedDatabase,
}

impl<'a> Remover<'a> {
    fn new(findings: impl Iterator<Item = &'a Finding>, keep: &'a Keep) -> Self {
        let mut remover = Remover {
            keep,
            entries: HashSet::new(),
            unknown_solvers: HashSet::new(),
            untunable_solvers: HashSet::new(),
            released_tuning: HashSet::new(),
            needed_tuning: HashSet::new(),
            solvers: HashSet::new(),
            summary: PrunedDatabase::default(),
        };
        // Each pool that shares a database reports the same findings.
        let mut spared = HashSet::new();
        for finding in findings {
            let Some(solver) = finding.solver.as_deref() else { continue };
            remover.solvers.insert(solver);
            if keep.spares(finding) {
                spared.insert((&finding.kind, &finding.key, solver));
            } else if let Some(key) = &finding.key {
                remover.entries.insert((key, solver));
            } else if finding.kind == Defect::UnknownSolver.label() {
                remover.unknown_solvers.insert(solver);
            } else if finding.kind == Defect::UntunableSolver.label() {
                remover.untunable_solvers.insert(solver);
            }
        }
        remover.summary.kept_findings = spared.len() as u64;
        remover
    }

    /// Whether an entry of a find row stays, noting what that means for its tuning.
    fn spares(&mut self, row: &FindRow, solver: &str) -> bool {
        let Some(&solver) = self.solvers.get(solver) else { return true };
        let is_doomed = self.entries.contains(&(row.key_text, solver))
            || (self.unknown_solvers.contains(solver) && !self.keep.matches(row.key_text));
        let tuning = if is_doomed { &mut self.released_tuning } else { &mut self.needed_tuning };
        tuning.insert((row.key.perf_key().to_string(), solver));
        self.summary.removed_entries += u64::from(is_doomed);
        !is_doomed
    }

    fn copy_find(&mut self, source: &Path, output: &mut Output) -> Result<(), FileError> {
        let mut rows = 0;
        Lines::open(source)?.for_each(|_, text| {
            rows += 1;
            let Ok(row) = FindRow::parse(text) else { return output.line(text) };
            let entries = row.entries.iter().filter(|entry| self.spares(&row, entry.solver));
            output.row(row.key_text, entries.map(|entry| entry.text))
        })?;
        self.summary.removed_find_rows = rows - output.rows;
        Ok(())
    }

    fn copy_perf(&mut self, source: &Path, output: &mut Output) -> Result<(), FileError> {
        let mut rows = 0;
        for_each_row(source, |_, text| {
            rows += 1;
            let Ok(row) = PerfRow::parse(text) else { return output.line(text) };
            let is_doomed = |solver| {
                let tuning = (row.key.to_owned(), solver);
                self.untunable_solvers.contains(solver)
                    || (self.released_tuning.contains(&tuning)
                        && !self.needed_tuning.contains(&tuning))
            };
            let entries = row.entries.iter().filter(|entry| !is_doomed(entry.solver));
            output.row(row.key, entries.map(|entry| entry.text))
        })?;
        self.summary.removed_perf_rows = rows - output.rows;
        Ok(())
    }
}
