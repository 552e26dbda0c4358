//! `status`, `pause` and `resume`, which reach a running agent through its state directory.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use bytesize::ByteSize;
use gfxfarm_jobs::text::{count, list, printable};

use super::options::Options;
use super::settings_file;
use crate::activity::Activity;
use crate::devices::DeviceActivity;
use crate::error::Error;
use crate::owner::{Choices, Status, pause_file, pause_files};
use crate::platform::disk;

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

impl StateOption {
    /// Without this check, a pause in the wrong directory would seem to have worked.
    pub(super) fn used(&self) -> Result<&Path, Error> {
        if self.state.join("identity").try_exists().map_err(Error::file(&self.state))? {
            return Ok(&self.state);
        }
        Err(Error::BadOption {
            flag: "--state",
            why: format!("no agent has used {}", self.state.display()),
        })
    }
}

impl Control {
    /// Waits until the command has taken effect in a running agent, and gives its status.
    pub fn run(self) -> Result<String, Error> {
        let (Control::Status(option) | Control::Pause(option) | Control::Resume(option)) = &self;
        let state = option.used()?;
        self.change(state).map_err(Error::file(state))?;
        let began = Instant::now();
        while Status::is_live(state).map_err(Error::file(state))? {
            match Status::read(state) {
                Some(status) if status.devices().iter().all(|it| self.has_taken_effect(it)) => {
                    return Ok(format!("{status}\n{}", account(state)));
                }
                status if began.elapsed() > WAIT_TIME => {
                    let words = status.map_or("it gives no status".into(), |it| it.to_string());
                    return Err(Error::Unheeded(words));
                }
                _ => thread::sleep(Duration::from_millis(50)),
            }
        }
        let is_paused = !pause_files(state).map_err(Error::file(state))?.is_empty();
        let why = match Activity::read(state).refusal {
            Some(why) => format!(": the farm has refused it: {}", printable(&why)),
            None if is_paused => ", and stays paused until `resume`".to_owned(),
            None => String::new(),
        };
        let options =
            settings_file::read(state).and_then(|it| settings_file::options_of(state, it));
        Ok(format!(
            "The agent is not running{why}.\n{}\n{}",
            limits_line(&options?.choices),
            account(state)
        ))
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

pub(super) fn limits_line(choices: &Choices) -> String {
    let limits = choices.limits();
    format!("Limits: {}", if limits.is_empty() { "none".to_owned() } else { list(limits) })
}

/// What the machine has given, and what has come of it.
fn account(state: &Path) -> String {
    let activity = Activity::read(state);
    let used = ["cache", "work"].map(|name| disk::size_of_tree(&state.join(name)));
    let [disk, traffic] =
        [used.iter().sum(), activity.downloaded_this_month()].map(|it| ByteSize(it).display().si());
    let findings =
        String::from_iter(activity.findings.iter().map(|it| format!("\n  {}", printable(it))));
    format!(
        "Used: {disk} of disk, and {traffic} downloaded this month\nRun: {}, with {}{findings}",
        count(activity.cases, "case"),
        count(activity.failures, "failure")
    )
}
