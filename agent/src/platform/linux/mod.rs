//! Linux.

mod desktop;
mod keeper;
mod load;
mod procfs;
mod requests;
mod sandbox;
mod service;
mod tree;

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use gfxfarm_jobs::device::Backend;
use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use walkdir::WalkDir;

pub use self::desktop::{drives_display, is_desktop_in_use, is_on_battery};
pub use self::keeper::keep;
pub use self::load::Load;
pub use self::procfs::{children_memory, end_leftovers};
pub use self::requests::Requests;
pub use self::sandbox::{SYSTEM_PATHS, sandbox_obstacle};
pub use self::service::install_service;
pub use self::tree::ProcessTree;
use crate::{DeviceOptions, watch};

pub const COOL_DOWN: Duration = Duration::from_secs(3);
pub const COOL_DOWNS_QUEUE: bool = false;
pub const BASIC_VARIABLES: &[&str] =
    &["PATH", "HOME", "USER", "LANG", "TZ", "TMPDIR", "LD_LIBRARY_PATH", "CUDA_PATH", "CUDA_HOME"];
pub const LIBRARY_VARIABLE: &str = "LD_LIBRARY_PATH";
pub const LIBRARY_DIRECTORIES: &[&str] = &["lib", "lib64", "lib/x86_64-linux-gnu"];
pub const ROCM_VARIABLES: &[&str] = &["ROCM_PATH"];

/// For the GPUs that sysfs does not describe.
pub fn runtimes_to_ask(options: &DeviceOptions) -> Vec<Backend> {
    Vec::from_iter(options.dev().join("nvidiactl").exists().then_some(Backend::Cuda))
}

pub fn open_kernel_log(options: &DeviceOptions) -> io::Result<Box<dyn Read + Send>> {
    watch::follow(&options.dev().join("kmsg"))
}

pub fn shell(command: &str) -> (PathBuf, Vec<String>) {
    ("/bin/sh".into(), vec!["-c".to_owned(), command.to_owned()])
}

pub fn free_bytes(path: &Path) -> io::Result<u64> {
    let status = nix::sys::statvfs::statvfs(path)?;
    if status.blocks() == 0 {
        return Err(io::ErrorKind::Unsupported.into());
    }
    Ok(status.blocks_available().saturating_mul(status.fragment_size()))
}

/// Makes a tree survive a power cut.
pub fn sync_tree(path: &Path) -> io::Result<()> {
    // Syncing the file system waits for other programs' writes, which only a large tree repays.
    const FEW: usize = 64;
    let files = WalkDir::new(path).into_iter().flatten().filter(|it| it.file_type().is_file());
    let files: Vec<_> = files.take(FEW + 1).collect();
    if files.len() > FEW {
        return Ok(nix::unistd::syncfs(File::open(path)?)?);
    }
    files.iter().try_for_each(|file| File::open(file.path())?.sync_all())
}

/// Lets the owner list and empty a directory.
pub fn open_up(directory: &Path) -> io::Result<()> {
    fs::set_permissions(directory, Permissions::from_mode(0o700))
}

pub fn copy_link(link: &Path, copy: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(fs::read_link(link)?, copy)
}

/// Opens a file whose reads never wait.
pub fn open_unblocked(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path)
}

/// Opens one GPU's stream of memory faults and resets. Its reads never wait.
#[allow(unsafe_code, reason = "KFD hands the stream out through an ioctl")]
pub fn open_kfd_events(kfd: &Path, gpu_id: u32) -> io::Result<File> {
    // AMDKFD_IOC_SMI_EVENTS takes the GPU's id and gives a descriptor.
    nix::ioctl_readwrite!(smi_events, b'K', 0x1f, [u32; 2]);
    let kfd = File::options().read(true).write(true).open(kfd)?;
    let mut arguments = [gpu_id, 0];
    // SAFETY: the request's number includes the size of `arguments`, which outlives the call.
    unsafe { smi_events(kfd.as_raw_fd(), &mut arguments) }?;
    // SAFETY: the call succeeded, so this is a new descriptor that nothing else owns.
    let mut events = unsafe { File::from_raw_fd(arguments[1].cast_signed()) };
    fcntl(&events, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    // Memory fault, before reset, after reset, and "of all processes".
    let mask = [1, 3, 4, 64].iter().fold(0u64, |mask, event| mask | 1 << (event - 1));
    events.write_all(&mask.to_ne_bytes())?;
    Ok(events)
}

/// Returns freed memory to the system, which glibc does not do for many small blocks.
#[allow(unsafe_code, reason = "a call into the C library")]
pub fn release_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer and may be called from any thread at any time.
    unsafe {
        nix::libc::malloc_trim(0);
    }
}
