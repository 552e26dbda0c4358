//! Whether the programs and other files that a job names under `${build}` are there.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

use super::{Inspection, Inventory, Support};
use crate::job::{BUILD_PLACEHOLDER, Job, JobError, Suite};
use crate::target::Target;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct JobFile {
    /// Relative to the build.
    pub path: String,
    pub suite: String,
    pub present: bool,
}

impl Inspection {
    /// Looks in `dir`, the build that was scanned, for what `job` would use on each target.
    pub fn check_job(&mut self, job: &Job, dir: &Path) -> Result<(), JobError> {
        for support in &mut self.targets {
            support.job_files = files_of(&suites_for(job, support)?, dir);
        }
        Ok(())
    }
}

impl Inventory {
    /// Like [`Inventory::inspect`] and then [`Inspection::check_job`], but also judges the job's
    /// own programs and the libraries that they load.
    pub fn inspect_for(
        &self,
        job: &Job,
        dir: &Path,
        targets: &[Target],
    ) -> Result<Inspection, JobError> {
        let mut inspection = self.inspect(targets);
        for support in &mut inspection.targets {
            let suites = suites_for(job, support)?;
            let kinds = Vec::from_iter(suites.iter().flat_map(|(_, suite)| suite.kinds()));
            *support = self.support_for(&kinds, &support.arch, support.compute_units, support.os);
            support.job_files = files_of(&suites, dir);
        }
        Ok(inspection)
    }
}

/// Each with its name.
fn suites_for<'a>(job: &'a Job, support: &Support) -> Result<Vec<(&'a str, Suite)>, JobError> {
    let (arch, compute_units, os) = (support.arch.parse().ok(), support.compute_units, support.os);
    let target = Target { arch, compute_units, os, ..Target::default() };
    let mut suites = Vec::new();
    for entry in job.targets.iter().filter(|entry| entry.target.overlaps(&target)) {
        let target = Target { os: os.or(entry.target.os), ..target.clone() };
        for outline in job.suites.iter().filter(|outline| outline.applies_to(&target)) {
            for variant in outline.variants() {
                suites.push((
                    &*outline.name,
                    job.resolve(outline, entry, variant, BUILD_PLACEHOLDER)?,
                ));
            }
        }
    }
    Ok(suites)
}

fn files_of(suites: &[(&str, Suite)], dir: &Path) -> Vec<JobFile> {
    let mut files = BTreeSet::new();
    for (name, suite) in suites {
        let named = suite.kinds().flat_map(|kind| kind.paths());
        files.extend(named.filter(|named| named.must_exist).filter_map(|named| {
            let path = named.path.strip_prefix(BUILD_PLACEHOLDER).ok()?;
            Some(JobFile {
                path: path.display().to_string(),
                suite: (*name).to_owned(),
                present: dir.join(path).exists(),
            })
        }));
    }
    files.into_iter().filter(|file| !file.path.is_empty()).collect()
}
