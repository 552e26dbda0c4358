//! What to start as a child process, and how it ended.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fmt, io};

use gfxfarm_jobs::suite::Exit;
use serde::{Deserialize, Serialize};

use super::mounts::SandboxMounts;

pub type Variables = BTreeMap<String, String>;

/// Those of the named variables that this process has.
pub fn inherited_variables<S: AsRef<str>>(
    names: impl IntoIterator<Item = S>,
) -> impl Iterator<Item = (String, String)> {
    names.into_iter().filter_map(|name| Some((name.as_ref().into(), env::var(name.as_ref()).ok()?)))
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ProgramSpec {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: Variables,
    pub cwd: Option<PathBuf>,
    /// Standard output goes to this file, and is not merged with standard error.
    pub stdout: Option<PathBuf>,
    /// Where the program is confined, if it is.
    #[serde(skip)]
    #[cfg_attr(windows, allow(dead_code))]
    pub sandbox: Option<SandboxMounts>,
}

impl ProgramSpec {
    /// Explains a failed start. "Not found" can mean the program, its interpreter or its directory.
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

pub enum ProgramEvent<'a> {
    Output(&'a [u8]),
    Quiet,
    Ended(ProgramEnd),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ProgramEnd {
    Exited(Exit),
    CannotStart(String),
    /// Something killed the process that was watching the program.
    KeeperLost,
}

impl fmt::Display for ProgramEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ProgramEnd::Exited(exit) => write!(f, "the program {exit}"),
            ProgramEnd::CannotStart(why) => f.write_str(why),
            ProgramEnd::KeeperLost => f.write_str("the program's parent process was killed"),
        }
    }
}
