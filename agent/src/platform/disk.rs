//! Copies, measures and removes directories, and tells when the disk is full.

use std::path::Path;
use std::{fs, io};

use walkdir::WalkDir;

#[cfg(target_os = "linux")]
use super::linux::files;
pub use super::remove::remove_tree;
#[cfg(windows)]
use super::windows::files;

/// With less room than this, a test's failure says nothing about the test.
pub const LEAST_FREE_BYTES: u64 = 1 << 20;

/// A file system that does not report its free space is assumed to have room.
pub fn free_bytes(path: &Path) -> u64 {
    files::free_bytes(path).unwrap_or(u64::MAX)
}

pub fn is_full(path: &Path) -> bool {
    free_bytes(path) < LEAST_FREE_BYTES
}

pub fn means_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// An id as a file name. A colon would break Windows, and any `PATH` that the name is in.
pub fn file_name(id: &str) -> String {
    id.replace(':', "-")
}

/// Copies and never hard-links, so that nothing done to the copy reaches the original.
pub fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    for entry in WalkDir::new(from) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        match entry.file_type() {
            kind if kind.is_dir() => fs::create_dir_all(copy)?,
            kind if kind.is_symlink() => files::copy_link(entry.path(), &copy)?,
            _ => fs::copy(entry.path(), copy).map(drop)?,
        }
    }
    Ok(())
}

/// A file with several names counts in part for each.
pub fn size_of_tree(path: &Path) -> u64 {
    let files = WalkDir::new(path).into_iter().flatten().filter(|it| it.file_type().is_file());
    files
        .filter_map(|file| file.metadata().ok())
        .map(|it| it.len() / files::names_of(&it).max(1))
        .sum()
}

pub fn set_read_only(file: &fs::File, executable: bool) -> io::Result<()> {
    files::set_read_only(file, executable)
}

/// Unix's permission bits. Windows has only the difference between 0o444 and 0o644.
pub fn mode_of(file: &fs::Metadata) -> u32 {
    files::mode_of(file)
}
