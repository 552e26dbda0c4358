//! One googletest program, and the commands that list and run its tests.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::filter::{self, Filter};
use super::plan::{Shard, Terms};
use crate::device::Os;
use crate::suite::{Command, Context, SuiteError, name};

const FILTER_FLAG: &str = "--gtest_filter=";
const FILE_FLAG: &str = "--gtest_flagfile=";
const SHARD_INDEX: &str = "GTEST_SHARD_INDEX";
const TOTAL_SHARDS: &str = "GTEST_TOTAL_SHARDS";

/// These would change which tests run, or hide the lines that say so.
const CLEARED_VARIABLES: [&str; 12] = [
    "GTEST_ALSO_RUN_DISABLED_TESTS",
    "GTEST_BRIEF",
    "GTEST_COLOR",
    "GTEST_FAIL_FAST",
    "GTEST_FILTER",
    "GTEST_FLAGFILE",
    "GTEST_PRINT_TIME",
    "GTEST_REPEAT",
    SHARD_INDEX,
    TOTAL_SHARDS,
    "TESTBRIDGE_TEST_ONLY",
    "TESTBRIDGE_TEST_RUNNER_FAIL_FAST",
];

/// Below this, a second launch saves too little to be worth parting a shard's tests.
const CHEAPEST_START_SECONDS: f64 = 1.0;
const LINUX_ARGUMENT_BYTES: usize = (128 << 10) - 1;
/// For the whole command line, less room for the directories that an agent puts before a program.
const WINDOWS_COMMAND_BYTES: usize = 32_767 - 512;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flavor {
    #[default]
    Googletest,
    Rocblas,
}

#[derive(Clone)]
pub struct Program {
    /// With no flag or variable that selects tests.
    bare: Command,
    flavor: Flavor,
    /// What the listing holds.
    pub filter: Filter,
    pub runs_disabled: bool,
}

impl Program {
    /// Takes the selection out of a command, and narrows it by the suite's own `filter`.
    pub fn new(
        mut bare: Command,
        filter: Option<&Filter>,
        flavor: Flavor,
    ) -> Result<Program, String> {
        let mut own_filter = bare.env.get("GTEST_FILTER").cloned().flatten().unwrap_or_default();
        let mut runs_disabled = false;
        for word in std::mem::take(&mut bare.args) {
            let flag = word.strip_prefix("--gtest_").unwrap_or_default();
            match flag.split_once('=').unwrap_or((flag, "")) {
                ("filter", value) => own_filter = value.into(),
                ("brief" | "color" | "fail_fast" | "print_time", _) | ("repeat", "1") => {}
                ("flagfile" | "list_tests" | "repeat" | "shard_index" | "total_shards", _) => {
                    return Err(format!("`{word}` cannot be used: gfxfarm picks the tests to run"));
                }
                ("also_run_disabled_tests", value) => {
                    runs_disabled = !value.starts_with(['0', 'f', 'F']);
                    bare.args.push(word);
                }
                _ => bare.args.push(word),
            }
        }
        let unfiltered = filter.is_none() && own_filter.is_empty();
        let mut filter = Filter::parse(&own_filter)?.and(filter.unwrap_or(&Filter::default()))?;
        bare.env.extend(CLEARED_VARIABLES.map(|name| (name.into(), None)));
        if flavor == Flavor::Rocblas {
            bare.env.insert("GTEST_LISTENER".into(), Some("PASS_LINE_IN_LOG".into()));
            // rocblas-test does this itself, but not once it is given a shard's filter.
            if (unfiltered || filter.to_string().starts_with("*-*known_bug"))
                && !bare.args.iter().any(|word| word.contains("--yaml"))
            {
                filter.negative.push("*stress*".into());
            }
        }
        Ok(Program { bare, flavor, filter, runs_disabled })
    }

    /// The one test that the filter names, if it is as plain as that.
    pub fn only_test(&self) -> Option<&str> {
        match (self.filter.positive.as_slice(), self.filter.negative.as_slice()) {
            ([name], []) if !filter::is_wildcard(name) && name.contains('.') => Some(name),
            _ => None,
        }
    }

    pub fn terms(&self, context: &Context, tests: usize) -> Terms {
        let (usual_start, filter_bytes) = match self.flavor {
            Flavor::Googletest => (1.0 + 2e-6 * tests as f64, usize::MAX),
            Flavor::Rocblas => (120.0, self.room(context.os)),
        };
        let measured = context.start_seconds.map(|it| f64::from(it).max(CHEAPEST_START_SECONDS));
        Terms { start_seconds: measured.unwrap_or(usual_start), filter_bytes }
    }

    pub fn listing_command(&self, context: &Context) -> Result<Command, SuiteError> {
        let mut command = self.command(context, &self.filter, None)?;
        command.args.push("--gtest_list_tests".into());
        Ok(command)
    }

    pub fn command(
        &self,
        context: &Context,
        filter: &Filter,
        shard: Option<Shard>,
    ) -> Result<Command, SuiteError> {
        let mut command = self.bare.clone();
        if let Some(Shard { index, total }) = shard {
            command.env.insert(SHARD_INDEX.into(), Some(index.to_string()));
            command.env.insert(TOTAL_SHARDS.into(), Some(total.to_string()));
        }
        // A program's `main` may choose a default, which an explicit `*` would override.
        if *filter == Filter::default() && self.flavor == Flavor::Googletest {
            return Ok(command);
        }
        let (filter, room) = (filter.to_string(), self.room(context.os));
        command.args.push(if filter.len() <= room {
            format!("{FILTER_FLAG}{filter}")
        } else if self.flavor == Flavor::Rocblas {
            return Err(SuiteError(format!(
                "the filter has {} bytes; rocblas-test takes it as an argument, where {room} fit",
                filter.len()
            )));
        } else {
            let file = write_flag_file(&context.scratch, &filter).map_err(|error| {
                SuiteError(format!("cannot write in {}: {error}", context.scratch.display()))
            })?;
            format!("{FILE_FLAG}{}", file.display())
        });
        Ok(command)
    }

    /// The longest filter that fits on the command line.
    fn room(&self, os: Os) -> usize {
        let room = match os {
            Os::Linux => LINUX_ARGUMENT_BYTES,
            Os::Windows => {
                // Quoting can double a word.
                let words = self.bare.args.iter().map(|word| 2 * word.len() + 3).sum::<usize>();
                WINDOWS_COMMAND_BYTES.saturating_sub(self.bare.program.as_os_str().len() + words)
            }
        };
        room.saturating_sub(FILTER_FLAG.len())
    }
}

/// Makes one of [`Program::command`]'s commands run one case, and leaves any other as it is.
pub fn narrow(mut command: Command, case: &str) -> Command {
    if command.env.get("GTEST_FLAGFILE") != Some(&None) {
        return command;
    }
    let test = name::of_test(case);
    command.args.retain(|word| !word.starts_with(FILTER_FLAG) && !word.starts_with(FILE_FLAG));
    command.args.push(format!("{FILTER_FLAG}{}", filter::spell(test.as_bytes())));
    command.env.extend([SHARD_INDEX, TOTAL_SHARDS].map(|name| (name.into(), None)));
    command
}

fn write_flag_file(dir: &Path, filter: &str) -> io::Result<PathBuf> {
    let (mut file, path) = tempfile::Builder::new().prefix("flags-").tempfile_in(dir)?.keep()?;
    writeln!(file, "{FILTER_FLAG}{filter}")?;
    std::path::absolute(path)
}
