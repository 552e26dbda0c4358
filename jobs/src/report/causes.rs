//! Sorts the cases that went wrong by cause, and puts attempts and findings into words.

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub use super::values::{Heading, without_values};
use crate::fault::Fault;
use crate::report::{Answer, AttemptReport, CaseReport, Status};
use crate::result::Finding;
use crate::text::printable;

/// Cases with the same status and answer, for the same reason.
pub struct Group<'a> {
    pub status: Status,
    pub cause: String,
    /// Never empty.
    pub cases: Vec<&'a CaseReport>,
}

/// The worst status first, and within it the largest group.
pub fn groups(cases: &[CaseReport]) -> Vec<Group<'_>> {
    let mut groups = BTreeMap::new();
    for case in cases {
        let Some((status, cause)) = cause_of(case) else { continue };
        let key = (status, answer_of(case), without_values(&cause));
        let (heading, cases) =
            groups.entry(key).or_insert_with(|| (Heading::new(&cause), Vec::new()));
        heading.add(&cause);
        cases.push(case);
    }
    let groups = groups.into_iter().map(|((status, ..), (heading, cases))| Group {
        status,
        cause: heading.to_string(),
        cases,
    });
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|group| Reverse((group.status, group.cases.len())));
    groups
}

pub fn answer_of(case: &CaseReport) -> Option<Answer> {
    case.blame.as_ref().map(|blame| blame.answer)
}

/// `None` unless the case is flaky, failed or not run.
pub fn cause_of(case: &CaseReport) -> Option<(Status, String)> {
    let status = case.status.filter(|&status| status >= Status::Flaky)?;
    Some((status, cause(case, status)))
}

fn cause(case: &CaseReport, status: Status) -> String {
    let attempt = telling_attempt(case).filter(|_| status != Status::NotRun);
    let own = attempt.and_then(|it| cause_of_failure(it.fault, it.reason.as_deref()));
    own.or_else(|| case.reason.as_deref().map(printable)).unwrap_or_default()
}

/// The fault's label where that says more than the failure's own words.
pub fn cause_of_failure(fault: Option<Fault>, reason: Option<&str>) -> Option<String> {
    match fault {
        Some(Fault::Crash | Fault::Benign) | None => reason.map(printable),
        Some(fault) => Some(fault.to_string()),
    }
}

/// The attempt that says most about what went wrong: the last failure, preferably one that counts.
pub fn telling_attempt(case: &CaseReport) -> Option<&AttemptReport> {
    let failures = case.attempts.iter().filter(|attempt| attempt.outcome.is_failure());
    failures.max_by_key(|attempt| attempt.counted)
}

/// `timed_out on lab-1/0000:03:00.0 after 12.0s [gpu_hang]: no result within 12s`.
pub fn describe_attempt(attempt: &AttemptReport) -> String {
    let AttemptReport { outcome, agent, device, seconds, .. } = attempt;
    let mut text = format!("{outcome} on {agent}/{device} after {seconds:.1}s");
    text.extend(attempt.fault.map(|fault| format!(" [{fault}]")));
    text.extend((!attempt.counted).then_some(" (not counted)"));
    text.extend(attempt.reason.iter().map(|reason| format!(": {reason}")));
    text
}

/// `FILE:LINE: KIND KEY SOLVER: message`.
pub fn describe_finding(finding: &Finding) -> String {
    let mut text = finding.file.clone();
    text.extend(finding.line.map(|line| format!(":{line}")));
    text += &format!(": {}", finding.kind);
    text.extend(finding.key.iter().chain(&finding.solver).map(|word| format!(" {word}")));
    text.extend(finding.message.iter().map(|message| format!(": {message}")));
    text
}
