//! Judges an entry's output by its rules, whole or case by case.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, OnceLock};

use regex::Regex;

use super::rules::{Output, Rules};
use crate::result::{CaseIndex, Details, Outcome};
use crate::suite::command::LastLine;
use crate::suite::{CaseEvent, Exit, Next, Reader, catch2};

/// How googletest and Catch2 end, in any colour and however brief.
static LAST_WORDS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?<none>from 0 test \w+ ran|No tests ran)|from \d+ test \w+ ran|All tests passed")
        .expect("it is valid")
});

/// Set once an entry has passed in this shard, for those that need it.
pub type Passed = Arc<OnceLock<()>>;

/// What an entry cannot run without.
#[derive(Clone)]
pub struct Needs {
    pub set_ups: Vec<(String, Passed)>,
    pub files: Vec<PathBuf>,
}

impl Needs {
    fn obstacle(&self) -> Option<String> {
        let set_up = self.set_ups.iter().find(|(_, passed)| passed.get().is_none());
        let file = || self.files.iter().find(|file| !file.exists());
        (set_up.map(|(name, _)| format!("its fixture's set-up, {name}, did not pass")))
            .or_else(|| file().map(|it| format!("its required file {} is missing", it.display())))
    }
}

/// For an entry that is at most one case.
pub struct WholeReader {
    /// `None` if it runs only for the sake of others.
    pub case: Option<CaseIndex>,
    pub rules: Rules,
    pub needs: Needs,
    pub passed: Passed,
    pub output: Output,
    pub last_line: LastLine,
    /// `None` unless its listing or its output has said.
    pub has_run_a_test: Option<bool>,
}

impl Reader for WholeReader {
    fn obstacle(&self) -> Option<String> {
        self.needs.obstacle()
    }

    fn started(&mut self, events: &mut Vec<CaseEvent>) {
        events.extend(self.case.map(CaseEvent::Began));
    }

    fn line(&mut self, line: &str, _: &mut Vec<CaseEvent>) {
        self.rules.see(&mut self.output, line);
        self.last_line.see(line);
        if let Some(found) = LAST_WORDS.captures(line) {
            *self.has_run_a_test.get_or_insert(false) |= found.name("none").is_none();
        }
    }

    fn exited(&mut self, exit: Exit, events: &mut Vec<CaseEvent>) -> Next {
        if !exit.is_crash() {
            let (outcome, details) =
                match self.rules.judge(&mut self.output, exit, self.last_line.after(exit)) {
                    (Outcome::Passed, _) if self.has_run_a_test == Some(false) => {
                        (Outcome::Skipped, Details::because("the entry selects no test"))
                    }
                    judged => judged,
                };
            // ctest goes on after a set-up that skipped.
            if !outcome.is_failure() {
                self.passed.get_or_init(|| ());
            }
            events.extend(self.case.map(|_| CaseEvent::ended(outcome, details)));
        }
        Next::Done
    }
}

/// For an entry that its harness's reader takes apart. An expression counts for the case in whose
/// output it matches.
pub struct OpenedReader {
    pub reader: Box<dyn Reader>,
    pub is_xml: bool,
    pub rules: Rules,
    pub needs: Needs,
    pub unfinished: BTreeSet<CaseIndex>,
    pub running: Option<CaseIndex>,
    pub of_case: Output,
    pub of_no_case: Output,
}

impl OpenedReader {
    fn review(&mut self, events: &mut [CaseEvent], exit: Option<Exit>) {
        for event in events {
            match event {
                CaseEvent::Began(case) => self.running = Some(*case),
                CaseEvent::Ended { outcome, details, .. } => {
                    self.running.take().map(|case| self.unfinished.remove(&case));
                    let forced = self.rules.forced(&mut std::mem::take(&mut self.of_case), exit);
                    // The harness's own reason is the better one.
                    if let Some(forced) =
                        forced.filter(|(it, _)| it != outcome && *outcome != Outcome::Crashed)
                    {
                        (*outcome, *details) = forced;
                    }
                }
                CaseEvent::SuiteFailed(_) => {}
            }
        }
    }
}

impl Reader for OpenedReader {
    fn obstacle(&self) -> Option<String> {
        self.needs.obstacle()
    }

    fn started(&mut self, events: &mut Vec<CaseEvent>) {
        self.reader.started(events);
        self.review(events, None);
    }

    fn line(&mut self, line: &str, events: &mut Vec<CaseEvent>) {
        let output = if self.running.is_some() { &mut self.of_case } else { &mut self.of_no_case };
        match self.is_xml {
            true => self.rules.see(output, &catch2::without_markup(line)),
            // googletest's summary repeats what each case has answered for.
            false if self.running.is_none() && line.starts_with("[  ") => {}
            false => self.rules.see(output, line),
        }
        self.reader.line(line, events);
        self.review(events, None);
    }

    fn exited(&mut self, exit: Exit, events: &mut Vec<CaseEvent>) -> Next {
        self.reader.exited(exit, events);
        self.review(events, Some(exit));
        if exit.is_crash() {
            return Next::Done;
        }
        let in_flight = self.running.and_then(|_| self.rules.forced(&mut self.of_case, Some(exit)));
        let outside = self.rules.forced(&mut self.of_no_case, Some(exit));
        match (self.running.zip(in_flight), outside) {
            (Some((_, (outcome @ Outcome::Skipped, details))), _) => {
                *events = vec![CaseEvent::ended(outcome, details)];
            }
            // The program has declined to run its tests.
            (None, Some((outcome @ Outcome::Skipped, details))) if self.running.is_none() => {
                events.retain(|it| {
                    !matches!(it, CaseEvent::SuiteFailed(_)) || self.unfinished.is_empty()
                });
                let skip =
                    |&case| [CaseEvent::Began(case), CaseEvent::ended(outcome, details.clone())];
                events.extend(self.unfinished.iter().flat_map(skip));
            }
            (_, Some((Outcome::Failed, details))) => {
                events.extend(details.reason.map(CaseEvent::SuiteFailed));
            }
            _ => {}
        }
        Next::Done
    }
}
