//! Reads StaticFDBSync's output: its failures as findings, and the proof that it ran at all.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::stage::is_same_file;
use super::verdict::judge;
use crate::miopen::db::Defect;
use crate::miopen::{excerpt, row};
use crate::result::{CaseIndex, Details, Finding, Measurement, Outcome};
use crate::suite::{CaseEvent, Exit, Next, Reader};

/// Several for each row of a slice of the default size. More are counted and not listed.
const MAX_LISTED: usize = 5_000;
const MAX_COUNTED: usize = 100_000;

/// The test's failure messages. Each punctuates key and solver in its own way.
static MESSAGES: LazyLock<[(Defect, Regex); 9]> = LazyLock::new(|| {
    const SOLVER: &str = r"(?<solver>[^\s:,;]{1,200})";
    let entry = |text| format!(r"{text} fdb-key:(?<key>[\w-]+)[,:]? [Ss]olver:? ?{SOLVER}");
    [
        (Defect::InapplicableSolver, entry("Solver is not applicable")),
        (Defect::MissingPerfRecord, entry("PDB entry does not exist for tunable")),
        (Defect::InvalidPerfConfig, entry("Invalid perf config found")),
        (Defect::WrongWorkspace, entry("Wrong workspace")),
        (Defect::InvalidSolution, entry("Invalid solution")),
        (Defect::MalformedRow, entry("Ill-formed find-db value")),
        (Defect::UnknownSolver, format!(r"\] Solver \d+/\S*, val\.solver_id {SOLVER}")),
        (Defect::UntunableSolver, format!("Non-Tunable solver found in PDB ?{SOLVER}")),
        (Defect::MalformedRow, "Duplicate ID in perf DB:|Failed to parse FDB key:".to_owned()),
    ]
    .map(|(defect, pattern)| (defect, Regex::new(&pattern).expect("the patterns are fixed")))
});

pub(super) struct SyncReader {
    case: CaseIndex,
    original: PathBuf,
    staged: PathBuf,
    /// The line that each of the slice's keys has in the original.
    lines: HashMap<String, u64>,
    /// The find database that the test last announced.
    opened: Option<String>,
    has_checked_rows: bool,
    has_passed: bool,
    has_skipped: bool,
    has_failed: bool,
    /// The kernel database is an empty one, in place of one that the build does not have.
    has_no_kernels: bool,
    failures: u64,
    /// Those of the failures that only say that a kernel is not in that empty database.
    absent_kernels: u64,
    /// Whether the line before was googletest's `FILE:LINE: Failure`, or a part of its preamble.
    is_in_failure: bool,
    first_message: Option<String>,
    seen: HashSet<(Defect, Option<String>, Option<String>)>,
    findings: Vec<Finding>,
}

impl SyncReader {
    pub(super) fn new(
        case: CaseIndex,
        original: &Path,
        staged: PathBuf,
        rows: &[(u64, String)],
        has_no_kernels: bool,
    ) -> Self {
        let lines = rows.iter().filter_map(|(line, text)| Some((row::key_of(text)?.into(), *line)));
        SyncReader {
            case,
            original: original.to_owned(),
            staged,
            lines: lines.collect(),
            opened: None,
            has_checked_rows: false,
            has_passed: false,
            has_skipped: false,
            has_failed: false,
            has_no_kernels,
            failures: 0,
            absent_kernels: 0,
            is_in_failure: false,
            first_message: None,
            seen: HashSet::new(),
            findings: Vec::new(),
        }
    }

    fn note_finding(&mut self, line: &str) {
        let matched =
            |(defect, pattern): &(Defect, Regex)| Some((*defect, pattern.captures(line)?));
        let Some((defect, parts)) = MESSAGES.iter().find_map(matched) else { return };
        let part = |name| parts.name(name).map(|part| excerpt(part.as_str()).to_owned());
        let (key, solver) = (part("key"), part("solver"));
        if self.seen.len() < MAX_COUNTED && self.seen.insert((defect, key.clone(), solver.clone()))
        {
            let number = key.as_ref().and_then(|key| self.lines.get(key)).copied();
            let message = excerpt(line[parts.get_match().start()..].trim_start_matches("] "));
            let finding = defect.in_row(&self.original, number, key.as_deref(), message);
            self.findings.push(Finding { solver, ..finding });
        }
    }

