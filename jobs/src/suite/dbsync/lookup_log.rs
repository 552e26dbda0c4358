//! Proves from MIOpen's log that one key was answered by one database, since a miss passes too.

use std::path::PathBuf;

use super::stage::is_same_file;
use crate::conv::Direction;
use crate::miopen::db::Defect;
use crate::miopen::driver::{Timing, Transcript};
use crate::miopen::excerpt;
use crate::miopen::host_check::HostCheck;
use crate::result::{CaseIndex, Details, Finding, Outcome};
use crate::suite::{CaseEvent, Command, Exit, Next, Reader};

/// What MIOpen logs, before a solver's name, when it runs that solver untuned.
const TUNING_FAULTS: [(&str, Defect, &str); 2] = [
    ("Perf Db: record not found for: ", Defect::MissingPerfRecord, "found no tuning"),
    ("Invalid config loaded from Perf Db: ", Defect::InvalidPerfConfig, "rejected the tuning"),
];

pub(super) struct Expected {
    pub key: String,
    pub direction: Direction,
    /// The file that must answer, and the one that findings name.
    pub database: PathBuf,
    pub original: PathBuf,
    pub cwd: PathBuf,
    pub threshold_percent: Option<u32>,
}

pub(super) struct LookupReader {
    case: CaseIndex,
    expected: Expected,
    transcript: Transcript,
    log: Log,
    host_check: HostCheck,
    step: Step,
    details: Details,
}

/// The command that is running. The later ones have the result of the lookup.
#[derive(Default)]
enum Step {
    #[default]
    Lookup,
    HostCheck(Timing),
    Search(Timing),
}

#[derive(Default)]
struct Log {
    /// Whether the lookup in progress is that of the expected key in the expected file.
    is_expected: bool,
    was_asked: bool,
    has_answered: bool,
    /// The last other file that was asked for the key, and the last other key asked of the file.
    other_file: Option<String>,
    other_key: Option<String>,
    fallback: Option<String>,
    untuned: Option<Finding>,
}

impl LookupReader {
    pub(super) fn new(case: CaseIndex, expected: Expected, host_check: HostCheck) -> Self {
        let transcript = Transcript::new(expected.direction);
        let (log, step, details) = Default::default();
        LookupReader { case, expected, transcript, log, host_check, step, details }
    }

    fn follow_lookup(&mut self, line: &str) {
        let Expected { key, database, original, cwd, .. } = &self.expected;
        let log = &mut self.log;
        let after = |text| line.split_once(text).map(|(_, rest)| rest.trim());
        if let Some(question) = after("Looking for key ") {
            log.is_expected = false;
            // The user database is asked "in cache for file".
            let Some((asked, file)) = question.split_once(" in file") else { return };
            match (asked == key, is_same_file(file.trim(), cwd, database)) {
                (true, true) => (log.is_expected, log.was_asked) = (true, true),
                (true, false) => log.other_file = Some(excerpt(file.trim()).to_owned()),
                (false, true) => log.other_key = Some(excerpt(asked).to_owned()),
                (false, false) => {}
            }
        } else if let Some(matched) = after("Key match: ") {
            log.has_answered |= log.is_expected && matched == key;
        } else if let Some(method) = after("Using ").filter(|rest| rest.ends_with(" Fallback")) {
            log.fallback = Some(format!("its {}", excerpt(method)));
        } else if line.contains("Find-db regenerating") {
            log.fallback = Some("a search".to_owned());
        }
        for (text, defect, what) in TUNING_FAULTS {
            if let Some(solver) = after(text).and_then(|rest| rest.split([':', ' ']).next()) {
                let solver = excerpt(solver);
                let message = format!("MIOpen {what} for {solver}");
                let finding = defect.in_row(original, None, Some(key), message);
                log.untuned = Some(Finding { solver: Some(solver.to_owned()), ..finding });
            }
        }
    }

