//! Starts and ends one device's child processes.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::captured::Captured;
use super::excerpt::Excerpt;
use crate::platform::{self, ProcessTree, ProgramEnd, ProgramEvent, ProgramSpec, Variables};

/// The longest wait on a child before deadlines and stop requests are checked again.
pub const TICK: Duration = Duration::from_millis(50);
/// How long killed processes get to disappear. Freeing a GPU's memory can take seconds.
pub const KILL_TIME: Duration = Duration::from_secs(10);

/// Starts one device's processes, and remembers those that survived being killed.
pub struct Launcher {
    helper: PathBuf,
    owner: String,
    survivors: Mutex<Vec<ProcessTree>>,
}

impl Launcher {
    pub fn new(helper: &Path, owner: &str, device: &str) -> Launcher {
        let owner = format!("{owner}/{device}/");
        Launcher { helper: helper.to_owned(), owner, survivors: Mutex::default() }
    }

    /// The agent's own program, which is also the keeper, the probe and the built-in suites.
    pub fn helper(&self) -> &Path {
        &self.helper
    }

    /// `gfxfarm internal ARGS...`.
    pub fn internal(&self, args: &[&str], env: Variables) -> ProgramSpec {
        let args = ["internal"].iter().chain(args).map(|&arg| arg.to_owned()).collect();
        ProgramSpec { program: self.helper.clone(), args, env, ..ProgramSpec::default() }
    }

    pub fn spawn(&self, spec: &ProgramSpec) -> io::Result<ProcessTree> {
        ProcessTree::spawn(&self.helper, &self.owner, spec)
    }

    pub fn end(&self, mut tree: ProcessTree, output: &mut dyn FnMut(&[u8])) {
        if !tree.end(KILL_TIME, output) {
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
        platform::end_leftovers(&self.owner, KILL_TIME)
    }

    /// Runs a program to its end, its deadline or a stop.
    pub fn capture(
        &self,
        spec: &ProgramSpec,
        limit: Duration,
        stop: &CancellationToken,
    ) -> Captured {
        let began = Instant::now();
        let mut tree = match self.spawn(spec) {
            Ok(tree) => tree,
            Err(error) => {
                let why = format!("cannot start a process: {error}");
                return Captured::new(Some(ProgramEnd::CannotStart(why)), String::new());
            }
        };
        let mut output = Excerpt::new(32 << 10, 32 << 10);
        let ending = loop {
            match tree.step(TICK) {
                ProgramEvent::Ended(ending) => break Some(ending),
                ProgramEvent::Output(bytes) => output.push(bytes),
                ProgramEvent::Quiet => {}
            }
            if began.elapsed() > limit || stop.is_cancelled() {
                break None;
            }
        };
        self.end(tree, &mut |bytes| output.push(bytes));
        Captured::new(ending, output.text())
    }
}

/// A command for the system's shell.
pub fn shell_command(command: &str, env: Variables) -> ProgramSpec {
    let (program, args) = platform::shell(command);
    ProgramSpec { program, args, env, ..ProgramSpec::default() }
}
