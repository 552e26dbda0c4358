//! The ways in which a request fails.

use std::io;
use std::path::{Path, PathBuf};

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::text::with_causes;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("`{0}` is not a controller's URL, such as http://127.0.0.1:7400")]
    BadUrl(String),
    #[error("the token holds characters that no token has")]
    BadToken,
    #[error(
        "{0} has no TLS, so the token could be read on the way; use https://, or pass --allow-plain-http"
    )]
    PlainHttp(String),
    #[error("the certificate of the controller's CA is damaged")]
    BadCa,
    #[error("cannot reach the controller at {url}: {cause}")]
    Unreachable { url: String, cause: String },
    /// `message` is the controller's, unchanged.
    #[error("{message}")]
    Refused { status: u16, message: String },
    /// The answer is not in the controller's form, so it is a proxy's or another server's.
    #[error("{url} answered {status}{}", if status.as_u16() == 413 { "; raise the limit on a request's body in the proxy before it" } else { ", which is not a controller's answer" })]
    Intercepted { url: String, status: reqwest::StatusCode },
    #[error("{url} did not answer as a gfxfarm controller of this version does: {cause}")]
    Garbled { url: String, cause: String },
    #[error("the bytes stored as {0} do not match that digest")]
    Corrupt(Digest),
    #[error("{}: {error}", path.display())]
    File { path: PathBuf, error: io::Error },
}

impl Error {
    /// The HTTP status, if there was an answer.
    pub fn status(&self) -> Option<u16> {
        match self {
            Error::Refused { status, .. } => Some(*status),
            Error::Intercepted { status, .. } => Some(status.as_u16()),
            _ => None,
        }
    }

    /// Whether the mistake is in what was asked, and not in the farm or the way to it.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Error::BadUrl(_) | Error::BadToken | Error::PlainHttp(_) | Error::BadCa)
            || matches!(self.status(), Some(400 | 404 | 409 | 413 | 422))
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Error::Unreachable { .. })
            || matches!(self.status(), Some(408 | 429 | 500..))
    }

    /// The same once the address is known to be right, when a proxy's refusal may well pass.
    pub(crate) fn may_pass(&self) -> bool {
        self.is_transient()
            || (matches!(self, Error::Intercepted { .. }) && self.status() != Some(413))
    }

    pub(crate) fn unreachable(url: &str, cause: &dyn std::error::Error) -> Error {
        Error::Unreachable { url: url.to_owned(), cause: with_causes(cause) }
    }

    pub(super) fn file(path: &Path) -> impl Fn(io::Error) -> Error {
        move |error| Error::File { path: path.to_owned(), error }
    }
}
