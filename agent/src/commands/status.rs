//! `status`, `pause` and `resume`, which reach a running agent through its state directory.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use super::options::Options;
use crate::devices::DeviceActivity;
use crate::error::Error;
use crate::owner::{Status, pause_file, pause_files};

const WAIT_TIME: Duration = Duration::from_secs(30);

#[derive(clap::Subcommand)]
pub enum Control {
    /// Show what this machine's agent is running, or why nothing is
    Status(StateOption),
    /// Free the GPUs now, and take no work until `resume`
    Pause(StateOption),
    /// Take work again, after `pause` or the reset of a card that drives a display
    Resume(StateOption),
}

#[derive(clap::Args)]
pub struct StateOption {
    /// The agent's state directory
    #[arg(long, value_name = "DIR", default_value_os_t = Options::default().state)]
    state: PathBuf,
}

impl Control {
    /// Waits until the command has taken effect in a running agent, and gives its status.
    pub fn run(self) -> Result<String, Error> {
        let (Control::Status(option) | Control::Pause(option) | Control::Resume(option)) = &self;
        let state = &option.state;
        // Without this check, a pause in the wrong directory would seem to have worked.
        if !state.join("identity").try_exists().map_err(Error::file(state))? {
            let why = format!("no agent has used {}", state.display());
            return Err(Error::BadOption { flag: "--state", why });
        }
        self.change(state).map_err(Error::file(state))?;
        let began = Instant::now();
        while Status::is_live(state).map_err(Error::file(state))? {
            match Status::read(state) {
                Some(status) if status.devices().iter().all(|it| self.has_taken_effect(it)) => {
                    return Ok(status.to_string());
                }
                status if began.elapsed() > WAIT_TIME => {
                    let words = status.map_or("it gives no status".into(), |it| it.to_string());
                    return Err(Error::Unheeded(words));
                }
                _ => thread::sleep(Duration::from_millis(50)),
            }
        }
        Ok(match pause_files(state).map_err(Error::file(state))?.is_empty() {
            true => "The agent is not running.".to_owned(),
            false => "The agent is not running, and stays paused until `resume`.".to_owned(),
        })
    }

    fn change(&self, state: &Path) -> io::Result<()> {
        match self {
            Control::Status(_) => Ok(()),
            Control::Pause(_) => fs::write(pause_file(state), ""),
            Control::Resume(_) => pause_files(state)?.iter().try_for_each(fs::remove_file),
        }
    }

    fn has_taken_effect(&self, device: &DeviceActivity) -> bool {
        match self {
            Control::Status(_) => true,
            Control::Pause(_) => device.awaits_resume && !device.holds_gpu,
            Control::Resume(_) => !device.awaits_resume,
        }
    }
}
