//! What a confined program may reach. The platform's sandbox does the enforcing.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use tokio_util::sync::CancellationToken;

use crate::devices::PIN_VARIABLES;
use crate::host::Station;
use crate::process::{Ending, Spec};
use crate::{Error, Options, disk, platform};

const TRIAL_TIME: Duration = Duration::from_secs(30);

/// What is the same for all of a host's confined programs.
#[derive(Debug)]
pub struct Confinement {
    shared: Vec<PathBuf>,
    /// The home directory, the state directory and the token's file.
    secrets: Vec<PathBuf>,
}

/// One program's surroundings, beyond the system's own programs and libraries.
#[derive(Clone, Debug)]
pub struct Cell {
    /// Its `files`, `scratch`, `home` and `tmp` can be written.
    pub directory: PathBuf,
    pub readable: Vec<PathBuf>,
    #[cfg_attr(windows, allow(dead_code))]
    pub device_nodes: Vec<PathBuf>,
}

impl Confinement {
    pub fn of(options: &Options, rocm: Option<&Path>) -> Result<Option<Confinement>, Error> {
        if !options.choices.confines() {
            return Ok(None);
        }
        let mut shared = Vec::new();
        for path in options.choices.share.iter().map(PathBuf::as_path).chain(rocm) {
            // Programs may know it by the name that was given, or by its real one.
            for name in [std::path::absolute(path), path.canonicalize()] {
                shared.push(name.map_err(Error::bad_path("--share", path))?);
            }
        }
        shared.dedup();
        // An account without a home has `/`.
        let home = env::home_dir().filter(|home| home.parent().is_some());
        let secrets = [home, Some(options.state.clone()), options.token_file.clone()];
        Ok(Some(Confinement { shared, secrets: secrets.into_iter().flatten().collect() }))
    }

    fn exposure(&self) -> Option<String> {
        let open = platform::SYSTEM_PATHS.iter().map(Path::new);
        let open = open.chain(self.shared.iter().map(PathBuf::as_path));
        open.filter_map(|path| path.canonicalize().ok()).find_map(|path| {
            let mut secrets = self.secrets.iter().filter_map(|secret| secret.canonicalize().ok());
            let secret = secrets.find(|secret| secret.starts_with(&path))?;
            Some(format!("they may read {}, which holds {}", path.display(), secret.display()))
        })
    }
}

impl Cell {
    /// `None` if the agent confines nothing.
    pub fn of(station: &Station, directory: PathBuf, build: Option<&Path>) -> Option<Cell> {
        let Station { host, device, launcher, .. } = station;
        let mut readable = host.confinement.as_ref()?.shared.clone();
        readable.extend(build.into_iter().chain([&*launcher.helper]).map(PathBuf::from));
        let dev = host.options.dev();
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
        Some(Cell { directory, readable, device_nodes })
    }

    /// Whether a program in the cell could read what is at `path`, wherever its links lead.
    pub fn shows(&self, path: &Path) -> bool {
        let Ok(path) = path.canonicalize() else { return true };
        let system = platform::SYSTEM_PATHS.iter().map(PathBuf::from);
        let open = system.chain(self.readable.iter().cloned()).chain([self.directory.clone()]);
        open.filter_map(|open| open.canonicalize().ok()).any(|open| path.starts_with(open))
    }
}

impl Spec {
    pub fn within(mut self, cell: Option<Cell>) -> Spec {
        // ROCr counts only the GPUs that it can open, and a cell has one.
        if let (Some(_), Some(pin)) = (&cell, self.env.get_mut(PIN_VARIABLES[0]))
            && pin.parse::<u32>().is_ok()
        {
            *pin = "0".to_owned();
        }
        Spec { cell, ..self }
    }
}

/// Starts a harmless program in a cell, if the agent confines at all, or says why it cannot.
pub fn try_out(station: &Station) -> Result<(), String> {
    let directory = station.work.with_added_extension("trial");
    let Some(cell) = Cell::of(station, directory.clone(), None) else { return Ok(()) };
    let exposure = station.host.confinement.as_ref().and_then(Confinement::exposure);
    if let Some(why) = exposure.or_else(platform::sandbox_obstacle) {
        return Err(why);
    }
    let env = station.host.environment.of(&station.device, None);
    let spec = station.launcher.internal(&["--help"], env).within(Some(cell));
    let captured = station.launcher.capture(&spec, TRIAL_TIME, &CancellationToken::new());
    let _ = disk::remove_tree(&directory);
    match captured.ending {
        _ if captured.succeeded() => Ok(()),
        Some(Ending::CannotStart(why)) => Err(why),
        _ => Err(format!("a trial {}", captured.failure(TRIAL_TIME))),
    }
}
