//! Why an agent cannot start or go on.

use std::io;
use std::path::{Path, PathBuf};

use gfxfarm_jobs::fault::SignatureError;
use gfxfarm_jobs::id::InvalidName;

use crate::client;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{flag}: {why}")]
    BadOption { flag: &'static str, why: String },
    #[error("there is no token: set GFXFARM_TOKEN, pass --token-file or `join` a farm")]
    NoToken,
    #[error("{0}; pass --name")]
    BadHostName(InvalidName),
    #[error(transparent)]
    Signatures(#[from] SignatureError),
    #[error("found no GPU; `doctor` says what was looked for, and --cpu offers the processor")]
    NoGpu,
    #[error("another agent is using {}; give each its own --state", .0.display())]
    Locked(PathBuf),
    #[error("{}: {error}", path.display())]
    File { path: PathBuf, error: io::Error },
    #[error("cannot find this program's own file: {0}")]
    NoHelper(io::Error),
    #[error("cannot listen for signals: {0}")]
    Signals(io::Error),
    #[error("the agent has not obeyed yet, and will when it can: {0}")]
    Unheeded(String),
    #[error(transparent)]
    Controller(#[from] client::Error),
    #[error("did not join; answer yes, or pass --yes")]
    NotAgreed,
    #[error("joined, but cannot install the service ({error}); to start the agent: {by_hand}")]
    Service { error: io::Error, by_hand: String },
    #[error("{0}")]
    Update(String),
    #[error("cannot leave the farm: {0}")]
    Leave(String),
    #[error("a part of the agent stopped unexpectedly: {0}")]
    Bug(#[from] tokio::task::JoinError),
}

impl Error {
    /// Whether the mistake is in the command line, and not in the host or the farm.
    pub fn is_bad_input(&self) -> bool {
        use Error::*;
        match self {
            BadOption { .. } | NoToken | NotAgreed | BadHostName(_) | Signatures(_) => true,
            Controller(error) => error.is_bad_input() && error.status().is_none(),
            NoGpu
            | Locked(_)
            | File { .. }
            | NoHelper(_)
            | Signals(_)
            | Unheeded(_)
            | Service { .. }
            | Update(_)
            | Leave(_)
            | Bug(_) => false,
        }
    }

    pub(crate) fn file(path: &Path) -> impl Fn(io::Error) -> Error {
        move |error| Error::File { path: path.to_owned(), error }
    }

    pub(crate) fn bad_path(flag: &'static str, path: &Path) -> impl Fn(io::Error) -> Error {
        move |error| Error::BadOption { flag, why: format!("{}: {error}", path.display()) }
    }
}
