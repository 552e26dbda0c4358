//! `conv` suites: convolutions, run by the built-in kernels or by MIOpenDriver.

mod builtin;
pub(super) mod cases;
pub mod request;

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_with::{DisplayFromStr, serde_as};
use wildmatch::WildMatch;

use self::builtin::DrillRule;
use self::cases::{Sample, Selection};
use super::{
    Command, Context, Kind, Launch, Lister, Listing, NamedPath, Part, Placement, SettingError,
    SuiteError,
};
use crate::conv::{DataType, Direction};
use crate::miopen::FileError;
use crate::result::CaseIndex;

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
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum RunnerName {
    Builtin,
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
        let runner = match self.runner {
            RunnerName::Builtin => Runner::Builtin(self.drill),
        };
        let patterns = |list: Vec<String>| list.iter().map(|it| WildMatch::new(it)).collect();
        let selection = Selection {
            batch: self.batch,
            directions: self.directions,
            types: self.types,
            include: patterns(self.include),
            exclude: patterns(self.exclude),
            sample: self.sample.map(|size| Sample { size, seed: self.seed.unwrap_or(0) }),
        };
        let kind = Box::new(Conv { cases: self.cases, selection, runner });
        Ok(vec![Part { name: "", placement: Placement::EachTarget, kind }])
    }
}

struct Conv {
    cases: PathBuf,
    selection: Selection,
    runner: Runner,
}

enum Runner {
    Builtin(Vec<DrillRule>),
}

impl Conv {
    fn drills(&self) -> &[DrillRule] {
        match &self.runner {
            Runner::Builtin(drills) => drills,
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
        vec![NamedPath { key: "cases", path: self.cases.clone(), must_exist: true }]
    }

    fn check(&self, job_dir: &Path) -> Result<(), SuiteError> {
        if !self.cases.has_root() {
            self.listing(job_dir)?;
        }
        Ok(())
    }

    fn list(&self, context: &Context) -> Result<Lister, SuiteError> {
        Ok(Lister::Known(self.listing(&context.work)?))
    }

    fn launches(
        &self,
        context: &Context,
        listing: &Listing,
        cases: &[CaseIndex],
    ) -> Result<Vec<Launch>, SuiteError> {
        match &self.runner {
            Runner::Builtin(drills) => Ok(vec![builtin::launch(context, listing, cases, drills)?]),
        }
    }

    fn narrow(&self, command: Command, case: &str) -> Command {
        match self.runner {
            Runner::Builtin(_) => builtin::narrow(command, case),
        }
    }

    fn is_drill(&self) -> bool {
        !self.drills().is_empty()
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
