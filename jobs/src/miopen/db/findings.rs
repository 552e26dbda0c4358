//! The kinds of thing that can be wrong with a database.

use std::fmt::Display;
use std::path::Path;

use serde::Serialize;

use super::pair::file_name;
use crate::result::{Finding, Severity};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Defect {
    UnpairedDatabase,
    EmptyDatabase,
    MalformedRow,
    DuplicateKey,
    MissingPerfRecord,
    OrphanPerfRecord,
    InconsistentShape,
    LegacyFormat,
    // Only the library can find the rest.
    InapplicableSolver,
    InvalidPerfConfig,
    InvalidSolution,
    WrongWorkspace,
    UnknownSolver,
    UntunableSolver,
    SlowWinner,
}

impl Defect {
    pub(crate) fn label(self) -> String {
        std::fmt::from_fn(|f| self.serialize(f)).to_string()
    }

    /// A finding about a whole file.
    pub(crate) fn in_file(self, file: &Path, message: impl Display) -> Finding {
        let severity = match self {
            Defect::OrphanPerfRecord | Defect::InconsistentShape | Defect::LegacyFormat => {
                Severity::Warning
            }
            _ => Severity::Error,
        };
        Finding {
            kind: self.label(),
            severity,
            file: file_name(file),
            line: None,
            key: None,
            solver: None,
            message: Some(message.to_string()),
        }
    }

    pub(crate) fn in_row(
        self,
        file: &Path,
        line: Option<u64>,
        key: Option<&str>,
        message: impl Display,
    ) -> Finding {
        Finding { line, key: key.map(str::to_owned), ..self.in_file(file, message) }
    }
}

/// The wording of a duplicate key's finding.
pub(super) fn shadowed_by(first_line: Option<u64>) -> String {
    match first_line {
        Some(line) => format!("MIOpen uses the row on line {line}, which has the same key"),
        None => "an earlier row has the same key".to_owned(),
    }
}
