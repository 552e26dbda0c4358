//! A JSON report, checked for what must hold of every report.

use std::collections::BTreeMap;
use std::ops::Deref;

use gfxfarm_jobs::report::{CaseReport, Report, Status, TargetReport, Verdict};

use super::{Ended, assert_has};

pub struct Results {
    report: Report,
    /// What a person would have read.
    pub text: String,
}

impl Results {
    #[track_caller]
    pub(super) fn of(ended: Ended) -> Results {
        let report: Report = ended.json();
        let ended = ended.expect(match report.verdict {
            Some(Verdict::Passed) => 0,
            Some(Verdict::Failed) => 1,
            Some(Verdict::Inconclusive) | None => 3,
        });
        if report.verdict.is_some() {
            assert_eq!(report.counts.settled(), report.counts.total, "{}", ended.stdout);
        }
        Results { report, text: ended.stderr }
    }

    #[track_caller]
    pub fn expect(self, verdict: Verdict) -> Results {
        assert_eq!(self.verdict, Some(verdict), "\n{}", self.text);
        self
    }

    /// The one case of this name, which must have this status.
    #[track_caller]
    pub fn case(&self, name: &str, status: Status) -> &CaseReport {
        let named: Vec<_> = self.cases.iter().filter(|case| case.name == name).collect();
        assert_eq!(named.len(), 1, "cases called {name}:\n{}", self.text);
        assert_eq!(named[0].status, Some(status), "{:#?}\n{}", named[0], self.text);
        named[0]
    }

    pub fn statuses(&self) -> BTreeMap<String, Status> {
        self.cases.iter().map(|case| (case.name.clone(), case.status.unwrap())).collect()
    }

    #[track_caller]
    pub fn assert_statuses(&self, expected: &BTreeMap<String, Status>) {
        for (name, &status) in expected {
            self.case(name, status);
        }
        assert_eq!(self.statuses(), *expected);
    }

    #[track_caller]
    pub fn assert_reason(&self, name: &str, status: Status, part: &str) {
        assert_has(self.case(name, status).reason.as_ref().unwrap(), part);
    }

    pub fn with_status(&self, status: Status) -> Vec<&CaseReport> {
        self.cases.iter().filter(|case| case.status == Some(status)).collect()
    }

    #[track_caller]
    pub fn target(&self, arch: &str) -> &TargetReport {
        let found = self.targets.iter().find(|target| target.target.starts_with(arch));
        found.unwrap_or_else(|| panic!("no target {arch}:\n{}", self.text))
    }
}

impl Deref for Results {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.report
    }
}

pub fn outcomes(case: &CaseReport) -> Vec<String> {
    case.attempts.iter().map(|attempt| attempt.outcome.to_string()).collect()
}

/// The agent of each attempt.
pub fn places(case: &CaseReport) -> Vec<&str> {
    case.attempts.iter().map(|attempt| attempt.agent.as_str()).collect()
}

/// The attributes and the status of each case in a JUnit file.
pub fn junit_cases(text: &str) -> Vec<(BTreeMap<String, String>, Status)> {
    let document = roxmltree::Document::parse(text).unwrap();
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
    let read = |case: roxmltree::Node| {
        let has = |name| case.children().any(|it| it.has_tag_name(name));
        let status = match has("failure") || has("error") {
            true => Status::Failed,
            false if has("skipped") || case.attribute("status") == Some("disabled") => {
                Status::Skipped
            }
            false => Status::Passed,
        };
        (case.attributes().map(|it| (it.name().into(), it.value().into())).collect(), status)
    };
    cases.map(read).collect()
}
