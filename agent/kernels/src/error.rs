//! What stops the kernels from running. Wrong numbers are a case's result, and are not here.

use std::io;

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(#[from] Cause);

impl Error {
    /// Whether the runtime was missing, would not load or could not compile the kernels, none of
    /// which says anything about the device.
    pub fn is_no_runtime(&self) -> bool {
        matches!(self.0, Cause::NoLibrary { .. } | Cause::BadLibrary { .. } | Cause::Compile { .. })
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("found no {library} in {searched}; {advice}")]
    NoLibrary { library: &'static str, searched: String, advice: &'static str },
    #[error("cannot load {path}: {reason}")]
    BadLibrary { path: String, reason: String },
    #[error("{call} failed with {name} ({code}): {text}")]
    Runtime { call: &'static str, code: i32, name: String, text: String },
    #[error("the built-in kernels do not compile for {arch}: {status}\n{log}")]
    Compile { arch: String, status: String, log: String },
    #[error("the runtime sees {0} devices, but this process must be pinned to exactly one")]
    NotPinned(i32),
    #[error("the device should be {expected}, but the runtime says that it is {found}")]
    WrongArch { expected: String, found: String },
    #[error("the device's steady clock does not advance, so a stall could not end by itself")]
    NoClock,
    #[error("the probe did not pass: {0}")]
    Probe(String),
    #[error("cannot write the results: {0}")]
    Output(#[from] io::Error),
}
