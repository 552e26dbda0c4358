//! A command that runs cases, and how its output becomes case events.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::result::{CaseIndex, Details, Outcome};

pub struct Launch {
    pub cases: Vec<CaseIndex>,
    /// Run in turn for as long as the reader answers [`Next::Continue`]; usually just one.
    pub commands: Vec<Command>,
    pub reader: Box<dyn Reader>,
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
}

impl Command {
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
