//! Unpacked trees on a disk, which several processes may share.
//!
//! Each tree has a directory named by its digest. It holds the archives while they arrive, then
//! `tree`, and last `size`, whose presence says that the tree is whole and whose time says when it
//! was last used. Trees that come from manifests share files, and `size` is then each one's share.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use gfxfarm_jobs::archive::{self, ArchiveError, Limits};
use gfxfarm_jobs::blob::{Digest, Tree};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::contents::Contents;
use super::error::FetchError;
use crate::platform::{self, disk};
use crate::process::TICK;

/// With this many times an archive's size free, the archive is assumed to fit without being
/// measured. TheRock's archives grow about sixfold.
const AMPLE_GROWTH: u64 = 16;
pub(super) const MANIFEST: &str = "manifest";
const CONTENTS: &str = "contents";

pub struct TreeCache {
    directory: PathBuf,
    capacity: u64,
}

/// An unpacked tree, which cannot be evicted while this value lives.
#[derive(Clone)]
pub struct CachedTree {
    pub digest: Digest,
    pub path: PathBuf,
    _in_use: Arc<Lock>,
    /// Tests may be writing in it, so it must not be tidied.
    _in_test: Option<Arc<Lock>>,
}

impl CachedTree {
    /// A hold that lasts between runs, and does not keep the tree from being tidied.
    pub(crate) fn for_probes(&self) -> CachedTree {
        CachedTree { _in_test: None, ..self.clone() }
    }

    /// Waits until no other shard is running fixtures in the tree.
    pub(crate) fn lock_for_fixtures(&self, stop: &CancellationToken) -> Result<Lock, FetchError> {
        let lock = Lock::open(&self.path.with_file_name("fixtures"))?;
        lock.await_exclusive(stop).map(|()| lock)
    }
}

impl TreeCache {
    pub fn new(directory: PathBuf, capacity: u64) -> TreeCache {
        TreeCache { directory, capacity }
    }

    /// The tree, if it is here already.
    pub fn find(&self, digest: Digest) -> Option<CachedTree> {
        let held = self.hold(digest).ok()?;
        let is_whole = self.touch(digest);
        is_whole.then_some(held)
    }

    /// Blocks until the tree is here, leaving `spare` bytes of the disk free. If it must be
    /// unpacked, `archives` gives its archives, and may keep them in the directory that it is given.
    pub fn get(
        &self,
        tree: &Tree,
        spare: u64,
        stop: &CancellationToken,
        archives: impl Fn(&Path) -> Result<Vec<PathBuf>, FetchError>,
    ) -> Result<CachedTree, FetchError> {
        let (held, _filling) = self.hold_to_fill(tree.digest(), stop)?;
        let is_whole = self.touch(held.digest);
        if is_whole {
            return Ok(held);
        }
        let mut filled = self.fill(tree, spare, stop, &archives);
        if filled.as_ref().is_err_and(FetchError::is_disk_full) {
            let has_freed = self.evict(0);
            if has_freed {
                filled = self.fill(tree, spare, stop, &archives);
            }
        }
        filled.map(|()| held)
    }

    /// Undoes what earlier tests did to the tree, since a stale output could pass for a new one.
    /// Returns false if tests are using it.
    pub fn tidy(&self, digest: Digest) -> bool {
        let (entry, tree) = (self.entry(digest), self.entry(digest).join("tree"));
        let tidy = || {
            let (in_test, in_use) = (self.lock(digest, "in-test")?, self.lock(digest, "in-use")?);
            if !in_test.try_exclusive()? {
                return Ok(false);
            }
            let Ok(contents) = Contents::read(&entry.join(CONTENTS)) else { return Ok(true) };
            if entry.join("size").exists() && !contents.remove_additions(&tree)? {
                warn!("a test has changed the files of the build {digest}");
                // A manifest mends a tree in place. Unpacking would take it from under a probe.
                if entry.join(MANIFEST).exists() || in_use.try_exclusive()? {
                    fs::remove_file(entry.join("size"))?;
                }
            }
            io::Result::Ok(true)
        };
        tidy().inspect_err(|error| warn!("cannot tidy {}: {error}", tree.display())).unwrap_or(true)
    }

    /// Waits until nobody else is making the tree.
    pub(super) fn hold_to_fill(
        &self,
        digest: Digest,
        stop: &CancellationToken,
    ) -> Result<(CachedTree, Lock), FetchError> {
        let (in_test, filling) = (self.lock(digest, "in-test")?, self.lock(digest, "filling")?);
        in_test.0.lock_shared()?;
        let held = CachedTree { _in_test: Some(Arc::new(in_test)), ..self.hold(digest)? };
        filling.await_exclusive(stop)?;
        Ok((held, filling))
    }

    pub(super) fn capacity(&self) -> u64 {
        self.capacity
    }

    /// The whole trees that have a manifest, most recently used first.
    pub(super) fn with_manifests(&self) -> Vec<Digest> {
        let found = self.digests().filter(|&it| self.entry(it).join(MANIFEST).exists());
        let mut found = Vec::from_iter(found.filter_map(|it| Some((self.measure(it).0?, it))));
        found.sort_unstable();
        found.into_iter().rev().map(|(_, digest)| digest).collect()
    }

    /// A file's size is divided among the trees that share it, so every tree's changes with the others.
    pub(super) fn recount(&self) {
        for entry in self.with_manifests().into_iter().map(|digest| self.entry(digest)) {
            let rewrite = |mut file: File| {
                let used = file.metadata()?.modified()?;
                write!(file, "{:020}", disk::size_of_tree(&entry.join("tree")))?;
                file.set_modified(used)
            };
            let _ = File::options().write(true).open(entry.join("size")).and_then(rewrite);
        }
    }

