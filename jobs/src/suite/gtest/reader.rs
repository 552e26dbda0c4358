//! Follows googletest's output, and trusts no exit status or summary that its lines do not explain.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::result::{CaseIndex, Details, Outcome};
use crate::suite::name;
use crate::suite::{CaseEvent, Exit, Next, Reader};

const REASON_BYTES: usize = 400;
/// How rocblas-test says that it skips a test for lack of device memory.
const TOO_BIG: &str = "Skipped test due to limited GPU memory";

/// Where an assertion failed or a test skipped itself, as GCC's and MSVC's formats give it.
static REPORT: LazyLock<Regex> = LazyLock::new(|| {
    let place = r"([^\s/\\]+(?::[0-9]+|\([0-9]+\))|unknown file)";
    Regex::new(&format!(r"{place}: (Failure$|Skipped$|error: )(.*)")).expect("it is valid")
});
/// A crash that rocblas-test, or googletest on Windows, caught and turned into a failure.
static CAUGHT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("Received [A-Za-z0-9 -]+ signal|SEH exception with code").expect("it is valid")
});

/// The cases that have not begun.
#[derive(Clone)]
struct Waiting {
    by_name: HashMap<Box<str>, CaseIndex>,
    next_namesake: HashMap<CaseIndex, CaseIndex>,
    first_of_suite: HashMap<Box<str>, CaseIndex>,
}

pub struct GtestReader {
    waiting: Waiting,
    /// What waits at the start of each round, where the program was asked to repeat its tests.
    each_round: Option<Waiting>,
    phase: Phase,
    /// The name of the test in flight.
    test: String,
    /// What the test in flight has reported, or else the code around the tests.
    report: Report,
    /// Why googletest will skip the tests of the program, and of the current suite.
    broken_program: Option<String>,
    broken_suite: Option<String>,
    /// A failure outside the tests that no event has shown yet.
    untold: Option<String>,
    told_failure: bool,
    has_reported_unknown_case: bool,
    summary_failed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Starting,
    /// With the case that waits for it.
    SuiteSetUp(Option<CaseIndex>),
    Test,
    /// A test that was not asked for.
    Stranger,
    Between,
    Summary,
}

#[derive(Default)]
struct Report {
    failure: Option<String>,
    skip: Option<String>,
    /// The lines that follow belong to the failure, or else to the skip.
    open: bool,
}

