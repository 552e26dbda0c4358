//! The settings in an agent's state directory, which `join` and `set` write.

use std::io::Write;
use std::path::Path;

use clap::{CommandFactory, Parser};
use tempfile::NamedTempFile;

use super::options::Options;
use super::setup::find_devices;
use crate::error::Error;
use crate::settings::{self, STATE_FILE, Settings};

#[derive(Parser)]
#[command(no_binary_name = true, name = "join INVITATION --")]
pub struct AgentFlags {
    #[command(flatten)]
    pub options: Options,
}

fn refuse(why: impl ToString) -> Error {
    Error::BadOption { flag: "the settings", why: why.to_string() }
}

pub fn read(state: &Path) -> Result<Settings, Error> {
    let file = state.join(STATE_FILE);
    let settings = if file.exists() { settings::read(&file) } else { Ok(Settings::new()) };
    settings.map_err(|why| refuse(format_args!("{}: {why}", file.display())))
}

pub fn write(state: &Path, settings: &Settings) -> Result<(), Error> {
    let (file, text) = (state.join(STATE_FILE), serde_yaml::to_string(settings).map_err(refuse)?);
    let write = || {
        let mut draft = NamedTempFile::new_in(state)?;
        write!(
            draft,
            "# Each key is a flag of the agent. `gfxfarm-agent set` changes one.\n{text}"
        )?;
        draft.as_file().sync_all()?;
        draft.persist(&file).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(Error::file(&file))
}

pub fn options_of(state: &Path, settings: Settings) -> Result<Options, Error> {
    let flags = settings::flags_of(settings, &AgentFlags::command(), None).map_err(refuse)?;
    let parsed = AgentFlags::try_parse_from(flags).map_err(|why| {
        refuse(why.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "))
    });
    Ok(Options { state: state.to_owned(), ..parsed?.options })
}

/// With no words, the setting is removed. Nothing is written that the agent would refuse.
pub fn change(state: &Path, name: &str, words: Vec<String>) -> Result<(), Error> {
    let (mut all, command, is_removal) = (read(state)?, AgentFlags::command(), words.is_empty());
    let flag = command.get_arguments().find(|it| it.get_long() == Some(name) && name != "state");
    match flag {
        Some(_) if is_removal => all.remove(name),
        Some(flag) => all.insert(name.to_owned(), settings::value_of(flag, words)),
        None => {
            let known =
                command.get_arguments().filter_map(|it| it.get_long()).filter(|it| *it != "state");
            let hint = gfxfarm_jobs::text::suggestion(name, known);
            return Err(refuse(format_args!("there is no `{name}`{hint}")));
        }
    };
    let mut options = options_of(state, all.clone())?;
    if super::enrolment::Enrolment::file(state).exists() {
        options = options.enrolled()?;
    }
    // An agent that has its devices from its flags shows none here.
    match find_devices("rehearsal", &options) {
        Ok(_) => {}
        Err(Error::NoGpu) => options.choices.check(&options.devices, &[])?,
        Err(error) => return Err(error),
    }
    write(state, &all)
}
