//! The command that a ctest entry stands for.

use std::path::PathBuf;
use std::time::Duration;

use super::script::Entry;
use crate::device::Os;
use crate::suite::{Command, Context, EnvEdit};

/// Windows' rule finds either system's programs.
pub fn locate(entry: &Entry, os: Os) -> Option<PathBuf> {
    let cwd = entry.working_directory();
    let exe = (os == Os::Windows).then(|| cwd.join(format!("{}.exe", entry.program)));
    exe.into_iter().chain([cwd.join(&entry.program)]).find(|path| path.is_file())
}

/// The error says what gfxfarm cannot follow.
pub fn of(entry: &Entry, context: &Context) -> Result<Command, String> {
    if entry.last("TIMEOUT_AFTER_MATCH").is_some() {
        return Err("gfxfarm cannot follow TIMEOUT_AFTER_MATCH; give the entry a TIMEOUT".into());
    }
    let cwd = entry.working_directory();
    let program = locate(entry, context.os).unwrap_or_else(|| match entry.program.contains('/') {
        true => cwd.join(&entry.program),
        false => entry.program.clone().into(),
    });
    let seconds = entry.last("TIMEOUT").and_then(|text| text.parse().ok());
    let limit = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let mut command = Command {
        is_hosts: context.is_hosts(&program),
        is_fixture: entry.is_fixture(),
        program,
        args: entry.args.clone(),
        cwd: Some(cwd),
        time_limit: limit.filter(|limit| !limit.is_zero()),
        ..Command::default()
    };
    for item in entry.list("ENVIRONMENT") {
        let assignment = item.split_once('=');
        let name = assignment.map_or(item, |(name, _)| name);
        command.env.insert(name.into(), assignment.map(|(_, value)| value.into()));
    }
    let original = command.env.clone();
    for item in entry.list("ENVIRONMENT_MODIFICATION") {
        let unknown = || format!("gfxfarm does not know the ENVIRONMENT_MODIFICATION `{item}`");
        let (name, change) = item.split_once('=').ok_or_else(unknown)?;
        let (operation, text) = change.split_once(':').ok_or_else(unknown)?;
        let value = match operation {
            "set" => Some(Some(text.to_owned())),
            "unset" => Some(None),
            "reset" => original.get(name).cloned(),
            _ => {
                command
                    .env_edits
                    .push(edit(name, operation, text, context.os).ok_or_else(unknown)?);
                continue;
            }
        };
        command.env_edits.retain(|edit| edit.name != name);
        command.env.remove(name);
        command.env.extend(value.map(|value| (name.to_owned(), value)));
    }
    Ok(command)
}

fn edit(name: &str, operation: &str, text: &str, os: Os) -> Option<EnvEdit> {
    let (list, end @ ("append" | "prepend")) = operation.rsplit_once('_')? else { return None };
    let separator = match (list, os) {
        ("string", _) => "",
        ("path_list", Os::Linux) => ":",
        ("path_list" | "cmake_list", _) => ";",
        _ => return None,
    };
    Some(EnvEdit { name: name.into(), text: text.into(), is_prefix: end == "prepend", separator })
}
