//! Linux's variables, library directories, shell and GPU runtimes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use gfxfarm_jobs::device::Backend;

pub const COOL_DOWN: Duration = Duration::from_secs(3);
pub const COOL_DOWNS_QUEUE: bool = false;
pub const BASIC_VARIABLES: &[&str] =
    &["PATH", "HOME", "USER", "LANG", "TZ", "TMPDIR", "LD_LIBRARY_PATH", "CUDA_PATH", "CUDA_HOME"];
pub const LIBRARY_VARIABLE: &str = "LD_LIBRARY_PATH";
pub const LIBRARY_DIRECTORIES: &[&str] = &["lib", "lib64", "lib/x86_64-linux-gnu"];
pub const ROCM_VARIABLES: &[&str] = &["ROCM_PATH"];

/// For the GPUs that sysfs does not describe.
pub fn runtimes_to_ask(dev: &Path) -> Vec<Backend> {
    Vec::from_iter(dev.join("nvidiactl").exists().then_some(Backend::Cuda))
}

pub fn shell(command: &str) -> (PathBuf, Vec<String>) {
    ("/bin/sh".into(), vec!["-c".to_owned(), command.to_owned()])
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
