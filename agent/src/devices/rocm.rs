//! Finds a ROCm: the host's own, or one in a build.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::options::DeviceOptions;
use crate::error::Error;
use crate::platform::{LIBRARY_DIRECTORIES, ROCM_VARIABLES};

/// Where a distribution's packages install ROCm. Their compiler finds its parts by itself, and
/// fails if `ROCM_PATH` is set, even to this.
const SYSTEM_PREFIX: &str = "/usr";

/// The folder that `--rocm` names, or else the first of the usual ones that holds HIP.
pub fn of_host(options: &DeviceOptions) -> Result<Option<PathBuf>, Error> {
    if let Some(path) = &options.rocm {
        let absolute = fs::read_dir(path).and_then(|_| std::path::absolute(path));
        return absolute.map(Some).map_err(Error::bad_path("--rocm", path));
    }
    let named = ROCM_VARIABLES.iter().filter_map(env::var_os).map(PathBuf::from);
    Ok(named.chain(["/opt/rocm", SYSTEM_PREFIX].map(PathBuf::from)).find(|path| has_hip(path)))
}

/// Whether `ROCM_PATH` should name the folder.
pub fn is_self_contained(tree: &Path) -> bool {
    has_hip(tree) && tree.canonicalize().is_ok_and(|real| real != Path::new(SYSTEM_PREFIX))
}

pub fn has_hip(tree: &Path) -> bool {
    hip_library(tree).is_some()
}

pub fn hip_library(tree: &Path) -> Option<PathBuf> {
    let folders = LIBRARY_DIRECTORIES.iter().flat_map(|name| fs::read_dir(tree.join(name)));
    folders.flatten().flatten().map(|library| library.path()).find(|path| is_hip(path))
}

pub fn is_gpu_runtime(library: &Path) -> bool {
    is_hip(library) || is_named(library, ["libcuda.so", "nvcuda.dll"])
}

fn is_hip(library: &Path) -> bool {
    is_named(library, ["libamdhip64.so", "amdhip64"])
}

fn is_named(library: &Path, stems: [&str; 2]) -> bool {
    let name = library.file_name().unwrap_or_default().to_string_lossy();
    stems.iter().any(|stem| name.starts_with(stem))
}
