//! Windows.

#![allow(unsafe_code, reason = "this module is the boundary to Win32")]

mod desktop;
mod job;
mod keeper;
mod load;
mod log;
mod requests;
mod sandbox;
mod service;
mod tree;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::windows::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{io, ptr};

use gfxfarm_jobs::device::Backend;
use walkdir::WalkDir;
use windows_sys::Win32::Storage::FileSystem::GetDiskFreeSpaceExW;

pub use self::desktop::{drives_display, is_desktop_in_use, is_on_battery};
pub use self::job::children_memory;
pub use self::keeper::keep;
pub use self::load::Load;
pub use self::log::open_kernel_log;
pub use self::requests::Requests;
pub use self::sandbox::{SYSTEM_PATHS, sandbox_obstacle};
pub use self::service::install_service;
pub use self::tree::ProcessTree;
use crate::DeviceOptions;

/// More than about five display-driver resets in a minute stop the whole host.
pub const COOL_DOWN: Duration = Duration::from_secs(15);
/// That limit is the host's, so its devices' cool-downs follow one another.
pub const COOL_DOWNS_QUEUE: bool = true;
pub const BASIC_VARIABLES: &[&str] = &[
    "PATH",
    "PATHEXT",
    "SystemRoot",
    "SystemDrive",
    "ProgramData",
    "ComSpec",
    "TEMP",
    "TMP",
    "USERPROFILE",
    "LOCALAPPDATA",
    "CUDA_PATH",
];
pub const LIBRARY_VARIABLE: &str = "PATH";
pub const LIBRARY_DIRECTORIES: &[&str] = &["bin"];
pub const ROCM_VARIABLES: &[&str] = &["ROCM_PATH", "HIP_PATH"];

/// The display drivers bring their runtimes, and nothing else lists the GPUs.
pub fn runtimes_to_ask(_: &DeviceOptions) -> Vec<Backend> {
    let system = PathBuf::from(std::env::var_os("SystemRoot").unwrap_or_default());
    let cuda = system.join("System32/nvcuda.dll").exists().then_some(Backend::Cuda);
    [Backend::Hip].into_iter().chain(cuda).collect()
}

/// A job's processes end with the agent, so there are none.
pub fn end_leftovers(_owner: &str, _patience: Duration) -> bool {
    true
}

pub fn shell(command: &str) -> (PathBuf, Vec<String>) {
    ("cmd.exe".into(), ["/S", "/C", command].map(String::from).into())
}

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

/// A read-only directory can be listed and emptied as it is.
pub fn open_up(_directory: &Path) -> io::Result<()> {
    Ok(())
}

/// Making a link takes a privilege.
pub fn copy_link(link: &Path, copy: &Path) -> io::Result<()> {
    fs::copy(link, copy).map(drop)
}

pub fn open_unblocked(path: &Path) -> io::Result<File> {
    File::open(path)
}

pub fn open_kfd_events(_kfd: &Path, _gpu_id: u32) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

/// The heap does this by itself.
pub fn release_memory() {}

fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

fn check(has_succeeded: i32) -> io::Result<()> {
    if has_succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
