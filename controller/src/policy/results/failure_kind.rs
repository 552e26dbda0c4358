//! What tells one way of failing from another, whatever values the failure prints.

use std::fmt;
use std::sync::LazyLock;

use gfxfarm_jobs::fault::Fault;
use gfxfarm_jobs::report::Status;
use gfxfarm_jobs::result::Outcome;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::case::CaseResult;
use crate::policy::journal::Execution;

/// As GCC, MSVC and `assert` give it. The directory is left out, since it differs between builds.
static SOURCE_PLACE: LazyLock<Regex> = LazyLock::new(|| {
    let extensions = "c|cc|cpp|cxx|h|hh|hpp|inc|hip|cu|cl|f90|py|rs|sh";
    Regex::new(&format!(r"([\w.+-]{{1,100}}\.(?:{extensions}))[:(]([0-9]{{1,9}})"))
        .expect("it is valid")
});

/// Frozen as JSON, so a field may be added, with a default, but never renamed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailureKind {
    outcome: Outcome,
    fault: Option<Fault>,
    /// A file and a line.
    place: Option<(String, u32)>,
    exit_code: Option<u32>,
}

impl FailureKind {
    /// Each way in which a failed or flaky case went wrong by itself.
    pub fn all_of(case: &CaseResult) -> Vec<FailureKind> {
        if !matches!(case.status, Some(Status::Failed | Status::Flaky)) {
            return Vec::new();
        }
        let failures = || case.attempts.iter().filter(|it| it.execution.outcome().is_failure());
        let any_counts = failures().any(|attempt| !attempt.uncounted);
        let mut kinds = Vec::new();
        for attempt in failures().filter(|attempt| !(any_counts && attempt.uncounted)) {
            let kind = FailureKind::of(&attempt.execution);
            if !kinds.contains(&kind) {
                kinds.push(kind);
            }
        }
        kinds
    }

    fn of(execution: &Execution) -> FailureKind {
        let reason = execution.reason().unwrap_or_default();
        let place = SOURCE_PLACE.captures(reason);
        let code = reason.strip_prefix("exited with code ").and_then(|it| it.split(':').next());
        FailureKind {
            outcome: execution.outcome(),
            fault: execution.fault().filter(|it| !matches!(it, Fault::Crash | Fault::Benign)),
            place: place.and_then(|found| Some((found[1].to_owned(), found[2].parse().ok()?))),
            exit_code: code.and_then(|code| code.parse().ok()),
        }
    }

    /// For the gate, which must not let one failure hide behind another.
    pub fn is_same_as(&self, other: &FailureKind) -> bool {
        (self.outcome, self.fault, &self.place) == (other.outcome, other.fault, &other.place)
            && self.shell_code() == other.shell_code()
    }

    /// How a shell says that its program could not start, or was killed. A lower code may be only
    /// a count of failures.
    fn shell_code(&self) -> Option<u32> {
        self.exit_code.filter(|&code| code >= 126)
    }

    /// For a bisection, over whose builds a line may move, and some may not start at all.
    pub fn resembles(&self, other: &FailureKind) -> bool {
        let file = |kind: &FailureKind| kind.place.clone().map(|(file, _)| file);
        (self.outcome, self.fault, self.exit_code) == (other.outcome, other.fault, other.exit_code)
            && file(self) == file(other)
    }

    pub fn is_hang(&self) -> bool {
        self.outcome == Outcome::TimedOut || self.fault == Some(Fault::GpuHang)
    }
}

/// `crashed [page_fault] at conv.cpp:12`.
impl fmt::Display for FailureKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.outcome.to_string().replace('_', " "))?;
        self.shell_code().iter().try_for_each(|code| write!(f, " with code {code}"))?;
        self.fault.iter().try_for_each(|fault| write!(f, " [{fault}]"))?;
        self.place.iter().try_for_each(|(file, line)| write!(f, " at {file}:{line}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(reason: &str) -> FailureKind {
        FailureKind::of(&Execution::because(Outcome::Failed, reason))
    }

    #[test]
    fn values_and_directories_make_no_other_kind_but_a_line_or_a_file_does() {
        let tolerance = kind("/src/a/conv.cpp:12: error 0.5 is above 0.1");
        assert_eq!(tolerance.to_string(), "failed at conv.cpp:12");
        assert!(tolerance.is_same_as(&kind(r"C:\b\conv.cpp(12): error 9 is above 0.1")));
        assert!(!tolerance.is_same_as(&kind("conv.cpp:40: the output is NaN")));
        assert!(!tolerance.is_same_as(&kind("gemm.cpp:12: error 0.5 is above 0.1")));
        let wrong = kind("exited with code 1: wrong");
        assert!(wrong.is_same_as(&kind("exited with code 2: wrong twice")));
        assert!(!wrong.is_same_as(&kind("exited with code 134: Aborted")));
        assert!(!wrong.is_same_as(&kind("exited with code 127: conv_test: not found")));
        assert!(tolerance.resembles(&kind("conv.cpp:14: error 0.5 is above 0.1")));
        assert!(
            !kind("exited with code 1: wrong").resembles(&kind("exited with code 127: no lib"))
        );
    }
}
