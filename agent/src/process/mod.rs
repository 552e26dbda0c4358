//! Child processes: what to start, how one ends, and its output within bounds.

mod excerpt;
mod lines;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, io};

use gfxfarm_jobs::suite::Exit;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

pub use self::excerpt::Excerpt;
pub use self::lines::Lines;
use crate::confinement::Cell;
use crate::platform::{self, ProcessTree};

/// The longest that a wait on a child goes without a look at clocks and orders.
pub const TICK: Duration = Duration::from_millis(50);
/// How long killed processes get to disappear. Freeing a GPU's memory can take seconds.
pub const KILL_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spec {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
    /// Standard output goes to this file, and is not merged with standard error.
    pub stdout: Option<PathBuf>,
    /// Where the program is confined, if it is.
    #[serde(skip)]
    #[cfg_attr(windows, allow(dead_code))]
    pub cell: Option<Cell>,
}

impl Spec {
    pub fn shell(command: &str, env: BTreeMap<String, String>) -> Spec {
        let (program, args) = platform::shell(command);
        Spec { program, args, env, ..Spec::default() }
    }

    /// The system says "not found" of three different things.
    pub fn explain(&self, error: &io::Error) -> String {
        let program = self.program.display();
        match &self.cwd {
            Some(cwd) if !cwd.is_dir() => {
                format!("cannot start {program}: there is no directory {}", cwd.display())
            }
            _ if error.kind() == io::ErrorKind::NotFound && self.program.is_file() => format!(
                "cannot start {program}: its interpreter or loader is missing (CRLF after `#!` does this too)"
            ),
            _ => format!("cannot start {program}: {error}"),
        }
    }
}

pub enum Step<'a> {
    Output(&'a [u8]),
    Quiet,
    Ended(Ending),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    Exited(Exit),
    CannotStart(String),
    /// Something killed the process that was watching the program.
    KeeperLost,
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Ending::Exited(exit) => write!(f, "the program {exit}"),
            Ending::CannotStart(why) => f.write_str(why),
            Ending::KeeperLost => f.write_str("the program's parent process was killed"),
        }
    }
}

/// Starts one device's processes, and remembers those that would not die.
pub struct Launcher {
    pub helper: PathBuf,
    owner: String,
    survivors: Mutex<Vec<ProcessTree>>,
}

/// What [`Launcher::capture`] saw.
pub struct Captured {
    /// `None` if the program had to be stopped.
    pub ending: Option<Ending>,
    pub output: String,
}

impl Launcher {
    pub fn new(helper: &Path, owner: &str, device: &str) -> Launcher {
        let owner = format!("{owner}/{device}/");
        Launcher { helper: helper.to_owned(), owner, survivors: Mutex::default() }
    }

    /// `gfxfarm internal ARGS...`.
    pub fn internal(&self, args: &[&str], env: BTreeMap<String, String>) -> Spec {
        let args = ["internal"].iter().chain(args).map(|&arg| arg.to_owned()).collect();
        Spec { program: self.helper.clone(), args, env, ..Spec::default() }
    }

    pub fn spawn(&self, spec: &Spec) -> io::Result<ProcessTree> {
        ProcessTree::spawn(&self.helper, &self.owner, spec)
    }

    pub fn end(&self, mut tree: ProcessTree, output: &mut dyn FnMut(&[u8])) {
        if !tree.end(KILL_PATIENCE, output) {
            self.survivors.lock().unwrap_or_else(PoisonError::into_inner).push(tree);
        }
    }

    pub fn has_survivor(&self) -> bool {
        let mut survivors = self.survivors.lock().unwrap_or_else(PoisonError::into_inner);
        survivors.retain_mut(|tree| !tree.end(Duration::ZERO, &mut |_| {}));
        !survivors.is_empty()
    }

    /// Ends what an earlier agent left on this device, and tells whether all of it has gone.
    pub fn end_leftovers(&self) -> bool {
        platform::end_leftovers(&self.owner, KILL_PATIENCE)
    }

    /// Runs a program to its end, its deadline or a stop.
    pub fn capture(&self, spec: &Spec, limit: Duration, stop: &CancellationToken) -> Captured {
        let began = Instant::now();
        let mut tree = match self.spawn(spec) {
            Ok(tree) => tree,
            Err(error) => {
                let why = format!("cannot start a process: {error}");
                return Captured { ending: Some(Ending::CannotStart(why)), output: String::new() };
            }
        };
        let mut output = Excerpt::new(32 << 10, 32 << 10);
        let ending = loop {
            match tree.step(TICK) {
                Step::Ended(ending) => break Some(ending),
                Step::Output(bytes) => output.push(bytes),
                Step::Quiet => {}
            }
            if began.elapsed() > limit || stop.is_cancelled() {
                break None;
            }
        };
        self.end(tree, &mut |bytes| output.push(bytes));
        Captured { ending, output: output.text() }
    }
}

impl Captured {
    pub fn succeeded(&self) -> bool {
        self.ending == Some(Ending::Exited(Exit::SUCCESS))
    }

    pub fn last_line(&self) -> Option<String> {
        self.output.lines().rfind(|line| !line.trim().is_empty()).map(quote)
    }

    /// Continues a sentence that has named the program.
    pub fn failure(&self, limit: Duration) -> String {
        let how = match &self.ending {
            None => format!("did not end within {}", humantime::format_duration(limit)),
            Some(Ending::Exited(exit)) => exit.to_string(),
            Some(other) => format!("failed: {other}"),
        };
        self.last_line().map_or_else(|| how.clone(), |line| format!("{how}: {line}"))
    }
}

/// A line of output, fit to stand in a reason.
pub fn quote(line: &str) -> String {
    line.trim().chars().filter(|character| !character.is_control()).take(300).collect()
}
