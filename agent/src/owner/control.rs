//! `status`, `pause` and `resume`. A pause is a file, so it outlasts the agent and a reboot.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use super::status::{Activity, Status};
use crate::{Error, Options, disk};

const PAUSE_FILE: &str = "paused";
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Subcommand)]
pub enum Control {
    /// Show what this machine's agent is running, or why nothing is
    Status(Place),
    /// Free the GPUs now, and take no work until `resume`
    Pause(Place),
    /// Take work again, after `pause` or the reset of a card that drives a display
    Resume(Place),
}

#[derive(clap::Args)]
pub struct Place {
    /// The agent's state directory
    #[arg(long, value_name = "DIR", default_value_os_t = Options::default().state)]
    state: PathBuf,
}

pub fn pause_file(state: &Path) -> PathBuf {
    state.join(PAUSE_FILE)
}

pub fn reset_file(state: &Path, device: &str) -> PathBuf {
    state.join(format!("{PAUSE_FILE}-{}", disk::file_name(device)))
}

impl Control {
    /// Waits until a running agent has obeyed, and says how things then stand.
    pub fn run(self) -> Result<String, Error> {
        let (Control::Status(place) | Control::Pause(place) | Control::Resume(place)) = &self;
        let state = &place.state;
        // A pause in the wrong place would seem to have worked.
        if !state.join("identity").try_exists().map_err(Error::file(state))? {
            let why = format!("no agent has used {}", state.display());
            return Err(Error::BadOption { flag: "--state", why });
        }
        self.change(state).map_err(Error::file(state))?;
        let began = Instant::now();
        while Status::is_live(state).map_err(Error::file(state))? {
            match Status::read(state) {
                Some(status) if status.devices.iter().all(|it| self.is_obeyed(it)) => {
                    return Ok(status.to_string());
                }
                status if began.elapsed() > PATIENCE => {
                    let words = status.map_or("it gives no status".into(), |it| it.to_string());
                    return Err(Error::Unheeded(words));
                }
                _ => thread::sleep(Duration::from_millis(50)),
            }
        }
        Ok(match pauses(state).map_err(Error::file(state))?.is_empty() {
            true => "The agent is not running.".to_owned(),
            false => "The agent is not running, and stays paused until `resume`.".to_owned(),
        })
    }

    fn change(&self, state: &Path) -> io::Result<()> {
        match self {
            Control::Status(_) => Ok(()),
            Control::Pause(_) => fs::write(pause_file(state), ""),
            Control::Resume(_) => pauses(state)?.iter().try_for_each(fs::remove_file),
        }
    }

    fn is_obeyed(&self, device: &Activity) -> bool {
        match self {
            Control::Status(_) => true,
            Control::Pause(_) => device.awaits_resume && !device.holds_gpu,
            Control::Resume(_) => !device.awaits_resume,
        }
    }
}

fn pauses(state: &Path) -> io::Result<Vec<PathBuf>> {
    let files = fs::read_dir(state)?.flatten();
    let pauses = files.filter(|file| file.file_name().to_string_lossy().starts_with(PAUSE_FILE));
    Ok(pauses.map(|file| file.path()).collect())
}
