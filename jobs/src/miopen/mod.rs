//! MIOpen's formats: MIOpenDriver command lines, find keys, and the find and perf databases.

pub mod db;
pub(crate) mod driver;
pub(crate) mod key;
pub(crate) mod lines;
pub(crate) mod program;
pub(crate) mod row;

pub use self::driver::host_check;

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// Why a file could not be read or written. It reads `FILE:LINE: cause`.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {cause}", path.display(), line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct FileError {
    pub path: PathBuf,
    pub line: Option<u64>,
    pub cause: String,
}

impl FileError {
    pub(crate) fn new(path: &Path, cause: impl Display) -> Self {
        FileError { path: path.to_owned(), line: None, cause: cause.to_string() }
    }

    pub(crate) fn at(path: &Path, line: u64, cause: impl Display) -> Self {
        FileError { line: Some(line), ..FileError::new(path, cause) }
    }
}

/// Names the file that an error is about.
pub(crate) trait InFile<T> {
    fn in_file(self, path: &Path) -> Result<T, FileError>;
}

impl<T, E: Display> InFile<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T, FileError> {
        self.map_err(|cause| FileError::new(path, cause))
    }
}

/// As much of a piece of outside text as belongs in a message.
pub(crate) fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(200)]
}
