//! Suite kinds. A kind knows how to list its cases, how to make commands for some of them and how
//! to read the output. It owns no timer, process or retry.

pub(crate) mod catch2;
pub(crate) mod command;
pub mod conv;
pub(crate) mod ctest;
pub mod dbsync;
pub(crate) mod gtest;
pub(crate) mod pytest;

mod launch;
mod listing;
pub mod name;
pub mod native;
pub mod spirv;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::launch::{CaseEvent, Command, EnvEdit, Exit, Launch, Next, Reader};
pub use self::listing::{
    Answer, Asker, Exploration, Harness, ListError, Lister, Listing, ListingParser, Query, Source,
    SuiteError,
};
use crate::ability::Ability;
use crate::device::{DeviceInfo, Os};
use crate::result::CaseIndex;

pub trait Kind: Send + Sync {
    /// The paths that the settings name. The relative ones travel with the job.
    fn paths(&self) -> Vec<NamedPath>;

    /// What may name a program that the suite runs: a path, or a word to look for on `PATH`.
    fn programs(&self) -> Vec<PathBuf> {
        self.paths().into_iter().map(|named| named.path).collect()
    }

    /// The directory of ctest entries that names its programs, and the category that picks them.
    fn ctest(&self) -> Option<(&Path, Option<&str>)> {
        None
    }

    /// What an agent needs in order to judge the suite's cases.
    fn ability(&self) -> Option<Ability> {
        None
    }

    /// Whether it obeys [`Context::repeats`].
    fn can_repeat(&self) -> bool {
        false
    }

    /// Whether one process runs many cases, so that one case can spoil those after it.
    fn shares_process(&self) -> bool {
        false
    }

    /// The program or directory that is asked for the listing, if one is.
    fn lister(&self) -> Option<&Path> {
        None
    }

    /// The cases' names, if the settings alone give them.
    fn named_cases(&self) -> Option<Vec<&str>> {
        None
    }

    /// Reads the files that travel with the job, so that a bad one is refused at submission.
    /// Absolute paths are the agent's and need not exist here.
    fn check(&self, _job_dir: &Path) -> Result<(), SuiteError> {
        Ok(())
    }

    fn list(&self, context: &Context) -> Result<Lister, SuiteError>;

    /// Makes the launches that together run exactly `cases` (ascending, in range, not empty).
    /// Another machine made the listing, so its names are data and are never trusted.
    fn launches(
        &self,
        context: &Context,
        listing: &Listing,
        cases: &[CaseIndex],
    ) -> Result<Vec<Launch>, SuiteError>;

    /// The first of these names that the settings do not make a case. A kind that must ask a
    /// program for its listing has to tell some other way.
    fn first_unknown_case<'a>(
        &self,
        context: &Context,
        names: &[&'a str],
    ) -> Result<Option<&'a str>, SuiteError> {
        let own = match self.list(context)? {
            Lister::Known(listing) => HashSet::from_iter(listing.names),
            Lister::Ask(_) | Lister::Explore(_) => HashSet::<String>::new(),
        };
        Ok(names.iter().copied().find(|&name| !own.contains(name)))
    }

    /// The first release's name for [`Kind::first_unknown_case`].
    #[doc(hidden)]
    fn stranger<'a>(
        &self,
        context: &Context,
        names: &[&'a str],
    ) -> Result<Option<&'a str>, SuiteError> {
        self.first_unknown_case(context, names)
    }

    /// Narrows a command from [`Kind::launches`] to one of its cases, for a person to run
    /// elsewhere. Reads no file.
    fn narrow(&self, command: Command, _case: &str) -> Command {
        command
    }

    /// Whether the suite injects faults on purpose.
    fn is_drill(&self) -> bool {
        false
    }

    /// Whether its passes hold data for later use, which a distrusted device must not supply.
    fn is_tuning(&self) -> bool {
        false
    }

    /// Whether it runs gfxfarm's own kernels, and so tests none of the build's libraries.
    fn is_builtin(&self) -> bool {
        false
    }
}

/// A suite's settings yield one part, or several that run in different places.
pub struct Part {
    /// Tells the parts of one suite apart; empty where the kind has only one.
    pub name: &'static str,
    pub placement: Placement,
    pub kind: Box<dyn Kind>,
}

impl Part {
    /// For a kind that has only one, which runs on every target.
    pub(crate) fn only(kind: impl Kind + 'static) -> Vec<Part> {
        vec![Part { name: "", placement: Placement::EachTarget, kind: Box::new(kind) }]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Placement {
    EachTarget,
    /// For cases that depend on the CU count.
    EachPool,
    /// Needs no GPU, and runs once under the target `any`.
    Once,
}

/// A file or directory that a suite's settings name.
pub struct NamedPath {
    /// The setting that names it.
    pub key: &'static str,
    pub path: PathBuf,
    /// False for a word that may as well be a program on `PATH` or a plain argument.
    pub must_exist: bool,
}

impl NamedPath {
    pub(crate) fn required(key: &'static str, path: &Path) -> NamedPath {
        NamedPath { key, path: path.into(), must_exist: true }
    }

    /// A path, or a word to look for on `PATH`.
    pub(crate) fn program(key: &'static str, path: &Path) -> NamedPath {
        NamedPath { key, path: path.into(), must_exist: path.to_string_lossy().contains('/') }
    }

    /// Arguments, any of which may be a file.
    pub(crate) fn words(key: &'static str, words: &[String]) -> impl Iterator<Item = NamedPath> {
        words.iter().map(move |word| NamedPath { key, path: word.into(), must_exist: false })
    }
}

/// Where a shard runs.
#[derive(Clone, Debug)]
pub struct Context {
    /// The default working directory. It stands for the job file's directory and is fresh for
    /// each shard, so relative paths in the settings are joined to it.
    pub work: PathBuf,
    /// An empty directory, fresh for each shard, for files that the kind makes.
    pub scratch: PathBuf,
    /// The unpacked build, if the run has one.
    pub build: Option<PathBuf>,
    /// gfxfarm's own executable; see [`native`].
    pub helper: PathBuf,
    pub device: DeviceInfo,
    pub os: Os,
    /// From 1, and the same for all of a shard's cases.
    pub attempt: u32,
    /// The suite's and the variant's `env`. Children get it without the kind's help, under
    /// [`Command::env`].
    pub env: BTreeMap<String, String>,
    /// The variant's `args`, for the kind to append.
    pub args: Vec<String>,
    pub require: Vec<Requirement>,
    /// How often each launch runs its cases, for a kind that [can repeat](Kind::can_repeat).
    pub repeats: u32,
    /// How long the suite's program has taken to start in this run.
    pub start_seconds: Option<f32>,
}

impl Context {
    /// Whether a program is the machine's own, and came with neither the build nor the job.
    pub(crate) fn is_hosts(&self, program: &Path) -> bool {
        if program.has_root() {
            !self.build.iter().chain([&self.work]).any(|dir| program.starts_with(dir))
        } else {
            program.components().count() == 1 && !self.work.join(program).is_file()
        }
    }
}

/// Something that a build must have for a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Requirement {
    Code,
    Ck,
    Database,
    Spirv,
}

/// A setting that is wrong in a way that its type cannot show.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct SettingError {
    pub key: &'static str,
    pub message: String,
}
