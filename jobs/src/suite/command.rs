//! `command` suites: named argument lists, each of which passes by exiting 0.

use std::num::NonZeroU8;
use std::path::PathBuf;

use indexmap::IndexMap;
use serde::de::value::MapAccessDeserializer;
use serde::{Deserialize, Deserializer};
use serde_untagged::UntaggedEnumVisitor;
use serde_with::{DisplayFromStr, serde_as};

use super::{
    CaseEvent, Command, Context, Exit, Kind, Launch, Lister, Listing, NamedPath, Next, Part,
    Reader, SettingError, SuiteError,
};
use crate::report::SUITE_CASE;
use crate::result::{CaseIndex, Details, Outcome};

const REASON_CHARS: usize = 200;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    cases: IndexMap<String, Case>,
    cwd: Option<PathBuf>,
}

/// An argument list, or a mapping that has it as `run`.
#[serde_as]
#[derive(Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
struct Case {
    run: Vec<String>,
    #[serde_as(as = "Option<DisplayFromStr>")]
    skip_code: Option<NonZeroU8>,
}

impl<'de> Deserialize<'de> for Case {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Case, D::Error> {
        UntaggedEnumVisitor::new()
            .expecting("a list of arguments, or a mapping with run and skip_code")
            .seq(|run| Ok(Case { run: run.deserialize()?, skip_code: None }))
            .map(|map| Case::deserialize(MapAccessDeserializer::new(map)))
            .deserialize(deserializer)
    }
}

impl Settings {
    pub fn into_parts(self) -> Result<Vec<Part>, SettingError> {
        let refuse = |message| Err(SettingError { key: "cases", message });
        if self.cases.is_empty() {
            return refuse("there are none".into());
        }
        for (name, Case { run, .. }) in &self.cases {
            if name.is_empty() || name == SUITE_CASE || name.contains(char::is_control) {
                return refuse(format!("{name:?} cannot be the name of a case"));
            }
            if run.first().is_none_or(String::is_empty) {
                return refuse(format!("{name} has no program"));
            }
        }
        Ok(Part::only(self))
    }
}

impl Kind for Settings {
    fn paths(&self) -> Vec<NamedPath> {
        let cwd = self.cwd.iter().map(|cwd| NamedPath::required("cwd", cwd));
        let words = self.cases.values().flat_map(|case| case.run.iter().enumerate());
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
            let found =
                self.cases.get(name).and_then(|it| Some((it.run.split_first()?, it.skip_code)));
            let ((program, args), skip_code) =
                found.ok_or_else(|| SuiteError(format!("the job has no case {name}")))?;
            let command = Command {
                program: program.into(),
                args: [args, &context.args].concat(),
                cwd: self.cwd.clone(),
                ..Command::default()
            };
            let skip = skip_code.map(|code| Exit::Code(code.get().into()));
            let reader = Box::new(ExitReader { case, skip, last_line: LastLine::default() });
            Ok(Launch { cases: vec![case], commands: vec![command], reader })
        };
        cases.iter().map(launch).collect()
    }
}

struct ExitReader {
    case: CaseIndex,
    skip: Option<Exit>,
    last_line: LastLine,
}

/// What a program said last, which is most often why it ended.
#[derive(Default)]
pub(super) struct LastLine(String);

impl LastLine {
    pub fn see(&mut self, line: &str) {
        if !line.trim().is_empty() {
            self.0 = line.trim().chars().take(REASON_CHARS).collect();
        }
    }

    pub fn after(&self, exit: Exit) -> String {
        match self.0.as_str() {
            "" => exit.to_string(),
            line => format!("{exit}: {line}"),
        }
    }
}

impl Reader for ExitReader {
    fn started(&mut self, events: &mut Vec<CaseEvent>) {
        events.push(CaseEvent::Began(self.case));
    }

    fn line(&mut self, line: &str, _: &mut Vec<CaseEvent>) {
        self.last_line.see(line);
    }

    fn exited(&mut self, exit: Exit, events: &mut Vec<CaseEvent>) -> Next {
        if exit == Exit::SUCCESS {
            events.push(CaseEvent::ended(Outcome::Passed, Details::default()));
        } else if !exit.is_crash() {
            let outcome = if Some(exit) == self.skip { Outcome::Skipped } else { Outcome::Failed };
            events.push(CaseEvent::ended(outcome, Details::because(self.last_line.after(exit))));
        }
        Next::Done
    }
}
