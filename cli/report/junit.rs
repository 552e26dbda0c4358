//! JUnit XML, streamed. It is all green only if the verdict is `passed`.

use std::io::{self, Write};

use gfxfarm_jobs::report::causes::{describe_attempt, describe_finding, telling_attempt};
use gfxfarm_jobs::report::{CaseReport, Counts, Report, Status, Verdict};
use gfxfarm_jobs::text::printable;
use gfxfarm_jobs::wire::RunTags;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesEnd, BytesStart, BytesText, Event};

use crate::client::Cases;

/// One `<testsuite>`: a stretch of cases from the same suite, variant and place.
struct Suite {
    name: String,
    counts: Counts,
    seconds: f64,
}

pub fn write(out: &mut dyn Write, report: &Report, cases: &Cases) -> io::Result<()> {
    // A suite's totals come before its cases, so the cases are read twice.
    let suites = tally(cases)?;
    let mut total = Counts::default();
    suites.iter().for_each(|suite| total += suite.counts);
    let verdict = verdict_as_case(report);
    let left_out = report.counts.total.saturating_sub(total.total);
    total.add(Some(Status::NotRun), verdict.is_some().into());
    total.add(Some(Status::Passed), (left_out > 0).into());

    let mut xml = Xml(Writer::new_with_indent(out, b' ', 2));
    xml.0.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let name = if report.drill { format!("{} (drill)", report.job) } else { report.job.clone() };
    xml.open_group("testsuites", &name, total, report.seconds)?;
    if let Some(message) = verdict {
        let counts = Counts { total: 1, not_run: 1, ..Counts::default() };
        xml.open_group("testsuite", "gfxfarm", counts, 0.0)?;
        xml.open("testcase", &[("name", "(verdict)"), ("classname", "gfxfarm")])?;
        xml.leaf("error", &[("message", &message)], &report.reasons.join("\n"))?;
        xml.close("testcase")?;
        xml.close("testsuite")?;
    }
    if left_out > 0 {
        let name = format!("({left_out} cases that passed or were skipped)");
        xml.open_group(
            "testsuite",
            "left out",
            Counts { total: 1, passed: 1, ..Counts::default() },
            0.0,
        )?;
        xml.leaf("testcase", &[("name", &name), ("classname", "gfxfarm")], "")?;
        xml.close("testsuite")?;
    }
    let mut cases = cases.iter()?;
    for Suite { name, counts, seconds } in suites {
        xml.open_group("testsuite", &name, counts, seconds)?;
        xml.tags(&report.tags)?;
        for case in cases.by_ref().take(counts.total as usize) {
            xml.case(&name, &case?)?;
        }
        xml.close("testsuite")?;
    }
    xml.close("testsuites")?;
    writeln!(xml.0.get_mut())
}

/// A run can be inconclusive with no bad case to show for it: no target, or too many flaky ones.
fn verdict_as_case(report: &Report) -> Option<String> {
    match report.verdict {
        Some(Verdict::Passed) => None,
        Some(Verdict::Failed) if report.counts.failed > 0 => None,
        Some(verdict) => Some(format!("the run is {verdict}")),
        None => Some("the run is still open".to_owned()),
    }
}

fn tally(cases: &Cases) -> io::Result<Vec<Suite>> {
    let mut suites: Vec<Suite> = Vec::new();
    for case in cases.iter()? {
        let case = case?;
        let name = case.origin();
        let last = suites.pop_if(|last| last.name == name);
        let mut suite = last.unwrap_or(Suite { name, counts: Counts::default(), seconds: 0.0 });
        suite.counts.add(case.status.or(Some(Status::NotRun)), 1);
        suite.seconds += seconds(&case);
        suites.push(suite);
    }
    Ok(suites)
}

fn seconds(case: &CaseReport) -> f64 {
    case.attempts.last().map_or(0.0, |attempt| attempt.seconds.into())
}

struct Xml<'a>(Writer<&'a mut dyn Write>);