    /// Keeps the first words of a failure that may be of no known kind, such as a missing file.
    fn note_failure(&mut self, line: &str) {
        let is_preamble =
            ["Value of:", "Actual:", "Expected:"].iter().any(|it| line.starts_with(it));
        if line.ends_with(": Failure") {
            self.is_in_failure = true;
            self.failures += 1;
        } else if self.has_no_kernels && line.contains("KDB entry not found for ") {
            self.is_in_failure = false;
            self.absent_kernels += 1;
        } else if self.is_in_failure && !is_preamble {
            self.is_in_failure = false;
            self.first_message.get_or_insert_with(|| excerpt(line).to_owned());
        }
    }

    /// Why the run is no pass, whatever its findings.
    fn doubt(&self, exit: Exit) -> Option<String> {
        let staged = &self.staged;
        let only_lacks_kernels = self.absent_kernels > 0
            && self.failures == self.absent_kernels
            && self.has_failed
            && exit == Exit::Code(1);
        Some(match (&self.first_message, &self.opened) {
            (Some(message), _) if !only_lacks_kernels => format!("StaticFDBSync failed: {message}"),
            _ if self.has_failed && !only_lacks_kernels => "StaticFDBSync failed".to_owned(),
            _ if exit != Exit::SUCCESS && !only_lacks_kernels => format!("the test program {exit}"),
            (_, None) if self.has_skipped => {
                "StaticFDBSync checked nothing: it skipped each of its parameters on this device"
                    .to_owned()
            }
            (_, None) => "the test program exited 0 without running StaticFDBSync".to_owned(),
            (_, Some(opened)) if !is_same_file(opened, Path::new(""), staged) => {
                format!("StaticFDBSync read {} in place of the staged slice", excerpt(opened))
            }
            _ if !(self.has_passed || only_lacks_kernels) || !self.has_checked_rows => {
                "StaticFDBSync opened the slice, but did not report checking it".to_owned()
            }
            _ => return None,
        })
    }
}

impl Reader for SyncReader {
    fn started(&mut self, events: &mut Vec<CaseEvent>) {
        events.push(CaseEvent::Began(self.case));
    }

    fn line(&mut self, line: &str, _: &mut Vec<CaseEvent>) {
        let line = line.trim();
        let ends_test = |marker| line.contains(marker) && line.contains("StaticFDBSync");
        self.has_passed |= ends_test("[       OK ]");
        self.has_skipped |= ends_test("[  SKIPPED ]");
        self.has_failed |= line.contains("[  FAILED  ]");
        self.has_checked_rows |= line.contains("Lines of find db completed:");
        if let Some((before, _)) = line.split_once(", PDB: ")
            && let Some((_, path)) = before.split_once("FDB: ")
        {
            self.opened = Some(path.to_owned());
        }
        self.note_failure(line);
        self.note_finding(line);
    }

    fn exited(&mut self, exit: Exit, events: &mut Vec<CaseEvent>) -> Next {
        let (outcome, mut details) = match (self.findings.is_empty(), self.doubt(exit)) {
            (true, _) if exit.is_crash() => return Next::Done,
            (true, None) => (Outcome::Passed, Details::default()),
            (true, Some(doubt)) => (Outcome::Failed, Details::because(doubt)),
            (false, _) => judge(std::mem::take(&mut self.findings), MAX_LISTED),
        };
        if exit.is_crash() {
            // An unknown solver ends the test this way, and is the finding that explains it.
            let tally = details.reason.unwrap_or_default();
            details.reason = Some(format!("{tally}; then the test {exit} with rows unchecked"));
        }
        details.measurements.insert("rows".into(), Measurement::Number(self.lines.len() as f64));
        events.push(CaseEvent::ended(outcome, details));
        Next::Done
    }
}
