//! File operations that differ between systems.

use std::fs::{self, File};
use std::path::Path;
use std::{io, ptr};

use walkdir::WalkDir;
use windows_sys::Win32::Storage::FileSystem::GetDiskFreeSpaceExW;

use super::win32::{check, wide};

pub fn free_bytes(path: &Path) -> io::Result<u64> {
    let (path, mut free) = (wide(path), 0);
    // SAFETY: the path ends in a null, and the other two results are optional.
    check(unsafe {
        GetDiskFreeSpaceExW(path.as_ptr(), &mut free, ptr::null_mut(), ptr::null_mut())
    })?;
    Ok(free)
}

/// Makes a tree survive a power cut. Only a file that can be written can be flushed.
pub fn sync_tree(path: &Path) -> io::Result<()> {
    let files = WalkDir::new(path).into_iter().flatten().filter(|it| it.file_type().is_file());
    let mut files = files.filter_map(|it| File::options().write(true).open(it.path()).ok());
    files.try_for_each(|file| file.sync_all())
}

/// Copies the link's target, since making a link needs a privilege.
pub fn copy_link(link: &Path, copy: &Path) -> io::Result<()> {
    fs::copy(link, copy).map(drop)
}

pub fn open_unblocked(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// Stable Rust cannot tell here, so a shared file counts in full for each tree.
pub fn names_of(_file: &fs::Metadata) -> u64 {
    1
}

/// It is flushed first, since [`sync_tree`] cannot flush it afterwards.
pub fn set_read_only(file: &File, _executable: bool) -> io::Result<()> {
    let mut permissions = file.metadata()?.permissions();
    permissions.set_readonly(true);
    file.sync_all().and_then(|()| file.set_permissions(permissions))
}

pub fn mode_of(file: &fs::Metadata) -> u32 {
    if file.permissions().readonly() { 0o444 } else { 0o644 }
}
