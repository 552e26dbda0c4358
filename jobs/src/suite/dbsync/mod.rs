//! `dbsync` suites: checks that MIOpen's find and perf databases are fit to ship.

mod library;
mod lookup;
mod lookup_log;
mod source;
mod stage;
mod structure;
mod sync_log;
mod verdict;

use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::Deserialize;
use serde_with::{DisplayFromStr, serde_as};

use self::library::Library;
use self::lookup::Lookup;
use self::source::Source;
use self::structure::Structure;
pub use self::structure::child_main;
use super::conv::cases::{Sample, Selection, patterns};
use super::{Kind, Part, Placement, SettingError};
use crate::boolean::Boolean;
use crate::miopen::program::Program;

const DEFAULT_SLICE_ROWS: NonZeroU32 = NonZeroU32::new(1000).unwrap();
const DEFAULT_SAMPLE: NonZeroU32 = NonZeroU32::new(20).unwrap();
const DEFAULT_THRESHOLD_PERCENT: u32 = 10;

#[serde_as]
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(default = "structure_alone")]
    checks: Vec<Check>,
    path: Option<PathBuf>,
    gtest: Option<PathBuf>,
    #[serde_as(as = "Option<DisplayFromStr>")]
    slice_rows: Option<NonZeroU32>,
    driver: Option<PathBuf>,
    #[serde_as(as = "Option<DisplayFromStr>")]
    sample: Option<NonZeroU32>,
    #[serde_as(as = "Option<DisplayFromStr>")]
    seed: Option<u64>,
    #[serde(default)]
    include: Vec<String>,
    #[serde(default)]
    exclude: Vec<String>,
    #[serde_as(as = "Option<Boolean>")]
    exhaustive: Option<bool>,
    #[serde_as(as = "Option<DisplayFromStr>")]
    threshold_percent: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Check {
    Structure,
    Library,
    Lookup,
}

impl Check {
    fn name(self) -> &'static str {
        match self {
            Check::Structure => "structure",
            Check::Library => "library",
            Check::Lookup => "lookup",
        }
    }
}

fn structure_alone() -> Vec<Check> {
    vec![Check::Structure]
}

impl Settings {
    pub fn into_parts(mut self) -> Result<Vec<Part>, SettingError> {
        self.refuse_idle_settings()?;
        self.checks.sort();
        self.checks.dedup();
        Ok(self.checks.iter().map(|&check| self.part(check)).collect())
    }

    /// A setting that does nothing means that its author expects a check that will not run.
    fn refuse_idle_settings(&self) -> Result<(), SettingError> {
        let refuse = |key, message| Err(SettingError { key, message });
        if self.checks.is_empty() {
            return refuse("checks", "name at least one check".to_owned());
        }
        for (key, is_set, check) in [
            ("gtest", self.gtest.is_some(), Check::Library),
            ("slice_rows", self.slice_rows.is_some(), Check::Library),
            ("driver", self.driver.is_some(), Check::Lookup),
            ("sample", self.sample.is_some(), Check::Lookup),
            ("seed", self.seed.is_some(), Check::Lookup),
            ("include", !self.include.is_empty(), Check::Lookup),
            ("exclude", !self.exclude.is_empty(), Check::Lookup),
            ("exhaustive", self.exhaustive.is_some(), Check::Lookup),
        ] {
            if is_set && !self.checks.contains(&check) {
                return refuse(
                    key,
                    format!("it does nothing without the check `{}`", check.name()),
                );
            }
        }
        if self.threshold_percent.is_some() && self.exhaustive.is_none() {
            return refuse("threshold_percent", "it does nothing without `exhaustive`".to_owned());
        }
        Ok(())
    }

    fn part(&self, check: Check) -> Part {
        let source = Source { path: self.path.clone() };
        let (placement, kind): (_, Box<dyn Kind>) = match check {
            Check::Structure => (Placement::Once, Box::new(Structure { source })),
            Check::Library => {
                let gtest = Program::gtest(self.gtest.clone());
                let slice_rows = self.slice_rows.unwrap_or(DEFAULT_SLICE_ROWS);
                (Placement::EachPool, Box::new(Library { source, gtest, slice_rows }))
            }
            Check::Lookup => (Placement::EachPool, Box::new(self.lookup(source))),
        };
        Part { name: check.name(), placement, kind }
    }

    fn lookup(&self, source: Source) -> Lookup {
        let size = self.sample.unwrap_or(DEFAULT_SAMPLE);
        let threshold = self.threshold_percent.unwrap_or(DEFAULT_THRESHOLD_PERCENT);
        Lookup {
            source,
            driver: Program::driver(self.driver.clone()),
            selection: Selection {
                include: patterns(&self.include),
                exclude: patterns(&self.exclude),
                sample: Some(Sample { size, seed: self.seed.unwrap_or(0) }),
                ..Selection::default()
            },
            threshold_percent: (self.exhaustive == Some(true)).then_some(threshold),
        }
    }
}
