//! The files that travel with a job.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use super::yaml::Place;
use super::{Job, JobError};
use crate::suite::NamedPath;

/// Each level above the job's directory gets this name, so that no name leaves the submitter.
const ANCESTOR: &str = "_";

/// What to pack so that relative paths mean on an agent what they meant beside the job file.
#[derive(Debug, Default)]
pub struct Files {
    /// Each source with its name in the archive.
    pub entries: Vec<(PathBuf, PathBuf)>,
    /// How many levels below the archive's root the job's directory lies.
    pub depth: u8,
}

pub(super) fn job_dir_at(depth: u8) -> PathBuf {
    std::iter::repeat_n(ANCESTOR, depth.into()).collect()
}

impl Job {
    /// Finds the job's files from its directory and has each suite check its own.
    pub fn files(&self, job_dir: &Path) -> Result<Files, JobError> {
        let listed =
            self.extra_files.iter().enumerate().map(|(index, path)| {
                (Place::default().join("files").join(index), path.clone(), true)
            });
        let mut named: Vec<_> = listed.collect();
        let mut kinds = Vec::new();
        for (outline, suite) in self.every_suite() {
            for part in suite?.parts {
                for NamedPath { key, path, must_exist } in part.kind.paths() {
                    named.push((outline.place.join(key), path, must_exist));
                }
                kinds.push((outline, part.kind));
            }
        }

        let mut paths = BTreeSet::new();
        for (place, path, must_exist) in named.into_iter().filter(|(_, path, _)| !is_agents(path)) {
            let source = job_dir.join(&path);
            match source.metadata() {
                // A stray word such as `.` or `target` must not send a whole directory.
                Ok(metadata) if must_exist || metadata.is_file() => {
                    paths.insert(split_ascent(&path))
                }
                Err(error) if must_exist => {
                    return Err(self
                        .document
                        .error(&place, format!("{}: {error}", source.display())));
                }
                _ => continue,
            };
        }
        let mut checked = BTreeSet::new();
        for (outline, kind) in kinds {
            let paths: Vec<_> = kind.paths().into_iter().map(|named| named.path).collect();
            if checked.insert((&outline.name, paths)) {
                kind.check(job_dir).map_err(|error| self.document.error(&outline.place, error))?;
            }
        }

        let depth = paths.iter().map(|(ascent, _)| *ascent).max().unwrap_or(0);
        let mut entries: Vec<(PathBuf, PathBuf)> = Vec::new();
        for (ascent, path) in paths {
            let name = job_dir_at(depth - ascent).join(&path);
            if !entries.iter().any(|(_, directory)| name.starts_with(directory)) {
                let up: PathBuf = std::iter::repeat_n("..", ascent.into()).collect();
                entries.push((job_dir.join(up).join(path), name));
            }
        }
        Ok(Files { entries, depth })
    }
}

/// Absolute on either operating system, since the agent's may not be the submitter's.
fn is_agents(path: &Path) -> bool {
    let text = path.to_string_lossy();
    text.starts_with(['/', '\\']) || matches!(text.get(1..3), Some(":\\" | ":/"))
}

/// Turns `../../a/./b` into two levels up and `a/b`.
fn split_ascent(path: &Path) -> (u8, PathBuf) {
    let (mut ascent, mut rest) = (0u8, PathBuf::new());
    for component in path.components() {
        match component {
            Component::Normal(name) => rest.push(name),
            Component::ParentDir if !rest.pop() => ascent = ascent.saturating_add(1),
            _ => {}
        }
    }
    (ascent, rest)
}