    /// Removes unused trees, least recently used first, until `limit` is kept to or none is left.
    /// Tells whether it removed any.
    pub fn evict(&self, limit: u64) -> bool {
        let mut entries: Vec<_> =
            self.digests().map(|digest| (self.measure(digest), digest)).collect();
        entries.sort_unstable();
        let mut has_removed = false;
        for (_, digest) in entries {
            if self.bytes() <= limit {
                break;
            }
            match self.remove_if_unused(digest) {
                Ok(true) => {
                    self.recount();
                    has_removed = true;
                }
                Ok(false) => {}
                Err(error) => warn!("cannot remove {}: {error}", self.entry(digest).display()),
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

    fn remove_if_unused(&self, digest: Digest) -> io::Result<bool> {
        let in_use = self.lock(digest, "in-use")?;
        if !in_use.try_exclusive()? {
            return Ok(false);
        }
        // First, so that a removal which is cut short leaves no tree that looks whole.
        let _ = fs::remove_file(self.entry(digest).join("size"));
        disk::remove_tree(&self.entry(digest)).map(|()| true)
    }

    fn fill(
        &self,
        tree: &Tree,
        spare: u64,
        stop: &CancellationToken,
        archives: impl Fn(&Path) -> Result<Vec<PathBuf>, FetchError>,
    ) -> Result<(), FetchError> {
        let packed = tree.archives.iter().map(|blob| blob.size).fold(0, u64::saturating_add);
        if packed > self.capacity {
            return Err(FetchError::TooLarge(self.capacity));
        }
        let entry = self.entry(tree.digest());
        fs::create_dir_all(&entry)?;
        disk::remove_tree(&entry.join("tree"))?;
        let _ = fs::remove_file(entry.join(MANIFEST));
        self.evict(self.capacity - packed);
        let filled = archives(&entry).and_then(|archives| {
            self.check_room(&archives, packed, spare, stop)?;
            self.unpack(&archives, &entry, stop)
        });
        match filled {
            // Keep the partial archives, so that the next try resumes them.
            Err(FetchError::Stopped) => {}
            Err(FetchError::Download(ref error)) if error.may_pass() => {}
            Err(_) => {
                let _ = disk::remove_tree(&entry);
            }
            Ok(()) => {
                for blob in &tree.archives {
                    let _ = fs::remove_file(entry.join(blob.digest.hex()));
                }
                self.evict(self.capacity);
            }
        }
        filled
    }

    fn check_room(
        &self,
        archives: &[PathBuf],
        packed: u64,
        spare: u64,
        stop: &CancellationToken,
    ) -> Result<(), FetchError> {
        let free = disk::free_bytes(&self.directory);
        if free.saturating_sub(spare) / AMPLE_GROWTH >= packed {
            return Ok(());
        }
        let mut needed = spare;
        for archive in archives {
            let size = archive::unpacked_size(Stoppable(File::open(archive)?, stop));
            if stop.is_cancelled() {
                return Err(FetchError::Stopped);
            }
            needed = needed.saturating_add(size?);
        }
        match needed <= free {
            true => Ok(()),
            false => Err(FetchError::NoRoom { path: self.directory.clone(), needed, free }),
        }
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
        record_contents(entry)?;
        // Test hosts can freeze, and a half-written library would then be blamed on the build.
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
    pub(super) fn touch(&self, digest: Digest) -> bool {
        let size = File::options().write(true).open(self.entry(digest).join("size"));
        let is_marked = size.map(|file| file.set_modified(SystemTime::now())).is_ok();
        is_marked && self.entry(digest).join("tree").is_dir()
    }

    pub(super) fn hold(&self, digest: Digest) -> io::Result<CachedTree> {
        let in_use = self.lock(digest, "in-use")?;
        in_use.0.lock_shared()?;
        Ok(CachedTree {
            digest,
            path: self.entry(digest).join("tree"),
            _in_use: Arc::new(in_use),
            _in_test: None,
        })
    }

    /// A lock file can never safely be removed, so trees share a bounded number of them.
    fn lock(&self, digest: Digest, purpose: &str) -> io::Result<Lock> {
        let directory = self.directory.with_added_extension("locks");
        fs::create_dir_all(&directory)?;
        Lock::open(&directory.join(format!("{}-{purpose}", &digest.hex()[..4])))
    }

    pub(super) fn entry(&self, digest: Digest) -> PathBuf {
        self.directory.join(digest.hex())
    }
}

pub(super) fn record_contents(entry: &Path) -> io::Result<()> {
    Contents::of(&entry.join("tree"))?.write(&entry.join(CONTENTS))
}

pub(crate) struct Lock(File);

impl Lock {
    fn open(path: &Path) -> io::Result<Lock> {
        File::options().read(true).write(true).create(true).truncate(false).open(path).map(Lock)
    }

    fn await_exclusive(&self, stop: &CancellationToken) -> Result<(), FetchError> {
        while !self.try_exclusive()? {
            if stop.is_cancelled() {
                return Err(FetchError::Stopped);
            }
            std::thread::sleep(TICK);
        }
        Ok(())
    }

    fn try_exclusive(&self) -> io::Result<bool> {
        match self.0.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

/// Unlocks explicitly: a child that is being forked may still hold a copy of the file, and closing
/// ours would then not release the lock.
impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

struct Stoppable<'a>(File, &'a CancellationToken);

impl Read for Stoppable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() { Err(io::Error::other("stopped")) } else { self.0.read(buffer) }
    }
}
