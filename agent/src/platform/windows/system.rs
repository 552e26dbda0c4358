//! Windows's variables, library directories, shell and GPU runtimes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use gfxfarm_jobs::device::Backend;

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
pub fn runtimes_to_ask(_dev: &Path) -> Vec<Backend> {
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

/// The heap does this by itself.
pub fn release_memory() {}
