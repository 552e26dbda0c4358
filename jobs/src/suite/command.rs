//! `command` suites: named argument lists, each of which passes by exiting 0.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Deserialize;

use super::{
    CaseEvent, Command, Context, Exit, Kind, Launch, Lister, Listing, NamedPath, Next, Part,
    Placement, Reader, SettingError, SuiteError,
};
use crate::report::SUITE_CASE;
use crate::result::{CaseIndex, Details, Outcome};

const REASON_CHARS: usize = 200;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    cases: IndexMap<String, Vec<String>>,
    cwd: Option<PathBuf>,
}

impl Settings {
    pub fn into_parts(self) -> Result<Vec<Part>, SettingError> {
        let refuse = |message| Err(SettingError { key: "cases", message });
        if self.cases.is_empty() {
            return refuse("there are none".into());
        }
        for (name, words) in &self.cases {
            if name.is_empty() || name == SUITE_CASE || name.contains(char::is_control) {
                return refuse(format!("{name:?} cannot be the name of a case"));
            }
            if words.first().is_none_or(String::is_empty) {
                return refuse(format!("{name} has no program"));
            }
        }
        Ok(vec![Part { name: "", placement: Placement::EachTarget, kind: Box::new(self) }])
    }
}

impl Kind for Settings {
    fn paths(&self) -> Vec<NamedPath> {
        let cwd = self.cwd.iter().map(|cwd| NamedPath {
            key: "cwd",
            path: cwd.clone(),
            must_exist: true,
        });
        let words = self.cases.values().flat_map(|words| words.iter().enumerate());
        let words = words.map(|(position, word)| NamedPath {
            key: "cases",
            path: word.into(),
            must_exist: position == 0 && word.contains('/'),
        });
        cwd.chain(words).collect()
    }

    fn named_cases(&self) -> Option<Vec<&str>> {
        Some(self.cases.keys().map(String::as_str).collect())
    }

    fn list(&self, _: &Context) -> Result<Lister, SuiteError> {
        Ok(Lister::Known(Vec::from_iter(self.cases.keys().cloned()).into()))
    }

    fn launches(
        &self,
        context: &Context,
        listing: &Listing,
        cases: &[CaseIndex],
    ) -> Result<Vec<Launch>, SuiteError> {
        let launch = |&case: &CaseIndex| {
            let name = &listing.names[case as usize];
            let words = self.cases.get(name).and_then(|words| words.split_first());
            let (program, args) =
                words.ok_or_else(|| SuiteError(format!("the job has no case {name}")))?;
            let command = Command {
                program: program.into(),
                args: [args, &context.args].concat(),
                cwd: self.cwd.clone(),
                ..Command::default()
            };
            let reader = Box::new(ExitReader { case, last_line: String::new() });
            Ok(Launch { cases: vec![case], commands: vec![command], reader })
        };
        cases.iter().map(launch).collect()
    }
}

struct ExitReader {
    case: CaseIndex,
    last_line: String,
}

impl Reader for ExitReader {
    fn started(&mut self, events: &mut Vec<CaseEvent>) {
        events.push(CaseEvent::Began(self.case));
    }

    fn line(&mut self, line: &str, _: &mut Vec<CaseEvent>) {
        if !line.trim().is_empty() {
            self.last_line = line.trim().chars().take(REASON_CHARS).collect();
        }
    }

    fn exited(&mut self, exit: Exit, events: &mut Vec<CaseEvent>) -> Next {
        if exit == Exit::SUCCESS {
            events.push(CaseEvent::ended(Outcome::Passed, Details::default()));
        } else if !exit.is_crash() {
            let reason = match self.last_line.as_str() {
                "" => exit.to_string(),
                line => format!("{exit}: {line}"),
            };
            events.push(CaseEvent::ended(Outcome::Failed, Details::because(reason)));
        }
        Next::Done
    }
}
