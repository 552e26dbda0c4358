//! File operations that differ between systems.

use std::fs::{self, File};
use std::io::{self};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use nix::fcntl::OFlag;
use walkdir::WalkDir;

pub fn free_bytes(path: &Path) -> io::Result<u64> {
    let status = nix::sys::statvfs::statvfs(path)?;
    if status.blocks() == 0 {
        return Err(io::ErrorKind::Unsupported.into());
    }
    Ok(status.blocks_available().saturating_mul(status.fragment_size()))
}

/// Makes a tree survive a power cut.
pub fn sync_tree(path: &Path) -> io::Result<()> {
    // Syncing the whole file system also waits for other programs' writes, so it is quicker only
    // for a large tree.
    const FEW: usize = 64;
    let files = WalkDir::new(path).into_iter().flatten().filter(|it| it.file_type().is_file());
    let files: Vec<_> = files.take(FEW + 1).collect();
    if files.len() > FEW {
        return Ok(nix::unistd::syncfs(File::open(path)?)?);
    }
    files.iter().try_for_each(|file| File::open(file.path())?.sync_all())
}

pub fn copy_link(link: &Path, copy: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(fs::read_link(link)?, copy)
}

/// Opens a file whose reads never wait.
pub fn open_unblocked(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path)
}

pub fn names_of(file: &fs::Metadata) -> u64 {
    file.nlink()
}

pub fn set_read_only(file: &File, executable: bool) -> io::Result<()> {
    file.set_permissions(fs::Permissions::from_mode(if executable { 0o555 } else { 0o444 }))
}

pub fn mode_of(file: &fs::Metadata) -> u32 {
    file.mode() & 0o7777
}
