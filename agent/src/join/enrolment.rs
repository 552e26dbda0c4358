//! What a machine keeps of having joined a farm, and how that settles its agent's options.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use gfxfarm_jobs::id::AgentName;
use gfxfarm_jobs::signing::PublicKey;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::client::Transport;
use crate::{Error, Options};

#[derive(Serialize, Deserialize)]
pub struct Enrolment {
    pub controller: String,
    pub transport: Transport,
    pub publisher: PublicKey,
    pub agent: AgentName,
    pub token: String,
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

    /// A temporary file is made for its owner alone, and appears whole.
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

impl Options {
    /// No flag or variable can send an enrolment's token elsewhere, or unpin its key.
    pub(crate) fn enrolled(mut self) -> Result<Options, Error> {
        let Some(joined) = Enrolment::load(&self.state)? else {
            let why = "name the controller, or `join` a farm first".to_owned();
            let missing = Error::BadOption { flag: "--controller", why };
            return if self.controller.is_empty() { Err(missing) } else { Ok(self) };
        };
        let is_elsewhere =
            !["", &joined.controller].contains(&self.controller.trim_end_matches('/'));
        let clashes = [
            ("--controller", is_elsewhere),
            ("--token-file", self.token_file.is_some()),
            ("--name", self.name.as_ref().is_some_and(|name| *name != joined.agent)),
            ("--publisher", self.publisher.as_ref().is_some_and(|key| *key != joined.publisher)),
        ];
        if let Some((flag, _)) = clashes.into_iter().find(|&(_, clashes)| clashes) {
            let (state, farm) = (self.state.display(), joined.controller);
            let why = format!("{state} has joined {farm}, which settles this; use another --state");
            return Err(Error::BadOption { flag, why });
        }
        self.choices.volunteer = true;
        Ok(Options {
            controller: joined.controller,
            transport: joined.transport,
            publisher: Some(joined.publisher),
            name: Some(joined.agent),
            ..self
        })
    }
}
