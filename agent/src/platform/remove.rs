//! Removes a directory tree that a test has written to.

#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, io};

/// Removes a directory if it is there, even where a test has made parts of it read-only.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let mut closed = vec![path.to_owned()];
            while let Some(directory) = closed.pop() {
                // On Windows, a read-only directory can be listed and emptied as it is.
                #[cfg(unix)]
                fs::set_permissions(&directory, fs::Permissions::from_mode(0o700))?;
                let entries = fs::read_dir(directory)?.flatten();
                let below = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
                closed.extend(below.map(|entry| entry.path()));
            }
            fs::remove_dir_all(path)
        }
        other => other,
    }
}