impl GtestReader {
    /// Takes each case with the name that the program will print for it, in the listing's order.
    pub fn new<'a>(cases: impl DoubleEndedIterator<Item = (&'a str, CaseIndex)>) -> Self {
        let mut waiting = HashMap::with_capacity(cases.size_hint().0);
        let (mut next_namesake, mut firsts) = (HashMap::new(), Vec::new());
        for (test, case) in cases.rev() {
            next_namesake.extend(waiting.insert(test.into(), case).map(|next| (case, next)));
            firsts.pop_if(|(suite, _)| *suite == name::of_suite(test));
            firsts.push((name::of_suite(test), case));
        }
        let first_of_suite = firsts.into_iter().map(|(suite, case)| (suite.into(), case)).collect();
        GtestReader {
            waiting: Waiting { by_name: waiting, next_namesake, first_of_suite },
            each_round: None,
            phase: Phase::Starting,
            test: String::new(),
            report: Report::default(),
            broken_program: None,
            broken_suite: None,
            untold: None,
            told_failure: false,
            has_reported_unknown_case: false,
            summary_failed: false,
        }
    }

    pub fn expect_repeats(&mut self) {
        self.each_round = Some(self.waiting.clone());
    }

    /// Only the test's own end line counts: it may print markers, or run another test program.
    fn line_in_test(&mut self, line: &str, events: &mut Vec<CaseEvent>) {
        for (before, marker, rest) in markers(line) {
            let outcome = match marker {
                "[       OK ] " => Outcome::Passed,
                "[  FAILED  ] " => Outcome::Failed,
                "[  SKIPPED ] " => Outcome::Skipped,
                _ => continue,
            };
            let Some(rest) = rest.strip_prefix(&self.test) else { continue };
            if rest.is_empty() || rest.starts_with(" (") || rest.starts_with(", where ") {
                self.report.read(before);
                return self.end_test(outcome, seconds(rest), events);
            }
        }
        self.report.read(line);
    }

    fn line_outside_tests(&mut self, line: &str, events: &mut Vec<CaseEvent>) {
        for (_, marker, rest) in markers(line) {
            match marker {
                "[ RUN      ] " => return self.begin_test(rest, events),
                "[----------] " if self.phase != Phase::Summary => {
                    self.tell_stray_failure(events);
                    self.broken_suite = None;
                    if let Some((_, suite)) = rest.split_once(" from ") {
                        let suite = suite.split(", where ").next().unwrap_or(suite);
                        self.phase = match suite.ends_with(" ms total)") {
                            true => Phase::Between,
                            false => Phase::SuiteSetUp(self.waiting.first_of_suite.remove(suite)),
                        };
                    }
                    return;
                }
                "[==========] " if rest.contains(" ran.") => {
                    self.tell_stray_failure(events);
                    self.phase = Phase::Summary;
                    return;
                }
                "[==========] " if self.phase == Phase::Summary => {
                    if let Some(all) = &self.each_round {
                        (self.waiting, self.phase) = (all.clone(), Phase::Between);
                    }
                }
                "[  FAILED  ] " => self.summary_failed = true,
                _ => {}
            }
        }
        self.report.read(line);
    }

    fn begin_test(&mut self, test: &str, events: &mut Vec<CaseEvent>) {
        self.take_stray_failure();
        self.test.replace_range(.., test);
        let Waiting { by_name, next_namesake, .. } = &mut self.waiting;
        if let Some((test, case)) = by_name.remove_entry(test) {
            by_name.extend(next_namesake.remove(&case).map(|next| (test, next)));
            self.phase = Phase::Test;
            events.push(CaseEvent::Began(case));
        } else {
            self.phase = Phase::Stranger;
            if !self.has_reported_unknown_case {
                self.has_reported_unknown_case = true;
                events.push(CaseEvent::SuiteFailed(format!(
                    "the program ran {test:.200}, which it was not asked for; \
                     it may ignore filters or shard variables, or list other tests on this device"
                )));
            }
        }
    }

    fn end_test(&mut self, outcome: Outcome, seconds: Option<f32>, events: &mut Vec<CaseEvent>) {
        let Report { failure, skip, .. } = std::mem::take(&mut self.report);
        self.told_failure |= outcome == Outcome::Failed;
        if std::mem::replace(&mut self.phase, Phase::Between) == Phase::Stranger {
            return;
        }
        let skip = skip.filter(|why| !why.is_empty());
        let (outcome, details) = match outcome {
            Outcome::Failed => {
                let why = failure.unwrap_or_else(|| "the test failed".into());
                let outcome = if CAUGHT.is_match(&why) { Outcome::Crashed } else { outcome };
                (outcome, Details::because(why))
            }
            Outcome::Skipped => {
                match (skip, self.broken_suite.as_ref().or(self.broken_program.as_ref())) {
                    (None, Some(why)) => {
                        (self.untold, self.told_failure) = (None, true);
                        (Outcome::Failed, Details::because(why))
                    }
                    (None, None) => (outcome, Details::because("skipped with no reason given")),
                    (Some(why), _) => {
                        let too_big = why.starts_with(TOO_BIG);
                        (outcome, Details { too_big, ..Details::because(why) })
                    }
                }
            }
            _ => (outcome, Details::default()),
        };
        events.push(CaseEvent::Ended { outcome, seconds, details });
    }

    fn take_stray_failure(&mut self) {
        let Some(failure) = std::mem::take(&mut self.report).failure else { return };
        let why = match self.phase {
            Phase::Starting => self.broken_program.insert(format!("set-up failed: {failure}")),
            Phase::SuiteSetUp(_) => {
                self.broken_suite.insert(format!("SetUpTestSuite failed: {failure}"))
            }
            _ => &format!("tear-down failed: {failure}"),
        };
        self.untold.get_or_insert_with(|| why.clone());
    }

    fn tell_stray_failure(&mut self, events: &mut Vec<CaseEvent>) {
        self.take_stray_failure();
        self.told_failure |= self.untold.is_some();
        events.extend(self.untold.take().map(CaseEvent::SuiteFailed));
    }
}

