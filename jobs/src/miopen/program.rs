//! Finds one of MIOpen's programs, and keeps the machine's own MIOpen state away from it.

use std::fs;
use std::path::{Path, PathBuf};

use super::InFile;
use crate::device::Os;
use crate::suite::{Command, Context, NamedPath, SuiteError};

pub(crate) const SYSTEM_DB_PATH: &str = "MIOPEN_SYSTEM_DB_PATH";

/// Where MIOpen and the compiler behind it remember things, which they otherwise do under `HOME`.
const STATE: [(&str, &str); 3] = [
    ("MIOPEN_USER_DB_PATH", "user-db"),
    ("MIOPEN_CUSTOM_CACHE_DIR", "kernel-cache"),
    ("AMD_COMGR_CACHE_DIR", "compiler-cache"),
];

/// The first two falsify the device's identity; the last rewrites databases instead of failing.
const FORBIDDEN: [&str; 3] = ["MIOPEN_DEVICE_ARCH", "MIOPEN_DEVICE_CU", "MIOPEN_DBSYNC_CLEAN"];

pub(crate) struct Program {
    /// The setting that gives `path`.
    key: &'static str,
    name: &'static str,
    /// `None` for the one in the build's `bin`.
    path: Option<PathBuf>,
}

impl Program {
    pub(crate) fn driver(path: Option<PathBuf>) -> Self {
        Program { key: "driver", name: "MIOpenDriver", path }
    }

    pub(crate) fn gtest(path: Option<PathBuf>) -> Self {
        Program { key: "gtest", name: "miopen_gtest", path }
    }

    pub(crate) fn named_path(&self) -> Option<NamedPath> {
        let path = self.path.clone()?;
        Some(NamedPath { key: self.key, must_exist: path.components().count() > 1, path })
    }

    /// As [`Kind::programs`](crate::suite::Kind::programs) gives it.
    pub(crate) fn name(&self) -> PathBuf {
        self.path.clone().unwrap_or_else(|| self.name.into())
    }

    pub(crate) fn locate(&self, context: &Context) -> Result<PathBuf, SuiteError> {
        let Program { key, name, path } = self;
        if let Some(path) = path {
            // Whole, since the command may run in another directory.
            let in_job = context.work.join(path);
            return Ok(if in_job.exists() { in_job } else { path.clone() });
        }
        let refuse = |cause: &str| SuiteError(format!("{cause}, and the suite has no `{key}`"));
        let build = context.build.as_ref().ok_or_else(|| refuse("the run has no build"))?;
        let file = format!("{name}{}", if context.os == Os::Windows { ".exe" } else { "" });
        Some(build.join("bin").join(&file))
            .filter(|program| program.is_file())
            .ok_or_else(|| refuse(&format!("the build has no bin/{file}")))
    }

    /// A command whose user database and caches are under `home`.
    pub(crate) fn command(
        &self,
        context: &Context,
        home: &Path,
        args: Vec<String>,
    ) -> Result<Command, SuiteError> {
        let mut command = Command { program: self.locate(context)?, args, ..Command::default() };
        command.env.extend(FORBIDDEN.map(|name| (name.to_owned(), None)));
        for (variable, name) in STATE {
            let directory = home.join(name);
            fs::create_dir_all(&directory).in_file(&directory)?;
            set(&mut command, variable, Some(&directory));
        }
        Ok(command)
    }
}

/// Points a variable at a directory, or removes it.
pub(crate) fn set(command: &mut Command, variable: &str, directory: Option<&Path>) {
    let value = directory.map(|directory| directory.to_string_lossy().into_owned());
    command.env.insert(variable.to_owned(), value);
}

/// Lets the suite's own `env` say where databases and caches are, as a tuning job must.
pub(crate) fn defer_to_suite(command: &mut Command, context: &Context) {
    command.env.retain(|name, value| value.is_none() || !context.env.contains_key(name));
}
