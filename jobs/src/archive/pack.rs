//! Writes files and directories as a zstd tar whose bytes depend on nothing but the tree.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use tar::{Builder, EntryType, Header};
use walkdir::WalkDir;

use super::stream::Watched;
use super::{ArchiveError, names};

/// Packs each `(source, name)`: a file or directory, and its name in the archive (empty for the
/// root). A source that is a symlink is followed. One inside a directory must stay inside it.
pub fn pack(entries: &[(PathBuf, PathBuf)], out: impl Write) -> Result<(), ArchiveError> {
    let sorted = entries.iter().map(|(source, name)| Ok((names::plain(name)?, source)));
    let sorted = sorted.collect::<Result<BTreeSet<_>, ArchiveError>>()?;

    let mut encoder = zstd::Encoder::new(out, 3).map_err(ArchiveError::Write)?;
    encoder.include_checksum(true).map_err(ArchiveError::Write)?;
    let mut tar = Builder::new(encoder);
    // With the root first, no file of the user's can be taken for TheRock's leading manifest.
    add_directory(&mut tar, Path::new("."))?;
    for (name, source) in sorted {
        add_source(&mut tar, source, &name)?;
    }
    let out = tar.into_inner().and_then(zstd::Encoder::finish);
    out.and_then(|mut out| out.flush()).map_err(ArchiveError::Write)
}

fn add_source(
    tar: &mut Builder<impl Write>,
    source: &Path,
    name: &Path,
) -> Result<(), ArchiveError> {
    let root = source.canonicalize().map_err(ArchiveError::file(source))?;
    for found in WalkDir::new(&root).sort_by_file_name() {
        let found = found.map_err(|error| ArchiveError::File {
            path: error.path().unwrap_or(source).to_owned(),
            error: error.into_io_error().unwrap_or(io::ErrorKind::Other.into()),
        })?;
        let (path, kind) = (found.path(), found.file_type());
        let inside: PathBuf = path.components().skip(root.components().count()).collect();
        let name = names::plain(&name.join(&inside))?;
        if name.as_os_str().is_empty() {
            if !kind.is_dir() {
                return Err(ArchiveError::refused(source, "is not a directory"));
            }
        } else if kind.is_dir() {
            add_directory(tar, &name)?;
        } else if kind.is_file() {
            add_file(tar, path, &name)?;
        } else if kind.is_symlink() {
            let target = link_target(&root, &inside)?;
            tar.append_link(&mut header(EntryType::Symlink, 0o777, 0), name, target)
                .map_err(ArchiveError::Write)?;
        } else {
            return Err(ArchiveError::refused(path, "is not a file, a directory or a link"));
        }
    }
    Ok(())
}

fn add_directory(tar: &mut Builder<impl Write>, name: &Path) -> Result<(), ArchiveError> {
    tar.append_data(&mut header(EntryType::Directory, 0o755, 0), name, io::empty())
        .map_err(ArchiveError::Write)
}

fn add_file(tar: &mut Builder<impl Write>, path: &Path, name: &Path) -> Result<(), ArchiveError> {
    let unreadable = ArchiveError::file(path);
    let file = File::open(path).map_err(&unreadable)?;
    let metadata = file.metadata().map_err(&unreadable)?;
    let mode = if is_executable(&metadata) { 0o755 } else { 0o644 };
    let mut header = header(EntryType::Regular, mode, metadata.len());
    let mut contents = Watched::new(&file).take(metadata.len());
    let written = tar.append_data(&mut header, name, &mut contents);
    if let Some(error) = contents.get_mut().failure.take() {
        return Err(unreadable(error));
    }
    written.map_err(ArchiveError::Write)?;
    if contents.limit() != 0 || file.metadata().map_err(&unreadable)?.len() != metadata.len() {
        return Err(unreadable(io::Error::other("it changed while it was being packed")));
    }
    Ok(())
}

/// An absolute link that stays inside `root` becomes a relative one, so that it can travel.
fn link_target(root: &Path, link: &Path) -> Result<PathBuf, ArchiveError> {
    let path = root.join(link);
    let mut target = fs::read_link(&path).map_err(ArchiveError::file(&path))?;
    if target.is_absolute()
        && let Ok(inside) = target.canonicalize().as_deref().unwrap_or(&target).strip_prefix(root)
    {
        target = link.iter().skip(1).map(|_| Path::new("..")).chain([inside]).collect();
        target = Path::new(".").join(target);
    }
    names::link_target(root, link, &target).map_err(|why| ArchiveError::refused(&path, why))
}

fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header
}

#[cfg(unix)]
pub(super) fn is_executable(metadata: &Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(metadata) & 0o111 != 0
}

/// Windows has no such bit, and a script that is sent from there to Linux must still start.
#[cfg(windows)]
pub(super) fn is_executable(_: &Metadata) -> bool {
    true
}
