//! A record of what a tree held when it was made, by which whatever tests have done to it is found.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::Path;

use gfxfarm_jobs::blob::Digest;
use walkdir::{DirEntry, WalkDir};

use crate::platform::disk;

/// For each path, a digest of all that a test could change. Paths are digests too, since they need
/// not be text.
pub struct Contents(HashMap<Digest, Digest>);

impl Contents {
    pub fn of(tree: &Path) -> io::Result<Contents> {
        let entries = walk(tree).filter_entry(is_recorded).map(|entry| describe(tree, &entry?));
        entries.collect::<io::Result<_>>().map(Contents)
    }

    pub fn read(file: &Path) -> io::Result<Contents> {
        Ok(Contents(serde_json::from_slice(&fs::read(file)?)?))
    }

    pub fn write(&self, file: &Path) -> io::Result<()> {
        fs::write(file, serde_json::to_vec(&self.0)?)
    }

    /// Removes what has been added, and tells whether the rest is as it was.
    pub fn remove_additions(&self, tree: &Path) -> io::Result<bool> {
        let (mut entries, mut unchanged) = (walk(tree).filter_entry(is_recorded), 0);
        while let Some(entry) = entries.next().transpose()? {
            let (path, state) = describe(tree, &entry)?;
            match self.0.get(&path) {
                Some(recorded) if *recorded == state => unchanged += 1,
                // Most of its chunks may still be good.
                Some(_) if entry.file_type().is_file() => {}
                _ if entry.file_type().is_dir() => {
                    entries.skip_current_dir();
                    disk::remove_tree(entry.path())?;
                }
                _ => fs::remove_file(entry.path())?,
            }
        }
        Ok(unchanged == self.0.len())
    }
}

fn walk(tree: &Path) -> walkdir::IntoIter {
    WalkDir::new(tree).min_depth(1).into_iter()
}

/// Python rewrites its caches as it likes, and checks them itself.
fn is_recorded(entry: &DirEntry) -> bool {
    entry.file_name() != "__pycache__"
}

fn describe(tree: &Path, entry: &DirEntry) -> io::Result<(Digest, Digest)> {
    let (found, path) = (entry.metadata()?, entry.path());
    let state = if found.is_dir() {
        Vec::new()
    } else if found.is_symlink() {
        fs::read_link(path)?.into_os_string().into_encoded_bytes()
    } else {
        let date = found.modified()?.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
        format!("{} {} {}", found.len(), date.as_nanos(), disk::mode_of(&found)).into_bytes()
    };
    let name = path.strip_prefix(tree).unwrap_or(path).as_os_str();
    Ok((Digest::of(name.as_encoded_bytes()), Digest::of(&state)))
}
