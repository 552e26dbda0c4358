//! What a machine stores when it joins a farm, and where.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use gfxfarm_jobs::id::AgentName;
use gfxfarm_jobs::signing::PublicKey;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::client::{Client, Transport};
use crate::error::Error;

#[derive(Serialize, Deserialize)]
pub struct Enrolment {
    pub controller: String,
    pub transport: Transport,
    pub publisher: PublicKey,
    pub agent: AgentName,
    pub token: String,
    /// The only key whose programs `update` installs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_key: Option<PublicKey>,
}

impl Enrolment {
    pub fn file(state: &Path) -> PathBuf {
        state.join("enrolment.json")
    }

    /// `None` if this state directory has joined no farm.
    pub fn load(state: &Path) -> Result<Option<Enrolment>, Error> {
        let file = Enrolment::file(state);
        let parse = |text: String| Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?);
        match fs::read_to_string(&file).and_then(parse) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(Error::file(&file)),
        }
    }

    pub fn client(&self) -> Result<Client, Error> {
        Ok(Client::with(&self.controller, &self.token, &self.transport)?)
    }

    /// Goes through a temporary file, which only its owner can read and which appears atomically.
    pub fn save(&self, state: &Path) -> Result<(), Error> {
        let file = Enrolment::file(state);
        let write = || {
            let draft = NamedTempFile::new_in(state)?;
            serde_json::to_writer_pretty(&draft, self)?;
            draft.as_file().sync_all()?;
            draft.persist(&file).map(drop).map_err(|failure| failure.error)
        };
        write().map_err(Error::file(&file))
    }
}

/// Where a machine that joins keeps its state, so that no later command needs `--state`.
pub fn user_state() -> Option<PathBuf> {
    let named = env::var_os(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_STATE_HOME" });
    let named = named.map(PathBuf::from).filter(|path| path.is_absolute());
    Some(named.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("gfxfarm-agent"))
}

/// [`user_state`], if this user has joined a farm there.
pub fn joined_state() -> Option<PathBuf> {
    user_state().filter(|state| Enrolment::file(state).exists())
}
