//! Where a suite's databases are, at its `path` or else in the build, and which are a device's.

use std::path::{Path, PathBuf};

use crate::device::DeviceInfo;
use crate::miopen::program::{self, SYSTEM_DB_PATH};
use crate::miopen::{FileError, db};
use crate::suite::{Command, Context, Lister, Listing, NamedPath, Requirement, SuiteError};

pub(super) struct Source {
    pub path: Option<PathBuf>,
}

/// The whole pair that MIOpen would use on one device.
pub(super) struct Chosen {
    pub pair: db::Pair,
    pub find: PathBuf,
    pub perf: PathBuf,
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
        db::packaged(build)
            .ok_or_else(|| refuse("the build has no MIOpen database in share/miopen/db or bin"))
    }

    /// Lists a check's cases as `CHECK/DATABASE/ITEM`. A device with no database of its own, such
    /// as a cut-down card, has one skipped case that says so.
    pub(super) fn list(
        &self,
        context: &Context,
        check: &str,
        items: impl FnOnce(&Chosen) -> Result<Vec<String>, SuiteError>,
    ) -> Result<Lister, SuiteError> {
        let mut listing = Listing::default();
        if let Some(chosen) = self.find(context)? {
            let prefix = chosen.case_prefix(check);
            listing.names = items(&chosen)?.iter().map(|item| format!("{prefix}{item}")).collect();
        } else if context.require.contains(&Requirement::Database) {
            return Err(absence(context));
        } else {
            listing.skipped.push((check.to_owned(), absence(context).0));
        }
        Ok(Lister::Known(listing))
    }

    pub(super) fn choose(&self, context: &Context) -> Result<Chosen, SuiteError> {
        if !context.args.is_empty() {
            return Err(SuiteError("a dbsync suite takes no `args` from a variant".to_owned()));
        }
        self.find(context)?.ok_or_else(|| absence(context))
    }

    /// Staged copies go with their shard, so a person's command uses the originals.
    pub(super) fn unstage(&self, mut command: Command) -> Command {
        program::set(&mut command, SYSTEM_DB_PATH, self.path.as_deref());
        Command { cwd: None, ..command }
    }

    fn find(&self, context: &Context) -> Result<Option<Chosen>, SuiteError> {
        let path = self.locate(context)?;
        let DeviceInfo { arch, compute_units, .. } = &context.device;
        let is_own = |pair: &db::Pair| db::serves(&pair.name, arch, Some(*compute_units));
        // A name with a count beats a bare one, and the current form beats the older with `_`.
        let rank = |pair: &db::Pair| (pair.name == *arch, pair.name.contains('_'));
        let pair = db::pairs(&path)?.into_iter().filter(is_own).min_by_key(rank);
        let Some(pair) = pair else { return Ok(None) };
        let half = |file: &Option<PathBuf>, name: String| {
            file.clone().ok_or_else(|| FileError::new(&path, format!("has no {name}")))
        };
        let find = half(&pair.find, pair.find_file_name())?;
        let perf = half(&pair.perf, pair.perf_file_name())?;
        Ok(Some(Chosen { pair, find, perf }))
    }
}

impl Chosen {
    fn case_prefix(&self, check: &str) -> String {
        format!("{check}/{}/", self.pair.name)
    }

    /// The last part of a case's name, which another machine made.
    pub(super) fn item<'a>(&self, check: &str, case: &'a str) -> Result<&'a str, SuiteError> {
        case.strip_prefix(&self.case_prefix(check)).ok_or_else(|| self.no_such(case))
    }

    pub(super) fn no_such(&self, case: &str) -> SuiteError {
        SuiteError(format!("this device's database, {}, has no case {case}", self.pair.name))
    }
}

fn absence(context: &Context) -> SuiteError {
    let DeviceInfo { arch, compute_units, .. } = &context.device;
    SuiteError(match compute_units {
        // Only a listing made without the device lacks the count.
        0 => format!("the database depends on the CU count; give --target {arch}:CUS"),
        units => format!("there is no database for {arch} with {units} CUs"),
    })
}
