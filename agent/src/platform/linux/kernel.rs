//! Opens the kernel's log and KFD's event streams.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::Path;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use super::files::open_unblocked;
use crate::platform::follow::follow;

pub fn open_kernel_log(dev: &Path) -> io::Result<Box<dyn Read + Send>> {
    follow(open_unblocked(&dev.join("kmsg"))?)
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
