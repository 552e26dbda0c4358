//! Exit codes, and which one each error earns.

use std::fmt::Display;
use std::path::Path;

use gfxfarm_agent::client;
use gfxfarm_jobs::archive::ArchiveError;
use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::text::with_causes;

/// The numbers are a contract with scripts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Failed = 1,
    BadInput = 2,
    Inconclusive = 3,
    CouldNotOperate = 4,
}

impl From<Option<Verdict>> for Exit {
    fn from(verdict: Option<Verdict>) -> Exit {
        match verdict {
            Some(Verdict::Passed) => Exit::Success,
            Some(Verdict::Failed) => Exit::Failed,
            Some(Verdict::Inconclusive) | None => Exit::Inconclusive,
        }
    }
}

pub type Result<T = Exit> = std::result::Result<T, Failure>;

/// Why a command could not do what was asked.
#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    pub message: String,
}

impl Failure {
    pub fn input(message: impl Display) -> Failure {
        Failure { exit: Exit::BadInput, message: message.to_string() }
    }

    pub fn operating(message: impl Display) -> Failure {
        Failure { exit: Exit::CouldNotOperate, message: message.to_string() }
    }

    pub fn interrupted() -> Failure {
        Failure { exit: Exit::Inconclusive, message: "interrupted".to_owned() }
    }

    /// For a file that the user named.
    pub fn reading<E: Display>(path: &Path) -> impl Fn(E) -> Failure {
        move |error| Failure::input(format_args!("{}: {error}", path.display()))
    }

    pub fn writing<E: Display>(path: &Path) -> impl Fn(E) -> Failure {
        move |error| Failure::operating(format_args!("cannot write {}: {error}", path.display()))
    }

    /// Says what the failure is about.
    pub fn about(self, subject: impl Display) -> Failure {
        Failure { message: format!("{subject}: {}", self.message), ..self }
    }

    fn classified(error: &dyn std::error::Error, is_bad_input: bool) -> Failure {
        let exit = if is_bad_input { Exit::BadInput } else { Exit::CouldNotOperate };
        Failure { exit, message: with_causes(error) }
    }
}

/// `From` for each error type, with the test for whether the user's input is at fault.
macro_rules! classify {
    ($($source:ty => $is_bad_input:expr,)*) => {$(
        impl From<$source> for Failure {
            fn from(error: $source) -> Failure {
                let is_bad_input: fn(&$source) -> bool = $is_bad_input;
                Failure::classified(&error, is_bad_input(&error))
            }
        }
    )*};
}

classify! {
    client::Error => client::Error::is_bad_input,
    gfxfarm_agent::Error => gfxfarm_agent::Error::is_bad_input,
    gfxfarm_controller::Error => gfxfarm_controller::Error::is_bad_input,
    gfxfarm_jobs::fault::SignatureError => |_| true,
    gfxfarm_jobs::job::JobError => |_| true,
    gfxfarm_jobs::miopen::FileError => |_| true,
    gfxfarm_jobs::suite::SuiteError => |_| true,
    ArchiveError => |error| !error.is_disk_full() && !matches!(error, ArchiveError::Write(_)),
    serde_json::Error => |_| false,
    std::io::Error => |_| false,
    tokio::task::JoinError => |_| false,
}