impl Reader for GtestReader {
    fn line(&mut self, line: &str, events: &mut Vec<CaseEvent>) {
        let line = line.trim_end_matches('\r');
        match self.phase {
            Phase::Test | Phase::Stranger => self.line_in_test(line, events),
            _ => self.line_outside_tests(line, events),
        }
    }

    fn exited(&mut self, exit: Exit, events: &mut Vec<CaseEvent>) -> Next {
        let trouble = match self.phase {
            Phase::Test => None,
            // Charging a case lets the other suites run when the rest is tried again.
            Phase::SuiteSetUp(Some(case)) => {
                events.push(CaseEvent::Began(case));
                None
            }
            Phase::Stranger => Some(format!("{exit} in {:.200}", self.test)),
            phase => {
                self.tell_stray_failure(events);
                match (phase, exit, self.told_failure) {
                    (Phase::Summary, Exit::Code(0 | 1), true) => None,
                    (Phase::Summary, Exit::SUCCESS, false) => {
                        self.summary_failed.then(|| "reported a failure outside its tests".into())
                    }
                    (Phase::Summary, ..) => Some(format!("{exit} after its last test")),
                    (Phase::Starting, ..) => Some(format!("{exit} before its first test")),
                    _ => Some(format!("{exit} outside any test, before its summary")),
                }
            }
        };
        events.extend(trouble.map(|what| CaseEvent::SuiteFailed(format!("the program {what}"))));
        Next::Done
    }
}

impl Report {
    fn read(&mut self, line: &str) {
        let mut text = line.trim();
        if text.is_empty() {
            self.open = false;
        } else if text.starts_with("Skipped test due to ") {
            (self.skip, self.open) = (Some(clip(text, REASON_BYTES).into()), false);
        } else if let Some(found) = REPORT.captures(text) {
            let (_, [place, kind, rest]) = found.extract();
            // Compilers write `error:` too, but with a colon before the line's number.
            if kind != "error: " || !place.contains(':') {
                (self.open, text) = (self.failure.is_none(), rest);
                match kind {
                    "Skipped" if self.skip.is_some() => self.open = false,
                    "Skipped" => self.skip = Some(String::new()),
                    _ if self.open => self.failure = Some(format!("{}:", clip(place, 100))),
                    _ => {}
                }
            }
        }
        if let Some(reason) = self.failure.as_mut().or(self.skip.as_mut()).filter(|_| self.open) {
            let gap = if reason.is_empty() || text.is_empty() { "" } else { " " };
            let room = REASON_BYTES.saturating_sub(reason.len() + gap.len());
            self.open = text.len() < room;
            reason.extend([gap, clip(text, room)]);
        }
    }
}

fn clip(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Each place where a marker could start, as the text before it, the marker and the text after.
fn markers(line: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    line.match_indices('[').filter_map(|(at, _)| {
        let (marker, rest) = line[at..].split_at_checked("[ RUN      ] ".len())?;
        Some((&line[..at], marker, rest.strip_prefix("\x1b[m").unwrap_or(rest)))
    })
}

/// Reads a final `(12 ms)`.
fn seconds(text: &str) -> Option<f32> {
    let (_, milliseconds) = text.strip_suffix(" ms)")?.rsplit_once('(')?;
    Some(milliseconds.parse::<u32>().ok()? as f32 / 1000.0)
}
