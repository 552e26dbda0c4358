//! Keeps a volunteer's user name, home path and host name out of what is uploaded.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use gfxfarm_jobs::device::Versions;
use gfxfarm_jobs::result::Measurement;
use gfxfarm_jobs::wire::{Close, Condition, End, Evidence, Execution, ShardLog};
use regex::bytes::{Captures, Regex};

/// A Windows service does not know whose profile holds its program.
const ANY_PROFILE: &str = r"[a-z]:[/\\]+Users[/\\]+[^/\\\r\n;]+";

/// The default changes nothing.
#[derive(Debug, Default)]
pub struct Privacy {
    /// Each pattern with its replacement. Paths are replaced first, since they contain the names.
    paths: Vec<(Regex, &'static str)>,
    names: Vec<(Regex, &'static str)>,
}

impl Privacy {
    pub fn of_this_machine(state: &Path) -> Privacy {
        let home = env::home_dir();
        let users = ["USER", "LOGNAME", "USERNAME"].iter().filter_map(|name| env::var(name).ok());
        let folder = home.as_ref().and_then(|home| Some(home.file_name()?.to_str()?.to_owned()));
        let host = sysinfo::System::host_name().unwrap_or_default();
        Privacy::new(state, home.as_deref(), &Vec::from_iter(users.chain(folder)), &host)
    }

    fn new(state: &Path, home: Option<&Path>, users: &[String], host: &str) -> Privacy {
        let spellings = |path: &Path| {
            let names = [Some(path.to_owned()), path.canonicalize().ok()].into_iter().flatten();
            let names = names.filter(|path| path.parent().is_some());
            // Collecting drops a trailing separator.
            let names = names.map(|path| path.components().collect::<PathBuf>());
            Vec::from_iter(names.map(|path| word(&path.to_string_lossy())))
        };
        let mut homes = home.map(spellings).unwrap_or_default();
        homes.extend(cfg!(windows).then(|| ANY_PROFILE.to_owned()));
        let hosts = [host, host.split('.').next().unwrap_or_default()].map(word).into();
        let users = users.iter().map(|user| word(user)).collect();
        let compile = |(mut patterns, replacement): (Vec<String>, &'static str)| {
            patterns.retain(|pattern| !pattern.is_empty());
            let any = (!patterns.is_empty()).then(|| format!("(?i){}", patterns.join("|")))?;
            Some((Regex::new(&any).expect("the patterns are escaped"), replacement))
        };
        let paths = [(spellings(state), "/gfxfarm"), (homes, "/home/user")];
        Privacy {
            paths: paths.into_iter().filter_map(compile).collect(),
            names: [(hosts, "host"), (users, "user")].into_iter().filter_map(compile).collect(),
        }
    }

    pub(crate) fn is_on(&self) -> bool {
        !self.paths.is_empty()
    }

    pub fn text(&self, text: &mut String) {
        for (pattern, replacement) in self.paths.iter().chain(&self.names) {
            if pattern.is_match(text.as_bytes()) {
                let bytes = pattern.replace_all(text.as_bytes(), replacement.as_bytes());
                *text = String::from_utf8_lossy(&bytes).into_owned();
            }
        }
    }

    fn texts<'a>(&self, texts: impl IntoIterator<Item = &'a mut String>) {
        texts.into_iter().for_each(|text| self.text(text));
    }

    pub(crate) fn condition(&self, condition: &mut Condition) {
        use Condition::{Paused, Sick, Unproven};
        if let Unproven { reason, .. } | Sick { reason } | Paused { reason } = condition {
            self.text(reason);
        }
    }

    pub(crate) fn execution(&self, execution: &mut Execution) {
        let Some(notes) = &mut execution.notes else { return };
        self.texts(&mut notes.details.reason);
        for measurement in notes.details.measurements.values_mut() {
            if let Measurement::Text(text) = measurement {
                self.text(text);
            }
        }
        for finding in &mut notes.details.findings {
            self.texts(finding.message.iter_mut().chain([&mut finding.file]));
        }
    }

    pub(crate) fn evidence(&self, evidence: &mut Evidence) {
        let Evidence { output, kernel_log, versions, core_dump, samples: _ } = evidence;
        self.texts(kernel_log.iter_mut().chain(versions.values_mut()).chain([output]));
        // A core dump can hold any program's GPU memory.
        if self.is_on() {
            *core_dump = None;
        }
    }

    /// A kernel that its owner built may carry their name.
    pub(crate) fn versions(&self, versions: &mut Versions) {
        self.texts(versions.values_mut());
    }

    pub(crate) fn close(&self, close: &mut Close) {
        self.texts(close.broke.iter_mut().chain(&mut close.runtime));
        self.versions(&mut close.versions);
        match &mut close.end {
            End::Listed(_) | End::Ran => {}
            End::SuiteFailed(execution) => self.execution(execution),
            End::GaveBack(why) | End::Lost(why) => self.text(why),
        }
    }

    pub(crate) fn log(&self, log: &mut ShardLog) {
        let ShardLog { env, build, work, scratch, processes } = log;
        self.texts(env.values_mut().chain(build).chain([work, scratch]));
        for process in processes {
            let command = &mut process.command;
            let env = command.env.iter_mut().filter_map(|(_, value)| value.as_mut());
            self.texts(command.args.iter_mut().chain(env).chain([&mut process.output]));
            for path in command.cwd.iter_mut().chain([&mut command.program]) {
                let mut text = path.to_string_lossy().into_owned();
                self.text(&mut text);
                *path = text.into();
            }
        }
    }

    /// Overwrites private paths in a test's file, keeping its length since it may be binary. User
    /// and host names are left: they could be data, and a confined test does not know them.
    pub(crate) fn file(&self, path: &Path) -> io::Result<()> {
        for (pattern, _) in &self.paths {
            let bytes = fs::read(path)?;
            if pattern.is_match(&bytes) {
                let mask = |found: &Captures<'_>| vec![b'_'; found[0].len()];
                // It may be read-only.
                fs::remove_file(path)?;
                fs::write(path, pattern.replace_all(&bytes, mask))?;
            }
        }
        Ok(())
    }
}

/// A pattern for the text where it is not part of a longer word, with either kind of slash.
fn word(text: &str) -> String {
    let edge = |end: Option<char>| match end {
        Some(end) if end.is_ascii_alphanumeric() => r"(?-u:\b)",
        _ => "",
    };
    let parts = Vec::from_iter(text.split(['/', '\\']).map(regex::escape));
    [edge(text.chars().next()), &parts.join(r"[/\\]+"), edge(text.chars().last())].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn privacy() -> Privacy {
        let (state, home) = (Path::new("/home/ann/.local/farm"), Path::new("/home/ann/"));
        Privacy::new(state, Some(home), &["ann".into(), String::new()], "ann-pc.example.org")
    }

    #[test]
    fn paths_and_names_are_replaced_but_not_words_that_merely_hold_them() {
        let mut text =
            "Ann@ann-pc cannot run /home/ann/.local/farm/work/x in /home/ann, /home/anna"
                .to_owned();
        privacy().text(&mut text);
        assert_eq!(text, "user@host cannot run /gfxfarm/work/x in /home/user, /home/anna");
    }

    #[test]
    fn a_binary_file_keeps_its_length() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, b"\xff/home/ann/x\0").unwrap();
        privacy().file(file.path()).unwrap();
        assert_eq!(fs::read(&file).unwrap(), b"\xff_________/x\0");
    }
}
