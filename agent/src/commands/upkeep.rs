//! What an owner does to an agent from day to day: `status` and its kin, `set`, `update` and `leave`.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io};

use gfxfarm_jobs::wire::AgentVersion;

use super::enrolment::Enrolment;
use super::settings_file;
use super::state_dir::StateDir;
use super::status::{Control, StateOption};
use crate::error::Error;
use crate::owner::Status;
use crate::platform::{self, disk};
use crate::sandbox::APPARMOR_PROFILE;
use crate::update::Installation;

const STOP_TIME: Duration = Duration::from_secs(60);

#[derive(clap::Subcommand)]
pub enum Upkeep {
    #[command(flatten)]
    Control(Control),
    /// Change a limit, or any other flag of the agent, as in `set max-disk 40GB`
    Set {
        name: String,
        /// `true` or `false` for a switch
        #[arg(required = true)]
        values: Vec<String>,
        #[command(flatten)]
        state: StateOption,
    },
    /// Remove what `set` or `join` has set
    Unset {
        name: String,
        #[command(flatten)]
        state: StateOption,
    },
    /// Install the newest agent that the farm's operator has signed
    Update(StateOption),
    /// Leave the farm, and remove the service, the builds and all else that `join` made
    Leave {
        /// Go on without telling the controller, whose operator must then revoke the token
        #[arg(long)]
        offline: bool,
        #[command(flatten)]
        state: StateOption,
    },
    /// Print the AppArmor profile without which Ubuntu 24.04 lets no test be confined
    Apparmor,
}

impl Upkeep {
    /// Gives what to tell the owner.
    pub async fn run(self) -> Result<String, Error> {
        match self {
            Upkeep::Control(control) => control.run(),
            Upkeep::Set { name, values, state } => set(state.used()?, &name, values),
            Upkeep::Unset { name, state } => set(state.used()?, &name, Vec::new()),
            Upkeep::Update(state) => update(state.used()?).await,
            Upkeep::Leave { offline, state } => leave(state.used()?, offline).await,
            Upkeep::Apparmor => Ok(APPARMOR_PROFILE.trim_end().to_owned()),
        }
    }
}

fn set(state: &Path, name: &str, values: Vec<String>) -> Result<String, Error> {
    let name = name.trim_start_matches("--");
    settings_file::change(state, name, values)?;
    Ok(if platform::service_command(state).is_some_and(|it| it.contains(&format!("--{name}"))) {
        format!("Saved, but the service has --{name} among its own flags, and those win.")
    } else if cfg!(windows) {
        "Saved. It holds from the agent's next start.".to_owned()
    } else {
        "Saved. A running agent takes it up at once.".to_owned()
    })
}

fn joined(state: &Path) -> Result<Enrolment, Error> {
    let why = format!("{} has joined no farm", state.display());
    Enrolment::load(state)?.ok_or(Error::BadOption { flag: "--state", why })
}

async fn update(state: &Path) -> Result<String, Error> {
    let refuse = |why: &str| Error::Update(why.to_owned());
    let joined = joined(state)?;
    let key = joined.agent_key.as_ref().ok_or_else(|| {
        refuse("this machine's invitation named no key for updates; `leave`, and ask for a new one")
    })?;
    let installation = Installation::find(state).ok_or_else(|| {
        refuse("`join` did not install this program; update it as it was installed")
    })?;
    let Some(version) = installation.stage(&joined.client()?, key, true).await? else {
        return Ok(format!("The farm has no agent newer than this, {}.", AgentVersion::own()));
    };
    match Status::is_live(state).map_err(Error::file(state))? {
        false => installation.swap().map(|()| format!("Updated to {version}.")),
        true if cfg!(windows) => Err(refuse("stop the service first: `sc.exe stop gfxfarm-agent`")),
        true => Ok(format!("The agent becomes {version} once the work in hand is done.")),
    }
}

async fn leave(state: &Path, is_offline: bool) -> Result<String, Error> {
    let joined = joined(state)?;
    let told = match is_offline {
        true => false,
        false => match joined.client()?.post::<()>("/v1/agent/leave", &()).await {
            Ok(()) | Err(crate::client::Error::Refused { status: 401, .. }) => true,
            Err(error) => {
                return Err(Error::Leave(format!("{error}; try later, or pass --offline")));
            }
        },
    };
    if platform::service_command(state).is_some() {
        platform::remove_service().map_err(|error| Error::Leave(error.to_string()))?;
    }
    let installation = Installation::find(state);
    fs::remove_file(Enrolment::file(state)).map_err(Error::file(state))?;
    let began = Instant::now();
    while matches!(StateDir::open(state), Err(Error::Locked(_))) && began.elapsed() < STOP_TIME {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    drop(StateDir::open(state)?);
    remove_state(state).map_err(Error::file(state))?;
    installation.iter().for_each(Installation::remove);
    let rest =
        if told { String::new() } else { format!(" Ask its operator to revoke {}.", joined.agent) };
    Ok(format!("Left {}.{rest}", joined.controller))
}

/// `--state` may be a directory that holds other things too.
fn remove_state(state: &Path) -> io::Result<()> {
    for entry in fs::read_dir(state)?
        .flatten()
        .filter(|it| StateDir::owns(&it.file_name().to_string_lossy()))
    {
        match entry.file_type()?.is_dir() {
            true => disk::remove_tree(&entry.path())?,
            false => fs::remove_file(entry.path())?,
        }
    }
    let _ = fs::remove_dir(state);
    Ok(())
}
