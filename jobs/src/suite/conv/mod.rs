//! `conv` suites: convolutions, run by the built-in kernels or by MIOpenDriver.

mod builtin;
pub(super) mod cases;
mod miopen;
mod origin;
pub mod request;
mod tuning;

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_with::{DisplayFromStr, serde_as};

use self::builtin::DrillRule;
use self::cases::{Sample, Selection, patterns};
use self::miopen::Miopen;
use super::{
    Command, Context, Kind, Launch, Lister, Listing, NamedPath, Part, Placement, SettingError,
    SuiteError,
};
use crate::ability::Ability;
use crate::boolean::Boolean;
use crate::conv::{DataType, Direction};
use crate::miopen::FileError;
use crate::miopen::program::Program;
use crate::result::CaseIndex;

const MIOPEN_ONLY: &str = "it belongs to the runner `miopen`";

#[serde_as]
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    cases: PathBuf,
    runner: RunnerName,
    #[serde_as(as = "Option<DisplayFromStr>")]
    batch: Option<NonZeroU32>,
    #[serde(default)]
    directions: Vec<Direction>,
    #[serde(default)]
    types: Vec<DataType>,
    #[serde(default)]
    include: Vec<String>,
    #[serde(default)]
    exclude: Vec<String>,
    #[serde_as(as = "Option<DisplayFromStr>")]
    sample: Option<NonZeroU32>,
    #[serde_as(as = "Option<DisplayFromStr>")]
    seed: Option<u64>,
    #[serde(default)]
    drill: Vec<DrillRule>,
    driver: Option<PathBuf>,
    #[serde_as(as = "Option<Boolean>")]
    warm: Option<bool>,
    #[serde_as(as = "Option<Boolean>")]
    tune: Option<bool>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum RunnerName {
    Builtin,
    Miopen,
}

impl Settings {
    pub fn into_parts(self) -> Result<Vec<Part>, SettingError> {
        let refuse = |key, message: &str| Err(SettingError { key, message: message.to_owned() });
        if self.seed.is_some() && self.sample.is_none() {
            return refuse("seed", "`seed` does nothing without `sample`");
        }
        if self.drill.iter().any(|rule| rule.attempts.is_empty() || rule.attempts.contains(&0)) {
            return refuse("drill", "a drill needs at least one attempt, and they count from 1");
        }
        let tune = self.tune.unwrap_or(false);
        let runner = match self.runner {
            RunnerName::Builtin if self.driver.is_some() => return refuse("driver", MIOPEN_ONLY),
            RunnerName::Builtin if self.warm.is_some() => return refuse("warm", MIOPEN_ONLY),
            RunnerName::Builtin if self.tune.is_some() => return refuse("tune", MIOPEN_ONLY),
            RunnerName::Miopen if tune && self.warm == Some(true) => {
                return refuse("warm", "a case that tunes would only tune again");
            }
            RunnerName::Builtin => Runner::Builtin(self.drill),
            RunnerName::Miopen if !self.drill.is_empty() => {
                return refuse("drill", "only the runner `builtin` can cause faults");
            }
            RunnerName::Miopen => Runner::Miopen(Miopen {
                driver: Program::driver(self.driver),
                warm: self.warm.unwrap_or(false),
                tune,
            }),
        };
        let selection = Selection {
            is_for_driver: matches!(runner, Runner::Miopen(_)),
            batch: self.batch,
            directions: self.directions,
            types: self.types,
            include: patterns(&self.include),
            exclude: patterns(&self.exclude),
            sample: self.sample.map(|size| Sample { size, seed: self.seed.unwrap_or(0) }),
        };
        let kind = Box::new(Conv { cases: self.cases, selection, runner });
        let placement = if tune { Placement::EachPool } else { Placement::EachTarget };
        Ok(vec![Part { name: "", placement, kind }])
    }
}

struct Conv {
    cases: PathBuf,
    selection: Selection,
    runner: Runner,
}

enum Runner {
    Builtin(Vec<DrillRule>),
    Miopen(Miopen),
}

impl Conv {
    fn drills(&self) -> &[DrillRule] {
        match &self.runner {
            Runner::Builtin(drills) => drills,
            Runner::Miopen(_) => &[],
        }
    }

    fn listing(&self, job_dir: &Path) -> Result<Listing, FileError> {
        let path = job_dir.join(&self.cases);
        let listing = self.selection.list(&path)?;
        let is_idle = |rule: &&DrillRule| !listing.names.iter().any(|name| rule.matches(name));
        match self.drills().iter().find(is_idle) {
            None => Ok(listing),
            Some(DrillRule { case, .. }) => {
                let first = &listing.names[0];
                let cause =
                    format!("no case matches the drill for `{case}`; the first is `{first}`");
                Err(FileError::new(&path, cause))
            }
        }
    }
}

impl Kind for Conv {
    fn paths(&self) -> Vec<NamedPath> {
        let mut paths =
            vec![NamedPath { key: "cases", path: self.cases.clone(), must_exist: true }];
        if let Runner::Miopen(runner) = &self.runner {
            paths.extend(runner.driver.named_path());
        }
        paths
    }

    fn programs(&self) -> Vec<PathBuf> {
        match &self.runner {
            Runner::Builtin(_) => Vec::new(),
            Runner::Miopen(runner) => vec![runner.driver.name()],
        }
    }

    fn ability(&self) -> Option<Ability> {
        matches!(self.runner, Runner::Miopen(_)).then_some(Ability::HostCheck)
    }

    fn check(&self, job_dir: &Path) -> Result<(), SuiteError> {
        if !self.cases.has_root() {
            self.listing(job_dir)?;
        }
        Ok(())
    }

    fn list(&self, context: &Context) -> Result<Lister, SuiteError> {
        if let Runner::Miopen(runner) = &self.runner {
            runner.driver.locate(context)?;
        }
        Ok(Lister::Known(self.listing(&context.work)?))
    }

    fn launches(
        &self,
        context: &Context,
        listing: &Listing,
        cases: &[CaseIndex],
    ) -> Result<Vec<Launch>, SuiteError> {
        let launches = match &self.runner {
            Runner::Builtin(drills) => vec![builtin::launch(context, listing, cases, drills)?],
            Runner::Miopen(runner) => {
                let launch = |&case| runner.launch(context, case, &listing.names[case as usize]);
                cases.iter().map(launch).collect::<Result<_, _>>()?
            }
        };
        Ok(launches.into_iter().map(|launch| origin::mark(launch, &self.cases)).collect())
    }

    fn narrow(&self, command: Command, case: &str) -> Command {
        match self.runner {
            Runner::Builtin(_) => builtin::narrow(command, case),
            Runner::Miopen(_) => command,
        }
    }

    fn is_drill(&self) -> bool {
        !self.drills().is_empty()
    }

    fn is_tuning(&self) -> bool {
        matches!(self.runner, Runner::Miopen(Miopen { tune: true, .. }))
    }

    fn shares_process(&self) -> bool {
        self.is_builtin()
    }

    fn is_builtin(&self) -> bool {
        matches!(self.runner, Runner::Builtin(_))
    }
}

impl From<FileError> for SuiteError {
    fn from(error: FileError) -> Self {
        SuiteError(error.to_string())
    }
}

impl From<request::NameError> for SuiteError {
    fn from(error: request::NameError) -> Self {
        SuiteError(error.to_string())
    }
}
