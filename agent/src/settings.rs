//! A service's settings come from its flags, else the environment, else a YAML file.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command, Parser};
use gfxfarm_jobs::text::suggestion;
use serde_yaml::Value;

const CONFIG: &str = "config";
/// In the state directory. `join` and `set` write it, and `--config` is laid over it.
pub(crate) const STATE_FILE: &str = "settings.yaml";

pub(crate) type Settings = BTreeMap<String, Value>;

/// Gives a service's command `--config`, and each flag `--some-name` the variable `GFXFARM_SOME_NAME`.
pub fn layered(command: Command) -> Command {
    let help = "A YAML file with a key for each flag, used where neither flag nor variable is set";
    let config =
        Arg::new(CONFIG).long(CONFIG).value_name("FILE").value_parser(clap::value_parser!(PathBuf));
    command.arg(config.help(help)).mut_args(|flag| match flag.get_long() {
        Some(name) if flag.get_env().is_none() => {
            // clap keeps names for the life of the process.
            let variable = &*format!("GFXFARM_{}", name.to_uppercase().replace('-', "_")).leak();
            flag.env(variable)
        }
        _ => flag,
    })
}

/// Like [`Parser::parse`], for a `command` that is [`layered`] or has subcommands that are.
pub fn parse<P: Parser>(command: Command) -> P {
    parse_from(command, std::env::args_os().collect())
}

pub fn parse_from<P: Parser>(mut command: Command, mut words: Vec<OsString>) -> P {
    if let Ok(given) = command.clone().ignore_errors(true).try_get_matches_from(&words) {
        let chosen = given
            .subcommand()
            .and_then(|(name, given)| Some((command.find_subcommand(name)?, given)));
        let (service, given) = chosen.unwrap_or((&command, &given));
        let path = |id| given.try_get_one::<PathBuf>(id).ok().flatten().cloned();
        let is_agent = service.get_arguments().any(|it| it.get_id() == "volunteer")
            && given.subcommand().is_none();
        let own =
            path("state").map(|state| state.join(STATE_FILE)).filter(|it| is_agent && it.exists());
        let mut taken = Settings::new();
        for file in path(CONFIG).into_iter().chain(own) {
            let flags = read(&file).and_then(|mut settings| {
                settings.retain(|key, value| taken.insert(key.clone(), value.clone()).is_none());
                flags_of(settings, service, Some(given))
            });
            let refuse = |why| {
                clap::Error::raw(ErrorKind::InvalidValue, format!("{}: {why}\n", file.display()))
            };
            words.extend(flags.unwrap_or_else(|why| refuse(why).exit()));
        }
    }
    let matches = command.try_get_matches_from_mut(words).unwrap_or_else(|error| error.exit());
    P::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

pub(crate) fn read(file: &Path) -> Result<Settings, String> {
    let text = fs::read_to_string(file).map_err(|why| why.to_string())?;
    let settings = serde_yaml::from_str::<Option<Settings>>(text.trim_start_matches('\u{feff}'));
    settings.map(Option::unwrap_or_default).map_err(|why| why.to_string())
}

/// The flags that were on a command line, as settings.
pub(crate) fn of_flags(service: &Command, given: &ArgMatches) -> Settings {
    let setting = |flag: &Arg| {
        let id = flag.get_id().as_str();
        let words = given
            .get_raw(id)
            .filter(|_| given.value_source(id) == Some(ValueSource::CommandLine))?;
        Some((
            flag.get_long()?.to_owned(),
            value_of(flag, words.map(|it| it.to_string_lossy().into_owned()).collect()),
        ))
    };
    service.get_arguments().filter_map(setting).collect()
}

/// What [`flags_of`] will refuse is left for it to refuse.
pub(crate) fn value_of(flag: &Arg, words: Vec<String>) -> Value {
    match (flag.get_action(), words.as_slice()) {
        (ArgAction::SetTrue, [word]) => {
            word.parse::<bool>().map_or(word.as_str().into(), Value::Bool)
        }
        (ArgAction::Set, [word]) => word.as_str().into(),
        _ => words.into(),
    }
}

/// The settings as flags, but for those that have been given already.
pub(crate) fn flags_of(
    settings: Settings,
    service: &Command,
    given: Option<&ArgMatches>,
) -> Result<Vec<OsString>, String> {
    let known = || service.get_arguments().filter(|flag| flag.get_id() != CONFIG);
    let mut flags = Vec::new();
    for (key, value) in settings {
        let Some(flag) = known().find(|flag| flag.get_long() == Some(&key)) else {
            return Err(format!(
                "unknown key `{key}`{}",
                suggestion(&key, known().filter_map(Arg::get_long))
            ));
        };
        if given
            .and_then(|given| given.value_source(flag.get_id().as_str()))
            .is_some_and(|it| it != ValueSource::DefaultValue)
        {
            continue;
        }
        let values = match value {
            Value::Sequence(values) if matches!(flag.get_action(), ArgAction::Append) => values,
            value => vec![value],
        };
        for value in values {
            match value {
                Value::Bool(is_on) => flags.extend(is_on.then(|| format!("--{key}").into())),
                _ if !flag.get_action().takes_values() => {
                    return Err(format!("`{key}` takes true or false"));
                }
                Value::String(text) => flags.push(format!("--{key}={text}").into()),
                Value::Number(number) => flags.push(format!("--{key}={number}").into()),
                _ => return Err(format!("`{key}` takes one word, number, true or false")),
            }
        }
    }
    Ok(flags)
}