    /// Why the log is no proof that the database chose the solver.
    fn doubt(&self) -> Option<String> {
        let Log { was_asked, has_answered, other_file, other_key, fallback, .. } = &self.log;
        let database = self.expected.database.display();
        Some(match (other_file.as_deref(), other_key) {
            _ if *has_answered => {
                format!("the database has the key, yet MIOpen used {}", fallback.as_ref()?)
            }
            _ if *was_asked => format!("MIOpen did not find the key in {database}"),
            (Some("" | "\"\""), _) => format!("MIOpen found no database; it should use {database}"),
            (Some(file), _) => format!("MIOpen asked {file} in place of {database}"),
            (None, Some(key)) => format!("MIOpen calls this convolution {key}"),
            (None, None) => "MIOpen's log shows no lookup in a system database".to_owned(),
        })
    }

    fn judge_lookup(&mut self, exit: Exit) -> Result<Timing, Details> {
        let timing = self.transcript.verdict(exit).map_err(Details::because)?;
        match (self.doubt(), self.log.untuned.take()) {
            (Some(doubt), _) => Err(Details::because(doubt)),
            (None, Some(finding)) => Err(explained_by(finding)),
            (None, None) => Ok(timing),
        }
    }

    fn judge_search(&self, recorded: &Timing, exit: Exit) -> (Outcome, Details) {
        let Expected { key, original, threshold_percent, .. } = &self.expected;
        let best = match self.transcript.verdict(exit) {
            Ok(best) => best,
            Err(why) => return (Outcome::Failed, Details::because(format!("the search: {why}"))),
        };
        let allowed = best.kernel_ms * (1.0 + f64::from(threshold_percent.unwrap_or(0)) / 100.0);
        let (outcome, mut details) =
            if best.solver != recorded.solver && recorded.kernel_ms > allowed {
                let message = format!("the database chooses {recorded}, but a search finds {best}");
                let finding = Defect::SlowWinner.in_row(original, None, Some(key), message);
                (Outcome::Failed, explained_by(finding))
            } else {
                (Outcome::Passed, Details::default())
            };
        details.measurements.extend(self.details.measurements.clone());
        details.measurements.extend(best.measurements("search_"));
        (outcome, details)
    }
}

fn explained_by(finding: Finding) -> Details {
    Details { reason: finding.message.clone(), findings: vec![finding], ..Details::default() }
}

impl Reader for LookupReader {
    fn prepare(&mut self, command: &mut Command) {
        match &self.step {
            Step::Lookup => self.host_check.clear(),
            Step::HostCheck(recorded) => HostCheck::prepare(command, recorded),
            Step::Search(_) => {}
        }
    }

    fn started(&mut self, events: &mut Vec<CaseEvent>) {
        self.transcript = Transcript::new(self.expected.direction);
        events.push(CaseEvent::Began(self.case));
    }

    fn line(&mut self, line: &str, _: &mut Vec<CaseEvent>) {
        self.transcript.line(line);
        match self.step {
            Step::Lookup => self.follow_lookup(line),
            Step::HostCheck(_) => self.host_check.line(line),
            Step::Search(_) => {}
        }
    }

    fn exited(&mut self, exit: Exit, events: &mut Vec<CaseEvent>) -> Next {
        if exit.is_crash() {
            return Next::Done;
        }
        let (outcome, details) = match std::mem::take(&mut self.step) {
            Step::Lookup => match self.judge_lookup(exit) {
                Err(details) => (Outcome::Failed, details),
                Ok(recorded) => {
                    self.step = Step::HostCheck(recorded);
                    return Next::Continue;
                }
            },
            Step::HostCheck(recorded) => match self.host_check.verdict(exit, &recorded) {
                Err(why) => (Outcome::Failed, Details::because(why)),
                Ok(basis) => {
                    let measured = recorded.measurements("").into_iter().chain([basis]);
                    self.details.measurements.extend(measured);
                    if self.expected.threshold_percent.is_some() {
                        self.step = Step::Search(recorded);
                        return Next::Continue;
                    }
                    (Outcome::Passed, std::mem::take(&mut self.details))
                }
            },
            Step::Search(recorded) => self.judge_search(&recorded, exit),
        };
        events.push(CaseEvent::ended(outcome, details));
        Next::Done
    }
}
