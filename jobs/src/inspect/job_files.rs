//! Whether the programs and other files that a job names under `${build}` are there.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

use super::{Inspection, Support};
use crate::job::{BUILD_PLACEHOLDER, Job, JobError};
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
            support.job_files = files_of(job, support, dir)?.into_iter().collect();
        }
        Ok(())
    }
}

fn files_of(job: &Job, support: &Support, dir: &Path) -> Result<BTreeSet<JobFile>, JobError> {
    let (arch, compute_units, os) = (support.arch.parse().ok(), support.compute_units, support.os);
    let target = Target { arch, compute_units, os, ..Target::default() };
    let mut files = BTreeSet::new();
    for entry in job.targets.iter().filter(|entry| entry.target.overlaps(&target)) {
        let target = Target { os: os.or(entry.target.os), ..target.clone() };
        for outline in job.suites.iter().filter(|outline| outline.applies_to(&target)) {
            for variant in outline.variants() {
                let suite = job.resolve(outline, entry, variant, BUILD_PLACEHOLDER)?;
                let named = suite.parts.iter().flat_map(|part| part.kind.paths());
                files.extend(named.filter(|named| named.must_exist).filter_map(|named| {
                    let path = named.path.strip_prefix(BUILD_PLACEHOLDER).ok()?;
                    Some(JobFile {
                        path: path.display().to_string(),
                        suite: outline.name.clone(),
                        present: dir.join(path).exists(),
                    })
                }));
            }
        }
    }
    files.retain(|file| !file.path.is_empty());
    Ok(files)
}
