//! What a confined program may reach.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::sysfs;
use crate::devices::{Device, DeviceOptions, PIN_VARIABLES};
use crate::error::Error;
use crate::platform::{self, ProgramSpec, SandboxMounts};

/// What an agent's flags say about its sandbox.
pub struct SandboxOptions<'a> {
    /// The directories that `--share` names.
    pub share: &'a [PathBuf],
    pub state: &'a Path,
    pub token_file: Option<&'a Path>,
}

/// What is the same for all of a host's confined programs.
#[derive(Debug)]
pub struct SandboxPolicy {
    shared: Vec<PathBuf>,
    /// The home directory, the state directory and the token's file.
    secrets: Vec<PathBuf>,
}

impl SandboxPolicy {
    pub fn new(options: &SandboxOptions<'_>, rocm: Option<&Path>) -> Result<SandboxPolicy, Error> {
        let mut shared = Vec::new();
        for path in options.share.iter().map(PathBuf::as_path).chain(rocm) {
            // Programs may know it by the name that was given, or by its real one.
            for name in [std::path::absolute(path), path.canonicalize()] {
                shared.push(name.map_err(Error::bad_path("--share", path))?);
            }
        }
        shared.dedup();
        // An account without a home has `/`.
        let home = env::home_dir().filter(|home| home.parent().is_some());
        let secrets = [home, Some(options.state.into()), options.token_file.map(PathBuf::from)];
        Ok(SandboxPolicy { shared, secrets: secrets.into_iter().flatten().collect() })
    }

    /// Describes a secret that lies under a readable path, if one does.
    pub fn exposed_secret(&self) -> Option<String> {
        let open = platform::SYSTEM_PATHS.iter().map(Path::new);
        let open = open.chain(self.shared.iter().map(PathBuf::as_path));
        open.filter_map(|path| path.canonicalize().ok()).find_map(|path| {
            let mut secrets = self.secrets.iter().filter_map(|secret| secret.canonicalize().ok());
            let secret = secrets.find(|secret| secret.starts_with(&path))?;
            Some(format!("they may read {}, which holds {}", path.display(), secret.display()))
        })
    }

    /// What a program on `device` sees. `helper` is the agent's program.
    pub fn mounts(
        &self,
        device: &Device,
        options: &DeviceOptions,
        helper: &Path,
        directory: PathBuf,
        build: Option<&Path>,
    ) -> SandboxMounts {
        let dev = options.dev();
        let device_nodes: Vec<PathBuf> = match &device.amd {
            Some(amd) => vec![dev.join("kfd"), amd.render_node.clone()],
            None if device.is_gpu() => {
                let nodes = fs::read_dir(dev).into_iter().flatten().flatten();
                let own = nodes.filter(|it| it.file_name().to_string_lossy().starts_with("nvidia"));
                own.map(|node| node.path()).collect()
            }
            None => Vec::new(),
        };
        let device_nodes = device_nodes.iter().flat_map(std::path::absolute).collect();
        SandboxMounts {
            directory,
            build: build.map(PathBuf::from),
            helper: helper.to_owned(),
            shared: self.shared.clone(),
            device_nodes,
            sysfs: sysfs::visible(&options.sysfs(), device),
        }
    }
}

/// Whether a program in the sandbox could read what is at `path`, wherever its links lead.
pub fn is_readable(mounts: &SandboxMounts, path: &Path) -> bool {
    let Ok(path) = path.canonicalize() else { return true };
    let system = platform::SYSTEM_PATHS.iter().map(PathBuf::from);
    let open = system.chain(mounts.readable().cloned());
    open.filter_map(|open| open.canonicalize().ok()).any(|open| path.starts_with(open))
}

/// Makes the program start in a sandbox, if there is one.
pub fn confine(mut spec: ProgramSpec, sandbox: Option<SandboxMounts>) -> ProgramSpec {
    // ROCr numbers only the GPUs that it can open, and the sandbox shows just one.
    if let (Some(_), Some(pin)) = (&sandbox, spec.env.get_mut(PIN_VARIABLES[0]))
        && pin.parse::<u32>().is_ok()
    {
        *pin = "0".to_owned();
    }
    ProgramSpec { sandbox, ..spec }
}
