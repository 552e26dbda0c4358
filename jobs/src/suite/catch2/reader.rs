//! Follows Catch2's XML report of one test. The test's own output may come between its lines, and
//! a crash cuts it off, so it is not read as a document.

use std::sync::LazyLock;

use html_escape::decode_html_entities;
use regex::Regex;

use crate::result::{CaseIndex, Details, Outcome};
use crate::suite::{CaseEvent, Exit, Next, Reader};
use crate::text::one_line;

const REASON_CHARS: usize = 400;
/// The elements that say why a test did not pass.
const REPORTS: [&str; 5] = ["Exception", "Expression", "Failure", "FatalErrorCondition", "Skip"];

static TAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"<(/?[A-Z]\w*|\?xml)((?: [\w-]+="[^"]*")*)[/?]?>?"#).expect("it is valid")
});

#[derive(Default)]
pub struct Catch2Reader {
    case: CaseIndex,
    name: String,
    has_report: bool,
    /// Names are matched whatever their letter case, and `*` cannot be escaped, so others may run.
    has_others: bool,
    has_begun: bool,
    is_in_test: bool,
    /// Of the test's element, until that is closed.
    latest: Option<Outcome>,
    outcome: Option<Outcome>,
    reason: String,
    /// The element whose text is being added to `reason`.
    open: Option<String>,
}

/// A line as it would be without the report around it.
pub fn without_markup(line: &str) -> String {
    decode_html_entities(&TAG.replace_all(line, "")).into_owned()
}

fn attribute<'a>(attributes: &'a str, name: &str) -> Option<&'a str> {
    attributes.split_once(&format!(" {name}=\""))?.1.split('"').next()
}

impl Catch2Reader {
    pub fn new(case: CaseIndex, name: &str) -> Catch2Reader {
        Catch2Reader { case, name: name.to_owned(), ..Catch2Reader::default() }
    }

    fn tag(&mut self, element: &str, attributes: &str) {
        let value = |name| attribute(attributes, name);
        match element {
            "Catch" | "Catch2TestRun" => self.has_report = true,
            "TestCase" => {
                let name = decode_html_entities(value("name").unwrap_or_default());
                self.is_in_test = name == self.name.trim();
                self.has_begun |= self.is_in_test;
                self.has_others |= !self.is_in_test;
            }
            _ if !self.is_in_test => {}
            "OverallResult" => {
                self.latest = Some(match (value("success"), value("skips")) {
                    (Some("true"), None | Some("0")) => Outcome::Passed,
                    (Some("true"), _) => Outcome::Skipped,
                    _ => Outcome::Failed,
                });
            }
            "/TestCase" if self.outcome != Some(Outcome::Failed) => {
                self.outcome = self.latest.take()
            }
            _ if REPORTS.contains(&element)
                && self.reason.is_empty()
                && value("success") != Some("true") =>
            {
                let file = value("filename").and_then(|path| path.rsplit(['/', '\\']).next());
                self.reason = format!("{}:{}:", file.unwrap_or("?"), value("line").unwrap_or("?"));
                self.open = Some(format!("/{element}"));
            }
            "Expanded" if self.open.is_some() => self.reason += " which is",
            _ => drop(self.open.take_if(|open| open == element)),
        }
    }

    fn reason_or(&self, otherwise: &str) -> Details {
        Details::because(one_line(
            if self.reason.is_empty() { otherwise } else { &self.reason },
            REASON_CHARS,
        ))
    }
}

impl Reader for Catch2Reader {
    fn started(&mut self, events: &mut Vec<CaseEvent>) {
        events.push(CaseEvent::Began(self.case));
    }

    fn line(&mut self, line: &str, _: &mut Vec<CaseEvent>) {
        for tag in TAG.captures_iter(line) {
            self.tag(&tag[1], &tag[2]);
        }
        if self.open.is_some() && self.reason.len() < REASON_CHARS {
            let text = without_markup(line);
            self.reason.extend(text.split_whitespace().flat_map(|word| [" ", word]));
        }
    }

    fn exited(&mut self, exit: Exit, events: &mut Vec<CaseEvent>) -> Next {
        let ended = |outcome, otherwise: &str| CaseEvent::ended(outcome, self.reason_or(otherwise));
        events.extend(match self.outcome {
            _ if exit.is_crash() => None,
            None if self.has_report && !self.has_begun && !self.has_others => {
                Some(CaseEvent::unsupported("the program ran no test of this name"))
            }
            None => None,
            Some(Outcome::Passed) if exit != Exit::SUCCESS && !self.has_others => {
                let why = format!("the program {exit} after the test had passed");
                Some(CaseEvent::ended(Outcome::Failed, Details::because(why)))
            }
            Some(Outcome::Passed) => Some(CaseEvent::ended(Outcome::Passed, Details::default())),
            Some(Outcome::Skipped) => Some(ended(Outcome::Skipped, "skipped with no reason given")),
            Some(outcome) => Some(ended(outcome, "the test failed")),
        });
        Next::Done
    }
}
