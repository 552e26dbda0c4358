//! Sorts the cases that went wrong by cause, and puts attempts and findings into words.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::fault::Fault;
use crate::report::{Answer, AttemptReport, CaseReport, Status};
use crate::result::Finding;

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
        groups.entry(key).or_insert(Group { status, cause, cases: Vec::new() }).cases.push(case);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse((group.status, group.cases.len())));
    groups
}

/// Reasons that differ only in a number or an address have one cause. `gfx1151` is neither.
pub fn without_values(reason: &str) -> String {
    let words = reason.split(|c: char| !c.is_alphanumeric());
    words.filter(|word| !word.starts_with(|c: char| c.is_ascii_digit())).collect()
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
    own.or_else(|| case.reason.clone()).unwrap_or_default()
}

/// The fault's label where that says more than the failure's own words.
pub fn cause_of_failure(fault: Option<Fault>, reason: Option<&str>) -> Option<String> {
    match fault {
        Some(Fault::Crash | Fault::Benign) | None => reason.map(String::from),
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

#[cfg(test)]
mod tests {
    use super::without_values;

    #[test]
    fn values_do_not_tell_causes_apart_but_names_do() {
        assert_eq!(without_values("got -1.5 at 0x7fa0"), without_values("got 20 at 0xbeef"));
        assert_ne!(without_values("no gfx1151 device"), without_values("no gfx1250 device"));
    }
}
