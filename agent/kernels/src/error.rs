//! What stops the kernels from running. Wrong numbers are a case's result, and are not here.

use std::io;

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(#[from] Cause);

impl Error {
    /// Whether a library was missing or would not load, which says nothing about the device.
    pub fn is_no_runtime(&self) -> bool {
        matches!(self.0, Cause::NoLibrary { .. })
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("found no {library} in {searched}; {advice}")]
    NoLibrary { library: &'static str, searched: String, advice: &'static str },
    #[error("the device should be {expected}, but the runtime says that it is {found}")]
    WrongArch { expected: String, found: String },
    #[error("the probe did not pass: {0}")]
    Probe(String),
    #[error("cannot write the results: {0}")]
    Output(#[from] io::Error),
}
