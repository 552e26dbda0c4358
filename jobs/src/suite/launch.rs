//! A command that runs cases, and how its output becomes case events.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::result::{CaseIndex, Details, Outcome};

pub struct Launch {
    pub cases: Vec<CaseIndex>,
    /// Run in turn for as long as the reader answers [`Next::Continue`]; usually just one.
    pub commands: Vec<Command>,
    pub reader: Box<dyn Reader>,
}

impl Launch {
    /// Stands for cases that cannot be run.
    pub(crate) fn refused(cases: Vec<CaseIndex>, why: String) -> Launch {
        Launch { cases, commands: Vec::new(), reader: Box::new(Refusal(why)) }
    }
}

struct Refusal(String);

impl Reader for Refusal {
    fn obstacle(&self) -> Option<String> {
        Some(self.0.clone())
    }

    fn line(&mut self, _: &str, _: &mut Vec<CaseEvent>) {}

    fn exited(&mut self, _: Exit, _: &mut Vec<CaseEvent>) -> Next {
        Next::Done
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    /// A relative path is tried in the shard's working directory, then on `PATH`.
    pub program: PathBuf,
    pub args: Vec<String>,
    /// Laid over the suite's environment; `None` removes a variable.
    pub env: BTreeMap<String, Option<String>>,
    /// Relative to the shard's working directory, which is the default.
    pub cwd: Option<PathBuf>,
    /// Made in turn, after `env`.
    #[serde(skip)]
    pub env_edits: Vec<EnvEdit>,
    /// For each of its cases, where that is less than the suite's.
    #[serde(skip)]
    pub time_limit: Option<Duration>,
    /// The program is one that the machine should have, so the build is not at fault if it is missing.
    #[serde(skip)]
    pub is_hosts: bool,
    /// It may make or remove files in the build, so shards with such commands take turns.
    #[serde(skip)]
    pub is_fixture: bool,
}

/// Adds to a variable whose value only the agent knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EnvEdit {
    pub name: String,
    pub text: String,
    pub is_prefix: bool,
    /// Left out if the variable is empty.
    pub separator: &'static str,
}

impl Command {
    /// The same command with its edits made, to these variables where `env` does not name them.
    pub fn resolved(&self, inherited: &BTreeMap<String, String>) -> Command {
        let mut command = Command { env_edits: Vec::new(), ..self.clone() };
        for EnvEdit { name, text, is_prefix, separator } in &self.env_edits {
            let value = command.env.entry(name.clone()).or_insert(inherited.get(name).cloned());
            *value = Some(match value.as_deref() {
                None | Some("") => text.clone(),
                Some(old) if *is_prefix => format!("{text}{separator}{old}"),
                Some(old) => format!("{old}{separator}{text}"),
            });
        }
        command
    }

    /// All of the variables that it runs with.
    pub fn environment(&self, inherited: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        let mut variables = inherited.clone();
        for (name, value) in self.resolved(inherited).env {
            match value {
                Some(value) => variables.insert(name, value),
                None => variables.remove(&name),
            };
        }
        variables
    }

    /// Whether it runs one of gfxfarm's own tasks.
    pub fn is_internal(&self) -> bool {
        self.args.first().is_some_and(|first| first == "internal")
    }
}

/// Follows a launch's output: both streams, merged, a line at a time, without line ends.
///
/// The supervisor charges a case that is still in flight when the launch ends or is killed, and
/// gives back those that never began, so a reader reports only what it saw.
pub trait Reader: Send {
    /// Why the launch must not start, when its turn has come. Its cases are then not run.
    fn obstacle(&self) -> Option<String> {
        None
    }

    /// A command is about to start, and may be given what the earlier ones have shown.
    fn prepare(&mut self, _command: &mut Command) {}

    /// A command has been started.
    fn started(&mut self, _events: &mut Vec<CaseEvent>) {}

    fn line(&mut self, line: &str, events: &mut Vec<CaseEvent>);

    /// A command has ended by itself and all of its output has been read.
    fn exited(&mut self, exit: Exit, events: &mut Vec<CaseEvent>) -> Next;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Continue,
    Done,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CaseEvent {
    /// Starts the case's clock. Repeating it for the case in flight changes nothing.
    Began(CaseIndex),
    /// The case in flight has a result.
    Ended {
        outcome: Outcome,
        /// The program's own figure, if it gives one.
        seconds: Option<f32>,
        details: Details,
    },
    /// The program went wrong in a way that no case accounts for. Ignored if the launch ends
    /// with a case in flight, which takes the blame.
    SuiteFailed(String),
}

impl CaseEvent {
    pub fn ended(outcome: Outcome, details: Details) -> Self {
        CaseEvent::Ended { outcome, seconds: None, details }
    }

    /// Ends the case in flight without a word against it or the build.
    pub fn unsupported(why: impl Into<String>) -> Self {
        CaseEvent::ended(Outcome::Interrupted, Details::unsupported(why))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    /// All 32 bits on Windows.
    Code(u32),
    Signal(i32),
}

impl Exit {
    pub const SUCCESS: Exit = Exit::Code(0);

    /// A signal, or on Windows an NTSTATUS warning or error.
    pub fn is_crash(self) -> bool {
        match self {
            Exit::Code(code) => code >= 0x8000_0000,
            Exit::Signal(_) => true,
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Exit::Code(code) if self.is_crash() => write!(f, "ended with exception {code:#010X}"),
            Exit::Code(code) => write!(f, "exited with code {code}"),
            Exit::Signal(signal) => {
                let name = match signal {
                    4 => "SIGILL",
                    6 => "SIGABRT",
                    7 => "SIGBUS",
                    8 => "SIGFPE",
                    9 => "SIGKILL",
                    11 => "SIGSEGV",
                    15 => "SIGTERM",
                    _ => return write!(f, "was killed by signal {signal}"),
                };
                write!(f, "was killed by {name}")
            }
        }
    }
}
