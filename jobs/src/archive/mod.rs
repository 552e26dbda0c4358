//! Packs trees into tar archives and unpacks archives that nobody has vouched for, as streams.

pub mod manifest;
mod names;
mod pack;
mod stream;
#[cfg(test)]
mod tests;
mod tree;
mod unpack;

use std::io;
use std::path::{Path, PathBuf};

pub use self::pack::pack;
pub(crate) use self::stream::decompress;
pub use self::unpack::{unpack, unpacked_size};

/// What may still be unpacked. One value serves all the archives of a build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The contents of files.
    pub bytes: u64,
    /// Files, links and directories, including directories that an entry only implies.
    pub entries: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Limits { bytes: 128 << 30, entries: 1_000_000 }
    }
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ArchiveError {
    #[error("not a sound tar archive (plain, gz, xz or zst): {0}")]
    Corrupt(String),
    #[error("not a sound manifest: {0}")]
    BadManifest(String),
    #[error("{name:?} {why}")]
    Refused { name: PathBuf, why: String },
    #[error("the archive unpacks to more than the {} that it may use", bytesize::ByteSize(*.0))]
    TooLarge(u64),
    #[error("the archive has more than the {0} entries that it may use")]
    TooManyEntries(u64),
    #[error("{}: {error}", path.display())]
    File { path: PathBuf, error: io::Error },
    #[error("cannot read the archive: {0}")]
    Read(io::Error),
    #[error("cannot write the archive: {0}")]
    Write(io::Error),
}

impl ArchiveError {
    pub fn is_disk_full(&self) -> bool {
        matches!(self, Self::File { error, .. } | Self::Write(error)
            if matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
    }

    /// Whether the contents are at fault, so that no other machine would do better.
    pub fn is_bad_archive(&self) -> bool {
        !matches!(self, Self::File { .. } | Self::Read(_) | Self::Write(_))
    }

    fn refused(name: &Path, why: impl Into<String>) -> Self {
        Self::Refused { name: name.to_owned(), why: why.into() }
    }

    fn file(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::File { path: path.to_owned(), error }
    }
}
