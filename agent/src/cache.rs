//! Builds and job files, downloaded and unpacked once for all of a host's devices.
//!
//! Each tree has a directory named by its digest. It holds the archives while they arrive, then
//! `tree`, and last `size`, whose presence says that the tree is whole and whose time says when it
//! was last used.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use bytesize::ByteSize;
use gfxfarm_jobs::archive::{self, ArchiveError, Limits};
use gfxfarm_jobs::blob::{Digest, Tree};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::client::{self, Client};
use crate::process::TICK;
use crate::{disk, platform};

const REPORT_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("the download was stopped")]
    Stopped,
    #[error("the controller no longer has {0}")]
    Missing(Digest),
    #[error("it needs more than the agent's --cache-size of {}", ByteSize(*.0))]
    TooLarge(u64),
    #[error(transparent)]
    Download(client::Error),
    #[error(transparent)]
    Unpack(#[from] ArchiveError),
    #[error(transparent)]
    File(#[from] io::Error),
}

impl FetchError {
    pub fn of_download(digest: Digest, error: client::Error) -> FetchError {
        if error.status() == Some(404) { Self::Missing(digest) } else { Self::Download(error) }
    }

    pub fn is_disk_full(&self) -> bool {
        match self {
            Self::Download(client::Error::File { error, .. }) | Self::File(error) => {
                disk::means_full(error)
            }
            Self::Unpack(error) => error.is_disk_full(),
            _ => false,
        }
    }
}

pub struct Cache {
    directory: PathBuf,
    capacity: u64,
    client: Client,
    runtime: Handle,
    usage: Mutex<Usage>,
}

#[derive(Default)]
struct Usage {
    holders: HashMap<Digest, usize>,
    fetching: HashSet<Digest>,
}

/// An unpacked tree, which stays for as long as this does.
pub struct Held {
    cache: Arc<Cache>,
    pub digest: Digest,
    pub path: PathBuf,
}

impl Cache {
    pub fn new(directory: PathBuf, capacity: u64, client: Client, runtime: Handle) -> Arc<Cache> {
        Arc::new(Cache { directory, capacity, client, runtime, usage: Mutex::default() })
    }

    /// The tree, if it is here already.
    pub fn find(self: &Arc<Self>, digest: Digest) -> Option<Held> {
        Some(self.hold(digest)).filter(|_| self.touch(digest))
    }

    /// Blocks until the tree is here.
    pub fn fetch(
        self: &Arc<Self>,
        tree: &Tree,
        stop: &CancellationToken,
    ) -> Result<Held, FetchError> {
        let held = self.hold(tree.digest());
        while !self.usage().fetching.insert(held.digest) {
            if stop.is_cancelled() {
                return Err(FetchError::Stopped);
            }
            std::thread::sleep(TICK);
        }
        let mut fetched = Ok(());
        if !self.touch(held.digest) {
            fetched = self.fill(tree, stop);
            if fetched.as_ref().is_err_and(FetchError::is_disk_full) && self.evict(0) {
                fetched = self.fill(tree, stop);
            }
        }
        self.usage().fetching.remove(&held.digest);
        fetched.map(|()| held)
    }

    /// Removes unused trees, least recently used first, until `limit` is kept to or none is left.
    /// Tells whether it removed any.
    pub fn evict(&self, limit: u64) -> bool {
        let mut entries: Vec<_> =
            self.digests().map(|digest| (self.measure(digest), digest)).collect();
        entries.sort_unstable();
        let mut total: u64 = entries.iter().map(|((_, size), _)| size).sum();
        let mut has_removed = false;
        for ((_, size), digest) in entries {
            let is_claimed = total > limit && {
                let mut usage = self.usage();
                // Gone from this moment, though removing the files takes a while.
                !usage.holders.contains_key(&digest) && usage.fetching.insert(digest) && {
                    let _ = fs::remove_file(self.entry(digest).join("size"));
                    true
                }
            };
            if is_claimed {
                match disk::remove_tree(&self.entry(digest)) {
                    Ok(()) => (total, has_removed) = (total - size, true),
                    Err(error) => warn!("cannot remove {}: {error}", self.entry(digest).display()),
                }
                self.usage().fetching.remove(&digest);
            }
        }
        has_removed
    }

    pub fn bytes(&self) -> u64 {
        self.digests().map(|digest| self.measure(digest).1).sum()
    }

    fn digests(&self) -> impl Iterator<Item = Digest> {
        let found = fs::read_dir(&self.directory).into_iter().flatten().flatten();
        found.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
    }

    fn fill(&self, tree: &Tree, stop: &CancellationToken) -> Result<(), FetchError> {
        let packed = tree.archives.iter().map(|blob| blob.size).fold(0, u64::saturating_add);
        if packed > self.capacity {
            return Err(FetchError::TooLarge(self.capacity));
        }
        let entry = self.entry(tree.digest());
        fs::create_dir_all(&entry)?;
        disk::remove_tree(&entry.join("tree"))?;
        self.evict(self.capacity - packed);
        let archives: Vec<_> =
            tree.archives.iter().map(|blob| entry.join(blob.digest.hex())).collect();
        let filled = self
            .download(tree, &archives, stop)
            .and_then(|()| self.unpack(&archives, &entry, stop));
        match filled {
            // The next try goes on from the archives as they are.
            Err(FetchError::Stopped) => {}
            Err(FetchError::Download(ref error)) if error.is_transient() => {}
            Err(_) => drop(disk::remove_tree(&entry)),
            Ok(()) => {
                archives.iter().for_each(|archive| drop(fs::remove_file(archive)));
                self.evict(self.capacity);
            }
        }
        filled
    }

    fn download(
        &self,
        tree: &Tree,
        paths: &[PathBuf],
        stop: &CancellationToken,
    ) -> Result<(), FetchError> {
        for (blob, path) in tree.archives.iter().zip(paths) {
            let reported = Mutex::new(std::time::Instant::now());
            let download = self.client.download(blob.digest, path, |bytes| {
                let mut reported = reported.lock().unwrap_or_else(PoisonError::into_inner);
                if reported.elapsed() > REPORT_INTERVAL {
                    *reported = std::time::Instant::now();
                    info!(
                        "downloading {}: {} of {}",
                        blob.digest,
                        ByteSize(bytes),
                        ByteSize(blob.size)
                    );
                }
            });
            let done = self.runtime.block_on(stop.run_until_cancelled(download));
            done.ok_or(FetchError::Stopped)?
                .map_err(|it| FetchError::of_download(blob.digest, it))?;
        }
        Ok(())
    }

    fn unpack(
        &self,
        archives: &[PathBuf],
        entry: &Path,
        stop: &CancellationToken,
    ) -> Result<(), FetchError> {
        let tree = entry.join("tree");
        fs::create_dir(&tree)?;
        let allowed = Limits::default().bytes.min(self.capacity);
        let mut limits = Limits { bytes: allowed, ..Limits::default() };
        for archive in archives {
            match archive::unpack(Stoppable(File::open(archive)?, stop), &tree, &mut limits) {
                Err(_) if stop.is_cancelled() => return Err(FetchError::Stopped),
                Err(ArchiveError::TooLarge(_)) if allowed == self.capacity => {
                    return Err(FetchError::TooLarge(allowed));
                }
                unpacked => unpacked?,
            }
        }
        // Hosts here do freeze, and a half-written library would then be blamed on the build.
        platform::sync_tree(&tree)?;
        Ok(fs::write(entry.join("size"), (allowed - limits.bytes).to_string())?)
    }

    /// When an entry was last used, and its size. An unfinished one counts as the oldest.
    fn measure(&self, digest: Digest) -> (Option<SystemTime>, u64) {
        let entry = self.entry(digest);
        let recorded = || {
            let size = fs::read_to_string(entry.join("size")).ok()?.parse().ok()?;
            Some((fs::metadata(entry.join("size")).ok()?.modified().ok(), size))
        };
        recorded().unwrap_or_else(|| (None, disk::size_of_tree(&entry)))
    }

    /// Notes a use of the tree, and tells whether it is whole.
    fn touch(&self, digest: Digest) -> bool {
        let size = File::options().write(true).open(self.entry(digest).join("size"));
        let is_marked = size.map(|file| file.set_modified(SystemTime::now())).is_ok();
        is_marked && self.entry(digest).join("tree").is_dir()
    }

    fn hold(self: &Arc<Self>, digest: Digest) -> Held {
        *self.usage().holders.entry(digest).or_default() += 1;
        Held { cache: Arc::clone(self), digest, path: self.entry(digest).join("tree") }
    }

    fn entry(&self, digest: Digest) -> PathBuf {
        self.directory.join(digest.hex())
    }

    fn usage(&self) -> MutexGuard<'_, Usage> {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Clone for Held {
    fn clone(&self) -> Held {
        self.cache.hold(self.digest)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let mut usage = self.cache.usage();
        usage.holders.entry(self.digest).and_modify(|holders| *holders -= 1);
        usage.holders.retain(|_, holders| *holders > 0);
    }
}

struct Stoppable<'a>(File, &'a CancellationToken);

impl Read for Stoppable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() { Err(io::Error::other("stopped")) } else { self.0.read(buffer) }
    }
}
