//! Installs the agent as a systemd service of the user who joins.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::NamedTempFile;

const UNIT: &str = "gfxfarm-agent.service";
/// A service does not inherit the shell's environment, and needs these to find its proxy and ROCm.
const KEPT_VARIABLES: [&str; 5] =
    ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY", "ROCM_PATH"];

/// Starts `command` now and at each login, and says how to undo that.
pub fn install_service(command: &[String], _state: &Path) -> io::Result<String> {
    let units = units()?;
    fs::create_dir_all(&units)?;
    // Only its owner can read a temporary file, and a proxy's URL can hold a password.
    let mut draft = NamedTempFile::new_in(&units)?;
    draft.write_all(unit(command, &env::current_dir()?.to_string_lossy()).as_bytes())?;
    draft.persist(units.join(UNIT))?;
    systemctl(&["daemon-reload"])?;
    systemctl(&["enable", "--now", UNIT])?;
    Ok(format!(
        "The service runs whenever you are logged in; `loginctl enable-linger` keeps it running.\n\
         `{} status` shows what it does, and `leave` ends it.",
        command[0]
    ))
}

fn units() -> io::Result<PathBuf> {
    let config = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    let config = config.or_else(|| Some(env::home_dir()?.join(".config")));
    Ok(config.ok_or_else(|| io::Error::other("HOME is not set"))?.join("systemd/user"))
}

/// The command line of the service that serves this state directory, if one does.
pub fn service_command(state: &Path) -> Option<String> {
    let unit = fs::read_to_string(units().ok()?.join(UNIT)).ok()?;
    let own = quoted(&std::path::absolute(state).ok()?.to_string_lossy()).replace('$', "$$");
    unit.lines()
        .find(|line| line.starts_with("ExecStart=") && line.contains(&own))
        .map(String::from)
}

pub fn remove_service() -> io::Result<()> {
    systemctl(&["disable", "--now", UNIT])?;
    fs::remove_file(units()?.join(UNIT))?;
    systemctl(&["daemon-reload"])
}

pub fn installed_program() -> Option<PathBuf> {
    Some(env::home_dir()?.join(".local/bin/gfxfarm-agent"))
}

/// Becomes this program, with the same arguments. It returns only if that fails.
pub fn restart(program: &Path) -> io::Error {
    Command::new(program).args(env::args_os().skip(1)).exec()
}

fn unit(command: &[String], directory: &str) -> String {
    let names = KEPT_VARIABLES.iter().flat_map(|&name| [name.to_owned(), name.to_lowercase()]);
    let set = names.filter_map(|name| Some(format!("{name}={}", env::var(&name).ok()?)));
    let environment: String = set.map(|it| format!("Environment={}\n", quoted(&it))).collect();
    let words = Vec::from_iter(command.iter().map(|word| quoted(word).replace('$', "$$")));
    format!(
        "[Unit]\nDescription=gfxfarm agent\n\n\
         [Service]\nExecStart={}\nWorkingDirectory=-{}\n{environment}\
         Nice=10\nKillMode=mixed\nKillSignal=SIGINT\nRestart=on-failure\nRestartSec=5min\n\n\
         [Install]\nWantedBy=default.target\n",
        words.join(" "),
        directory.replace('%', "%%").replace(char::is_control, "?"),
    )
}

/// One word, as systemd.syntax(7) wants it.
fn quoted(word: &str) -> String {
    let escaped = word.chars().map(|c| match c {
        '\\' | '"' => format!("\\{c}"),
        '%' => "%%".to_owned(),
        c if c.is_ascii_control() => format!("\\x{:02x}", c as u8),
        c => c.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

fn systemctl(arguments: &[&str]) -> io::Result<()> {
    let failed =
        |why: &str| io::Error::other(format!("systemctl {}: {}", arguments[0], why.trim()));
    let output = Command::new("systemctl").arg("--user").args(arguments).output();
    let output = output.map_err(|why| failed(&why.to_string()))?;
    if output.status.success() {
        Ok(())
    } else {
        Err(failed(&String::from_utf8_lossy(&output.stderr)))
    }
}

/// A user's own service takes no privilege.
pub fn service_problem() -> Option<String> {
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_argument_stays_one_literal_word() {
        let command = ["/my bin/agent", "--probe", "echo \"$X\" 5%\nUser=root"].map(String::from);
        let unit = super::unit(&command, "/home");
        let expected = r#"ExecStart="/my bin/agent" "--probe" "echo \"$$X\" 5%%\x0aUser=root""#;
        assert!(unit.lines().any(|line| line == expected), "{unit}");
    }
}