impl Xml<'_> {
    fn tags(&mut self, RunTags { builds, change, selection, .. }: &RunTags) -> io::Result<()> {
        let mut all = Vec::from_iter(builds.iter().map(|build| ("build", build.to_string())));
        all.extend(change.iter().map(|change| ("change", change.to_string())));
        all.extend(selection.iter().map(|selection| ("selection", selection.to_string())));
        if all.is_empty() {
            return Ok(());
        }
        self.open("properties", &[])?;
        for (name, value) in all {
            self.leaf("property", &[("name", name), ("value", &value)], "")?;
        }
        self.close("properties")
    }

    fn case(&mut self, suite: &str, case: &CaseReport) -> io::Result<()> {
        let time = format!("{:.3}", seconds(case));
        let attributes = [("name", case.name.as_str()), ("classname", suite), ("time", &time)];
        let tag = match case.status {
            Some(Status::Passed) if case.reason.is_none() => {
                return self.leaf("testcase", &attributes, "");
            }
            Some(Status::Passed) => "system-out",
            Some(Status::Skipped) => "skipped",
            Some(Status::Flaky) => "flakyFailure",
            Some(Status::Failed) => "failure",
            Some(Status::NotRun) | None => "error",
        };
        let status = case.status.map_or("undecided".to_owned(), |status| status.to_string());
        let message = case.reason.as_deref().unwrap_or(&status);
        self.open("testcase", &attributes)?;
        if case.status == Some(Status::Skipped) {
            self.leaf(tag, &[("message", message)], "")?;
        } else if case.status == Some(Status::Passed) {
            // Failures that were set aside stay in sight, and turn nothing red.
            let attempts = case.attempts.iter().map(describe_attempt);
            let lines = Vec::from_iter([message.to_owned()].into_iter().chain(attempts));
            self.leaf(tag, &[], &lines.join("\n"))?;
        } else {
            let fault = telling_attempt(case).and_then(|attempt| attempt.fault);
            let kind = fault.map_or(status.clone(), |fault| fault.to_string());
            let attempts = case.attempts.iter().map(describe_attempt);
            let issue = case.known_issue.iter().map(|link| format!("known issue {link}"));
            let message = issue.clone().fold(message.to_owned(), |own, it| format!("{own}; {it}"));
            let lines = Vec::from_iter(
                issue.chain(attempts).chain(case.findings.iter().map(describe_finding)),
            );
            self.leaf(tag, &[("message", &message), ("type", &kind)], &lines.join("\n"))?;
        }
        self.close("testcase")
    }

    fn open_group(&mut self, tag: &str, name: &str, counts: Counts, time: f64) -> io::Result<()> {
        let [tests, failures, errors, skipped] =
            [counts.total, counts.failed, counts.not_run, counts.skipped].map(|n| n.to_string());
        let attributes = [
            ("name", name),
            ("tests", &tests),
            ("failures", &failures),
            ("errors", &errors),
            ("skipped", &skipped),
            ("time", &format!("{time:.3}")),
        ];
        self.open(tag, &attributes)
    }

    fn open(&mut self, tag: &str, attributes: &[(&str, &str)]) -> io::Result<()> {
        self.0.write_event(Event::Start(element(tag, attributes)))
    }

    fn close(&mut self, tag: &str) -> io::Result<()> {
        self.0.write_event(Event::End(BytesEnd::new(tag)))
    }

    fn leaf(&mut self, tag: &str, attributes: &[(&str, &str)], text: &str) -> io::Result<()> {
        if text.is_empty() {
            return self.0.write_event(Event::Empty(element(tag, attributes)));
        }
        self.open(tag, attributes)?;
        self.0.write_event(Event::Text(BytesText::new(&legal(text))))?;
        self.close(tag)
    }
}

fn element<'a>(tag: &'a str, attributes: &[(&str, &str)]) -> BytesStart<'a> {
    let mut element = BytesStart::new(tag);
    for (name, value) in attributes {
        element.push_attribute((*name, legal(value).as_str()));
    }
    element
}

/// Replaces the characters that XML 1.0 cannot hold even when escaped.
fn legal(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
