//! `dbsync` suites: checks that MIOpen's find and perf databases are fit to ship.

mod source;
mod structure;
mod verdict;

use std::path::PathBuf;

use serde::Deserialize;

use self::source::Source;
use self::structure::Structure;
pub use self::structure::child_main;
use super::{Part, Placement, SettingError};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(default = "structure_alone")]
    checks: Vec<Check>,
    path: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Check {
    Structure,
}

fn structure_alone() -> Vec<Check> {
    vec![Check::Structure]
}

impl Settings {
    pub fn into_parts(mut self) -> Result<Vec<Part>, SettingError> {
        if self.checks.is_empty() {
            return Err(SettingError { key: "checks", message: "name at least one check".into() });
        }
        self.checks.sort();
        self.checks.dedup();
        let source = Source { path: self.path };
        let part = |check| match check {
            Check::Structure => Part {
                name: "structure",
                placement: Placement::Once,
                kind: Box::new(Structure { source: source.clone() }),
            },
        };
        Ok(self.checks.into_iter().map(part).collect())
    }
}
