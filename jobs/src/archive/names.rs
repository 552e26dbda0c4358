//! The rules that keep names and link targets inside a tree.

use std::ffi::OsStr;
use std::iter;
use std::path::{Component, Path, PathBuf};

use super::ArchiveError;

const MAX_NAME_BYTES: usize = 1024;
const MAX_PART_BYTES: usize = 255;

/// A name made of ordinary parts only; empty for the root.
pub(super) fn plain(name: &Path) -> Result<PathBuf, ArchiveError> {
    if is_too_long(name) {
        let start: String = name.to_string_lossy().chars().take(80).collect();
        let why =
            format!("starts a name over {MAX_NAME_BYTES} bytes, or {MAX_PART_BYTES} for one part");
        return Err(ArchiveError::refused(start.as_ref(), why));
    }
    name.components()
        .filter(|part| *part != Component::CurDir)
        .map(|part| match part {
            Component::Normal(part) if is_ordinary(part) => Ok(part),
            _ => Err(ArchiveError::refused(name, "is not a relative name inside the directory")),
        })
        .collect()
}

/// Rewrites the target of the link `name`, whose parent is a real directory under `root`, so that
/// it first climbs and then only descends.
///
/// A link of that form climbs through real directories alone, and descends through directories or
/// other such links. So no chain of them leaves the tree, in whatever order they are made.
pub(super) fn link_target(root: &Path, name: &Path, target: &Path) -> Result<PathBuf, String> {
    if target.as_os_str().is_empty() || is_too_long(target) {
        return Err("is a link with an empty or overlong target".to_owned());
    }
    let outside = || format!("is a link to {target:?}, which is outside the directory");
    let mut top = name.parent().ok_or_else(outside)?;
    let mut climbs = 0;
    let mut descent = PathBuf::new();
    for part in target.components() {
        match part {
            Component::CurDir => {}
            Component::Normal(part) if is_ordinary(part) => descent.push(part),
            Component::ParentDir if descent.as_os_str().is_empty() => {
                top = top.parent().ok_or_else(outside)?;
                climbs += 1;
            }
            Component::ParentDir if root.join(top).join(&descent).is_symlink() => {
                return Err(format!("is a link to {target:?}, which climbs out of another link"));
            }
            Component::ParentDir => _ = descent.pop(),
            _ => return Err(outside()),
        }
    }
    let target: PathBuf =
        iter::repeat_n(Component::ParentDir, climbs).chain(descent.components()).collect();
    Ok(if target.as_os_str().is_empty() { PathBuf::from(".") } else { target })
}

fn is_too_long(name: &Path) -> bool {
    name.as_os_str().len() > MAX_NAME_BYTES || name.iter().any(|part| part.len() > MAX_PART_BYTES)
}

/// On Windows a colon names a drive or a hidden stream, and trailing dots and spaces are dropped.
fn is_ordinary(part: &OsStr) -> bool {
    let text = part.to_string_lossy();
    let special_on_windows = text.contains(':') || text.ends_with(['.', ' ']);
    !(text.contains('\0') || cfg!(windows) && special_on_windows)
}
