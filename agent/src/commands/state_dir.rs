//! The state directory: its lock, its layout and the identity that it gives an agent.

use std::fs::{self, File, TryLockError};
use std::io;
use std::io::Write;
use std::path::{Path, PathBuf};

use gfxfarm_jobs::blob::Digest;

use crate::error::Error;
use crate::platform::disk;

pub struct StateDir {
    root: PathBuf,
    identity: u64,
    _lock: File,
}

impl StateDir {
    pub fn open(path: &Path) -> Result<StateDir, Error> {
        fs::create_dir_all(path).map_err(Error::file(path))?;
        let root = std::path::absolute(path).map_err(Error::file(path))?;
        let lock = File::create(root.join("lock")).map_err(Error::file(path))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Locked(path.to_owned()),
            TryLockError::Error(error) => Error::file(path)(error),
        })?;
        let file = root.join("identity");
        let identity = identity(&file).map_err(Error::file(&file))?;
        Ok(StateDir { root, identity, _lock: lock })
    }

    /// Whether an agent makes a file or directory of this name there.
    pub fn owns(name: &str) -> bool {
        const NAMES: [&str; 17] = [
            "activity.json",
            "activity.new",
            "agent.log",
            "agent.old.log",
            "cache",
            "cache.locks",
            "identity",
            "lock",
            "paused",
            "settings.yaml",
            "spool",
            "status.json",
            "status.lock",
            "status.new",
            "update-rejected",
            "update-trial",
            "work",
        ];
        NAMES.contains(&name)
            || ["known-good-", "passed-", "paused-"].iter().any(|it| name.starts_with(it))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn identity(&self) -> u64 {
        self.identity
    }

    /// The tag on this agent's processes. It includes the path, because a copy of the directory has
    /// the same identity.
    pub fn owner(&self) -> String {
        let root = self.root.canonicalize().unwrap_or_else(|_| self.root.clone());
        Digest::of(format!("{} {}", self.identity, root.display()).as_bytes()).hex()[..16].into()
    }

    pub fn cache(&self) -> PathBuf {
        self.root.join("cache")
    }

    pub fn spool(&self) -> PathBuf {
        self.root.join("spool")
    }

    pub fn work(&self, device: &str) -> PathBuf {
        self.root.join("work").join(disk::file_name(device))
    }

    /// Exists once the device has passed its probe with the host's own runtime.
    pub fn passed(&self, device: &str) -> PathBuf {
        self.root.join(format!("passed-{}", disk::file_name(device)))
    }

    /// Names the build that the device has passed its probe with.
    pub fn known_good(&self, device: &str) -> PathBuf {
        self.root.join(format!("known-good-{}", disk::file_name(device)))
    }
}

fn identity(path: &Path) -> io::Result<u64> {
    match fs::read_to_string(path) {
        Ok(text) => text.trim().parse().map_err(io::Error::other),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let identity = rand::random();
            let draft = path.with_extension("new");
            let mut file = File::create(&draft)?;
            writeln!(file, "{identity}")?;
            file.sync_all()?;
            fs::rename(draft, path).map(|()| identity)
        }
        Err(error) => Err(error),
    }
}
