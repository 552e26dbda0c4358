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
pub fn parse<P: Parser>(mut command: Command) -> P {
    let mut words = Vec::from_iter(std::env::args_os());
    if let Ok(given) = command.clone().ignore_errors(true).try_get_matches_from(&words) {
        let chosen = given
            .subcommand()
            .and_then(|(name, given)| Some((command.find_subcommand(name)?, given)));
        let (service, given) = chosen.unwrap_or((&command, &given));
        if let Ok(Some(file)) = given.try_get_one::<PathBuf>(CONFIG) {
            match flags_in(file, service, given) {
                Ok(flags) => words.extend(flags),
                Err(why) => clap::Error::raw(
                    ErrorKind::InvalidValue,
                    format!("{}: {why}\n", file.display()),
                )
                .exit(),
            }
        }
    }
    let matches = command.try_get_matches_from_mut(words).unwrap_or_else(|error| error.exit());
    P::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

/// The file's settings as flags, but for those that have been given already.
fn flags_in(file: &Path, service: &Command, given: &ArgMatches) -> Result<Vec<OsString>, String> {
    let text = fs::read_to_string(file).map_err(|why| why.to_string())?;
    let settings: Option<BTreeMap<String, Value>> =
        serde_yaml::from_str(text.trim_start_matches('\u{feff}')).map_err(|why| why.to_string())?;
    let known = || service.get_arguments().filter(|flag| flag.get_id() != CONFIG);
    let mut flags = Vec::new();
    for (key, value) in settings.unwrap_or_default() {
        let Some(flag) = known().find(|flag| flag.get_long() == Some(&key)) else {
            return Err(format!(
                "unknown key `{key}`{}",
                suggestion(&key, known().filter_map(Arg::get_long))
            ));
        };
        if given
            .value_source(flag.get_id().as_str())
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
