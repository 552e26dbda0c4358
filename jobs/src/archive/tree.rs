//! The directory being unpacked into. Every write goes through here and is charged to the limits.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::{ArchiveError, Limits, names};

/// Names given to it are [`names::plain`]. A directory is never replaced, so the depth at which a
/// link was checked stays its depth.
pub(super) struct Tree<'a> {
    root: PathBuf,
    granted: Limits,
    left: &'a mut Limits,
}

impl<'a> Tree<'a> {
    pub fn open(root: &Path, limits: &'a mut Limits) -> Result<Self, ArchiveError> {
        fs::create_dir_all(root).map_err(ArchiveError::file(root))?;
        let root = root.canonicalize().map_err(ArchiveError::file(root))?;
        Ok(Tree { root, granted: *limits, left: limits })
    }

    pub fn charge_entry(&mut self) -> Result<(), ArchiveError> {
        let left = self.left.entries.checked_sub(1);
        self.left.entries = left.ok_or(ArchiveError::TooManyEntries(self.granted.entries))?;
        Ok(())
    }

    pub fn add_directory(&mut self, name: &Path) -> Result<(), ArchiveError> {
        let (Some(parent), Some(last)) = (name.parent(), name.file_name()) else { return Ok(()) };
        let path = self.real_directory(parent)?.join(last);
        self.enter(path, name).map(drop)
    }

    /// Makes an empty file, for the caller to write `size` bytes to.
    pub fn add_file(
        &mut self,
        name: &Path,
        size: u64,
        executable: bool,
    ) -> Result<(File, PathBuf), ArchiveError> {
        let left = self.left.bytes.checked_sub(size);
        self.left.bytes = left.ok_or(ArchiveError::TooLarge(self.granted.bytes))?;
        let path = self.vacate(name)?;
        let file = create(&path, executable).map_err(ArchiveError::file(&path))?;
        Ok((file, path))
    }

    pub fn add_symlink(&mut self, name: &Path, target: &Path) -> Result<(), ArchiveError> {
        let path = self.vacate(name)?;
        let real_name = path.strip_prefix(&self.root).unwrap_or(Path::new(""));
        let target = names::link_target(&self.root, real_name, target)
            .map_err(|why| ArchiveError::refused(name, why))?;
        symlink(&target, &path).map_err(ArchiveError::file(&path))
    }

    pub fn add_hard_link(&mut self, name: &Path, original: &Path) -> Result<(), ArchiveError> {
        if name == original {
            // How GNU tar records a file that it was given twice.
            return Ok(());
        }
        let path = self.vacate(name)?;
        let source = self.place(original)?;
        // A second name for a symlink would point somewhere else from its own directory.
        if !source.symlink_metadata().is_ok_and(|found| found.is_file()) {
            let why = format!("is a hard link to {original:?}, which is not an earlier file");
            return Err(ArchiveError::refused(name, why));
        }
        fs::hard_link(source, &path).map_err(ArchiveError::file(&path))
    }

    /// Removes an earlier file or link of this name, so that nothing is written through it.
    fn vacate(&mut self, name: &Path) -> Result<PathBuf, ArchiveError> {
        let path = self.place(name)?;
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => {
                return Err(ArchiveError::refused(name, "would replace a directory"));
            }
            // Windows removes a link to a directory as a directory.
            Ok(_) if cfg!(windows) && path.is_dir() => fs::remove_dir(&path),
            Ok(_) => fs::remove_file(&path),
            Err(_) => Ok(()),
        }
        .map_err(ArchiveError::file(&path))?;
        Ok(path)
    }

    /// Where `name` really is, with no link among its parents.
    pub fn place(&mut self, name: &Path) -> Result<PathBuf, ArchiveError> {
        let (Some(parent), Some(last)) = (name.parent(), name.file_name()) else {
            return Err(ArchiveError::refused(name, "would replace the directory itself"));
        };
        Ok(self.real_directory(parent)?.join(last))
    }

    fn real_directory(&mut self, name: &Path) -> Result<PathBuf, ArchiveError> {
        name.iter().try_fold(self.root.clone(), |parent, part| {
            let path = parent.join(part);
            if path.symlink_metadata().is_err() {
                self.charge_entry()?;
            }
            self.enter(path, name)
        })
    }

    /// Makes or resolves one directory, whose parent is real, on the way to `name`.
    fn enter(&self, path: PathBuf, name: &Path) -> Result<PathBuf, ArchiveError> {
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => Ok(path),
            Ok(_) => path
                .canonicalize()
                .ok()
                .filter(|real| real.starts_with(&self.root) && real.is_dir())
                .ok_or_else(|| ArchiveError::refused(name, "is needed as a directory but is none")),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                fs::create_dir(&path).map_err(ArchiveError::file(&path))?;
                Ok(path)
            }
            Err(error) => Err(ArchiveError::File { path, error }),
        }
    }
}

#[cfg(unix)]
fn create(path: &Path, executable: bool) -> io::Result<File> {
    use std::os::unix::fs::OpenOptionsExt;
    let mode = if executable { 0o755 } else { 0o644 };
    File::options().write(true).create_new(true).mode(mode).open(path)
}

#[cfg(windows)]
fn create(path: &Path, _executable: bool) -> io::Result<File> {
    File::create_new(path)
}

#[cfg(unix)]
fn symlink(target: &Path, path: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, path)
}

#[cfg(windows)]
fn symlink(target: &Path, path: &Path) -> io::Result<()> {
    use std::os::windows::fs::{symlink_dir, symlink_file};
    if path.with_file_name(target).is_dir() {
        symlink_dir(target, path)
    } else {
        symlink_file(target, path)
    }
}
