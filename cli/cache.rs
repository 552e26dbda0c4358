//! The user's cache directory, which holds unpacked builds and large temporary files. The system's
//! temporary directory will not do: it is often memory, and a build can take 13 GB.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

use bytesize::ByteSize;
use gfxfarm_agent::{FetchError, Options, Trees};
use tempfile::TempDir;

use crate::exit::{Failure, Result};

const DIRECTORY_VARIABLE: &str = "GFXFARM_CACHE";
const SIZE_VARIABLE: &str = "GFXFARM_CACHE_SIZE";
/// A temporary directory that is younger than this may not have been locked yet.
const TIME_TO_LOCK: Duration = Duration::from_secs(60);

pub struct Cache {
    root: PathBuf,
    pub size: ByteSize,
}

/// Removed when it is dropped, or by a later command if this one is killed.
pub struct Temporary {
    directory: TempDir,
    _lock: File,
}

impl Cache {
    pub fn open() -> Result<Cache> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let size = match variable(SIZE_VARIABLE) {
            Some(size) => size.to_string_lossy().parse().map_err(Failure::input),
            None => Ok(Options::default().cache_size),
        };
        let size = size.map_err(|failure| failure.about(SIZE_VARIABLE))?;
        if let Some(named) = variable(DIRECTORY_VARIABLE).map(PathBuf::from) {
            return Ok(Cache { root: make(&named).map_err(Failure::writing(&named))?, size });
        }
        let usual = variable("XDG_CACHE_HOME").map(PathBuf::from);
        let usual = usual.or_else(|| Some(env::home_dir()?.join(".cache")));
        // Containers and service accounts often have no home that they can write.
        let root = match usual.and_then(|usual| make(&usual.join("gfxfarm")).ok()) {
            Some(root) => root,
            None => homeless_root().map_err(|error| {
                Failure::operating(format_args!(
                    "no cache directory: {error}; set {DIRECTORY_VARIABLE}"
                ))
            })?,
        };
        Ok(Cache { root, size })
    }

    pub fn builds(&self) -> PathBuf {
        self.root.join("builds")
    }

    pub fn trees(&self) -> Trees {
        Trees::new(self.builds(), self.size.0)
    }

    pub fn temporary(&self) -> Result<Temporary> {
        let parent = self.root.join("tmp");
        for entry in fs::read_dir(&parent)?.flatten() {
            let _ = remove_if_abandoned(&entry.path());
        }
        let directory = TempDir::new_in(&parent).map_err(Failure::writing(&parent))?;
        let lock = File::open(directory.path())?;
        lock.lock_shared()?;
        Ok(Temporary { directory, _lock: lock })
    }
}

impl Temporary {
    pub fn path(&self) -> &Path {
        self.directory.path()
    }
}

impl From<FetchError> for Failure {
    fn from(error: FetchError) -> Failure {
        match error {
            FetchError::Unpack(error) => error.into(),
            FetchError::TooLarge(size) => Failure::operating(format_args!(
                "it needs more than the cache's {}; raise {SIZE_VARIABLE}",
                ByteSize(size)
            )),
            error if error.is_disk_full() => Failure::operating(format_args!(
                "{error}; make room, or name a directory on another disk with {DIRECTORY_VARIABLE}"
            )),
            error => Failure::operating(error),
        }
    }
}

/// Gives the whole path, once it has been seen to take a file.
fn make(root: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(root.join("tmp"))?;
    tempfile::tempfile_in(root.join("tmp"))?;
    root.canonicalize()
}

/// Programs are run from the cache, so in a shared directory it must be this user's alone.
fn homeless_root() -> io::Result<PathBuf> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};
    let user = tempfile::tempfile()?.metadata()?.uid();
    let root = env::temp_dir().join(format!("gfxfarm-cache-{user}"));
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&root)?;
    match root.symlink_metadata()? {
        found if found.is_dir() && found.uid() == user && found.mode() & 0o077 == 0 => make(&root),
        _ => Err(io::Error::other(format!("{} is not this user's alone", root.display()))),
    }
}

fn remove_if_abandoned(path: &Path) -> io::Result<()> {
    let directory = File::open(path)?;
    let age = directory.metadata()?.modified()?.elapsed().unwrap_or_default();
    if age > TIME_TO_LOCK && directory.try_lock().is_ok() {
        fs::remove_dir_all(path)?;
    }
    Ok(())
}
