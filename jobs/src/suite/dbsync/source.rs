//! Where a suite's databases are: at its `path`, or else in the build.

use std::path::{Path, PathBuf};

use crate::miopen::db;
use crate::suite::{Context, NamedPath, SuiteError};

#[derive(Clone)]
pub(super) struct Source {
    pub path: Option<PathBuf>,
}

impl Source {
    pub(super) fn paths(&self) -> Vec<NamedPath> {
        let named =
            |path: &PathBuf| NamedPath { key: "path", path: path.clone(), must_exist: true };
        self.path.iter().map(named).collect()
    }

    pub(super) fn check(&self, job_dir: &Path) -> Result<(), SuiteError> {
        let Some(path) = self.path.as_ref().filter(|path| !path.has_root()) else { return Ok(()) };
        let path = job_dir.join(path);
        db::pairs(&path)?;
        if !path.is_dir() {
            let path = path.display();
            return Err(SuiteError(format!(
                "{path}: name its directory, so that both halves of the pair travel with the job"
            )));
        }
        Ok(())
    }

    pub(super) fn locate(&self, context: &Context) -> Result<PathBuf, SuiteError> {
        if let Some(path) = &self.path {
            return Ok(context.work.join(path));
        }
        let refuse = |cause: &str| SuiteError(format!("{cause}, and the suite has no `path`"));
        let build = context.build.as_ref().ok_or_else(|| refuse("the run has no build"))?;
        let mut directories = db::PACKAGED.iter().map(|directory| build.join(directory));
        directories
            .find(|directory| db::pairs(directory).is_ok())
            .ok_or_else(|| refuse("the build has no MIOpen database in share/miopen/db or bin"))
    }
}
