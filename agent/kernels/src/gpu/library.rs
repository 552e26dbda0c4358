//! Finds a vendor's libraries, and loads them by absolute path, so that what ran is known.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::error::Cause;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Amd,
    Nvidia,
}

impl Vendor {
    pub fn pick<T>(self, amd: T, nvidia: T) -> T {
        match self {
            Vendor::Amd => amd,
            Vendor::Nvidia => nvidia,
        }
    }
}

/// The libraries of a runtime.
#[derive(Clone, Copy)]
pub enum Part {
    Driver,
    Compiler,
    /// What the compiler includes in every program.
    Builtins,
}

/// Where a vendor's libraries may be, best first.
pub struct Installation {
    pub vendor: Vendor,
    pub folders: Vec<PathBuf>,
}

const FOLDERS: &[&str] = match cfg!(windows) {
    true => &["bin", "bin/x64"],
    false => &["lib", "lib64", "lib/x86_64-linux-gnu"],
};

impl Installation {
    pub fn from_environment(vendor: Vendor) -> Self {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let root = |name, default: &str| variable(name).map_or(default.into(), PathBuf::from);
        let roots = match vendor {
            Vendor::Amd if cfg!(windows) => {
                Vec::from_iter(variable("ROCM_PATH").or(variable("HIP_PATH")).map(PathBuf::from))
            }
            Vendor::Nvidia if cfg!(windows) => {
                Vec::from_iter(variable("CUDA_PATH").map(PathBuf::from))
            }
            // A named root alone, so that the host's HIP never stands in for a build's.
            Vendor::Amd => match variable("ROCM_PATH") {
                Some(root) => vec![root.into()],
                // A distribution's ROCm is under /usr, and works only while the variable is unset.
                None => vec!["/opt/rocm".into(), "/usr".into()],
            },
            // Containers and WSL mount the driver in places of their own.
            Vendor::Nvidia => [root("CUDA_PATH", "/usr/local/cuda")]
                .into_iter()
                .chain(["/usr/local/nvidia", "/usr/lib/wsl", "/usr"].map(PathBuf::from))
                .collect(),
        };
        let mut installation = Installation::under(vendor, &roots);
        if cfg!(windows) {
            // The display driver brings the runtime's own library, but never its compiler.
            installation.folders.push(root("SystemRoot", r"C:\Windows").join("System32"));
        }
        installation
    }

    pub fn under(vendor: Vendor, roots: &[PathBuf]) -> Self {
        let folders = roots.iter().flat_map(|root| FOLDERS.iter().map(|name| root.join(name)));
        Installation { vendor, folders: folders.collect() }
    }

    pub fn load(&self, part: Part) -> Result<Library, Cause> {
        let pattern = pattern(self.vendor, part, cfg!(windows));
        let found = self.folders.iter().find_map(|folder| find(folder, pattern));
        Library::open(&found.ok_or_else(|| {
            let folders = self.folders.iter().map(|folder| folder.display().to_string());
            Cause::NoLibrary {
                library: pattern,
                searched: folders.collect::<Vec<_>>().join(", "),
                advice: self.vendor.pick(
                    "install ROCm, or name its folder with --rocm or ROCM_PATH",
                    "install NVIDIA's driver and CUDA, or name CUDA's folder with CUDA_PATH",
                ),
            }
        })?)
    }
}

/// A library's file name, where `*` stands for its version.
pub fn pattern(vendor: Vendor, part: Part, windows: bool) -> &'static str {
    match (part, windows) {
        (Part::Driver, false) => vendor.pick("libamdhip64.so*", "libcuda.so*"),
        (Part::Driver, true) => vendor.pick("amdhip64_*.dll", "nvcuda*.dll"),
        (Part::Compiler, false) => vendor.pick("libhiprtc.so*", "libnvrtc.so*"),
        (Part::Compiler, true) => vendor.pick("hiprtc*.dll", "nvrtc64_*.dll"),
        (Part::Builtins, false) => vendor.pick("libhiprtc-builtins.so*", "libnvrtc-builtins.so*"),
        (Part::Builtins, true) => vendor.pick("hiprtc-builtins*.dll", "nvrtc-builtins64_*.dll"),
    }
}

/// Prefers the shortest name, which is the installer's link to its choice, and then the newest.
pub fn find(folder: &Path, pattern: &str) -> Option<PathBuf> {
    let (prefix, suffix) = pattern.split_once('*')?;
    let is_version = |text: &str| text.chars().all(|c| matches!(c, '0'..='9' | '.' | '_'));
    let matches = |name: &String| {
        name.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix)).is_some_and(is_version)
    };
    let entries = fs::read_dir(folder).ok()?;
    let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let best = names.filter(matches).max_by_key(|name| (Reverse(name.len()), name.clone()))?;
    Some(folder.join(best))
}

/// Never unloaded, since a runtime leaves threads and exit handlers behind.
pub struct Library {
    /// With links resolved, which shows the version.
    pub path: PathBuf,
    handle: &'static libloading::Library,
}

impl Library {
    fn open(path: &Path) -> Result<Self, Cause> {
        let path = fs::canonicalize(path).map_err(|error| unusable(path, &error))?;
        // SAFETY: running this runtime's code is the very purpose of this process.
        let handle = unsafe { open_beside_its_dependencies(&path) };
        let handle = handle.map_err(|error| unusable(&path, &error))?;
        Ok(Library { path, handle: Box::leak(Box::new(handle)) })
    }

    /// # Safety
    /// `F` must be the type of the function `name`.
    pub unsafe fn function<F: Copy>(&self, name: &'static str) -> Result<Function<F>, Cause> {
        // SAFETY: the caller vouches for the type, and the library stays loaded.
        let symbol = unsafe { self.handle.get::<F>(name) };
        Ok(Function { name, call: *symbol.map_err(|error| unusable(&self.path, &error))? })
    }
}

#[cfg(unix)]
unsafe fn open_beside_its_dependencies(
    path: &Path,
) -> Result<libloading::Library, libloading::Error> {
    // SAFETY: the caller's.
    unsafe { libloading::Library::new(path) }
}

#[cfg(windows)]
unsafe fn open_beside_its_dependencies(
    path: &Path,
) -> Result<libloading::Library, libloading::Error> {
    use libloading::os::windows::{LOAD_WITH_ALTERED_SEARCH_PATH, Library};
    // SAFETY: the caller's.
    unsafe { Library::load_with_flags(path, LOAD_WITH_ALTERED_SEARCH_PATH) }.map(Into::into)
}

fn unusable(path: &Path, error: &dyn std::error::Error) -> Cause {
    let reason = error.source().unwrap_or(error).to_string();
    Cause::BadLibrary { path: path.display().to_string(), reason }
}

#[derive(Clone, Copy)]
pub struct Function<F> {
    pub name: &'static str,
    pub call: F,
}

/// Declares a table of C functions that both vendors have under different names.
macro_rules! functions {
    ($table:ident {
        $($field:ident($($argument:ty),*) -> $result:ty = $amd:literal | $nvidia:literal;)*
    }) => {
        struct $table {
            $($field: Function<unsafe extern "C" fn($($argument),*) -> $result>,)*
        }

        impl $table {
            fn load(vendor: Vendor, library: &Library) -> Result<Self, Cause> {
                // SAFETY: each table repeats the declarations in the vendors' headers.
                unsafe { Ok($table { $($field: library.function(vendor.pick($amd, $nvidia))?,)* }) }
            }
        }
    };
}
pub(super) use functions;
