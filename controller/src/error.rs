//! What can go wrong in the controller.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use gfxfarm_jobs::wire::PROTOCOL;

use crate::policy::model::Refused;
use crate::policy::run::InvalidFact;

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Cause>);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("{0}")]
    Setting(String),
    #[error("{}: {error}", path.display())]
    File { path: PathBuf, error: io::Error },
    #[error("another controller is using {}; several can share only PostgreSQL", .0.display())]
    StateInUse(PathBuf),
    #[error("cannot listen on {address}: {error}")]
    Listen { address: SocketAddr, error: io::Error },
    #[error("the database has schema {0}, which a newer gfxfarm wrote; upgrade this controller")]
    NewerSchema(i64),
    #[error("cannot bring the database up to date: {0}")]
    Migration(sqlx::migrate::MigrateError),
    #[error("the database failed: {0}")]
    Database(#[from] sqlx::Error),
    #[error("the database has not answered for {} s", .0.as_secs())]
    DatabaseSilent(Duration),
    #[error("the database has gone back to an earlier state, which is being read again")]
    WentBack,
    #[error("the blob store failed: {0}")]
    Blobs(#[from] object_store::Error),
    #[error("stored data cannot be read: {0}")]
    Damaged(String),
    /// Work on another thread panicked.
    #[error("{0}")]
    Panicked(String),
    #[error("{what} is set aside: {why}")]
    SetAside { what: String, why: String },
    #[error(transparent)]
    Refused(#[from] Refused),
    #[error("{0}")]
    TooBig(String),
    #[error("{why}")]
    TooFast { why: String, retry_seconds: u64 },
    #[error("the controller does not know this token; it may have been revoked, or have expired")]
    UnknownToken,
    #[error("the agent speaks protocol {0} and the controller {PROTOCOL}; upgrade the {older}", older = if *.0 < PROTOCOL { "agent" } else { "controller" })]
    Protocol(u32),
    /// The failure of a transaction that several requests were part of.
    #[error(transparent)]
    Shared(Arc<Error>),
    #[error("the controller is shutting down")]
    Stopped,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Whether the mistake is in the options, and not in the machine.
    pub fn is_bad_input(&self) -> bool {
        matches!(*self.0, Cause::Setting(_))
    }

    pub(crate) fn cause(&self) -> &Cause {
        &self.0
    }

    pub(crate) fn is_refusal(&self) -> bool {
        matches!(*self.0, Cause::Refused(_))
    }

    /// What is wrong, if the fault lies in stored data or in handling it, and so will not pass.
    pub(crate) fn damage(&self) -> Option<&str> {
        match &*self.0 {
            Cause::Damaged(why) | Cause::Panicked(why) | Cause::SetAside { why, .. } => Some(why),
            _ => None,
        }
    }

    pub(crate) fn file(path: &Path) -> impl Fn(io::Error) -> Error {
        move |error| Cause::File { path: path.to_owned(), error }.into()
    }

    pub(crate) fn damaged(why: impl ToString) -> Error {
        Cause::Damaged(why.to_string()).into()
    }

    pub(crate) fn is_disk_full(&self) -> bool {
        const SQLITE_FULL: &str = "13";
        const POSTGRES_DISK_FULL: &str = "53100";
        match &*self.0 {
            Cause::Shared(error) => error.is_disk_full(),
            Cause::Database(sqlx::Error::Database(error)) => {
                matches!(error.code().as_deref(), Some(SQLITE_FULL | POSTGRES_DISK_FULL))
            }
            Cause::Blobs(error) => {
                let causes =
                    std::iter::successors(Some(error as &dyn std::error::Error), |error| {
                        error.source()
                    });
                let mut kinds =
                    causes.filter_map(|cause| Some(cause.downcast_ref::<io::Error>()?.kind()));
                kinds.any(|kind| {
                    matches!(kind, io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
                })
            }
            _ => false,
        }
    }
}

impl From<InvalidFact> for Error {
    fn from(invalid: InvalidFact) -> Error {
        Error::damaged(invalid)
    }
}

macro_rules! from_cause {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(source: $source) -> Error {
                Error(Box::new(source.into()))
            }
        }
    )*};
}
from_cause!(Cause, Refused, sqlx::Error, object_store::Error);
