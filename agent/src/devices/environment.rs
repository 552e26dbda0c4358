//! The clean environment that children get.

use std::env;
use std::path::{Path, PathBuf};

use gfxfarm_jobs::suite::Command;

use super::device::Device;
use super::options::DeviceOptions;
use super::rocm;
use super::visible::PIN_VARIABLES;
use crate::error::Error;
use crate::platform::{
    BASIC_VARIABLES, LIBRARY_DIRECTORIES, LIBRARY_VARIABLE, Variables, inherited_variables,
};

pub const TOKEN_VARIABLE: &str = "GFXFARM_TOKEN";

pub fn basic_variables() -> impl Iterator<Item = (String, String)> {
    inherited_variables(BASIC_VARIABLES)
}

/// What is the same for all of an agent's children.
pub struct Environment {
    agent: String,
    passed: Variables,
    rocm: Option<PathBuf>,
}

impl Environment {
    pub fn new(agent: &str, pass: &[String], options: &DeviceOptions) -> Result<Self, Error> {
        if pass.iter().any(|name| name.eq_ignore_ascii_case(TOKEN_VARIABLE)) {
            return Err(Error::BadOption {
                flag: "--pass-env",
                why: "tests never get the token".into(),
            });
        }
        if let Some(name) = pass.iter().find(|name| name.is_empty() || name.contains('=')) {
            let why = format!("`{name}` is not the name of a variable");
            return Err(Error::BadOption { flag: "--pass-env", why });
        }
        let rocm = rocm::of_host(options)?;
        Ok(Environment {
            agent: agent.to_owned(),
            passed: inherited_variables(pass).collect(),
            rocm,
        })
    }

    /// The host's own ROCm.
    pub fn rocm(&self) -> Option<&Path> {
        self.rocm.as_deref()
    }

    /// The variables for a child on `device`, with `build` found before anything of the host's.
    pub fn of(&self, device: &Device, build: Option<&Path>) -> Variables {
        let mut variables: Variables = basic_variables().chain(self.passed.clone()).collect();
        add_rocm(&mut variables, build, self.rocm.as_deref());
        variables.insert("GFXFARM_AGENT".into(), self.agent.clone());
        variables.insert("GFXFARM_DEVICE".into(), device.info.id.clone());
        pin(&mut variables, device);
        variables
    }

    /// The same without the values of `--pass-env`, which may be secrets.
    pub fn for_the_log(&self, variables: &Variables) -> Variables {
        let mut variables = variables.clone();
        variables.retain(|name, _| !self.passed.contains_key(name));
        variables
    }
}

/// Lays a command's own variables over a shard's.
pub fn of_command(shard: &Variables, command: &Command, device: &Device) -> Variables {
    let mut variables = command.environment(shard);
    pin(&mut variables, device);
    variables
}

/// Overwrites the variables that select a GPU, so that a job cannot move to another device.
pub fn pin(variables: &mut Variables, device: &Device) {
    variables.retain(|name, _| !PIN_VARIABLES.iter().any(|pin| pin.eq_ignore_ascii_case(name)));
    variables.extend(device.pin.iter().map(|(name, value)| ((*name).to_owned(), value.clone())));
}

/// What an agent would set for a program of this build, to lay over this process's own variables.
pub fn variables_for_build(build: &Path) -> Variables {
    let mut variables = basic_variables().collect();
    add_rocm(&mut variables, Some(build), None);
    variables
}

fn add_rocm(variables: &mut Variables, build: Option<&Path>, host: Option<&Path>) {
    // A build of test programs alone runs on the host's ROCm.
    if let Some(rocm) = build.into_iter().chain(host).find(|it| rocm::is_self_contained(it)) {
        variables.insert("ROCM_PATH".into(), rocm.to_string_lossy().into_owned());
    }
    if let Some(build) = build {
        prepend(variables, "PATH", build.join("bin"));
        for directory in LIBRARY_DIRECTORIES.iter().rev() {
            prepend(variables, LIBRARY_VARIABLE, build.join(directory));
        }
    }
}

fn prepend(variables: &mut Variables, name: &str, directory: PathBuf) {
    let rest = variables.get(name).into_iter().flat_map(env::split_paths);
    let rest = rest.filter(|other| *other != directory && !other.as_os_str().is_empty());
    if directory.is_dir()
        && let Ok(joined) = env::join_paths([directory.clone()].into_iter().chain(rest))
    {
        variables.insert(name.to_owned(), joined.to_string_lossy().into_owned());
    }
}
