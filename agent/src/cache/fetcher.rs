//! Downloads builds and job files from the controller into the cache, within the owner's limits.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use gfxfarm_jobs::blob::{Blob, Digest, Tree};
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::wire::BuildManifest;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::assembly::Assembly;
use super::chunks::Remote;
use super::error::FetchError;
use super::trees::{CachedTree, TreeCache};
use crate::activity::ActivityLog;
use crate::client::{self, Client};

const REPORT_INTERVAL: Duration = Duration::from_secs(10);

pub struct DownloadLimits {
    /// The flag that has set the cache's size.
    pub size_flag: &'static str,
    pub bytes_a_month: Option<u64>,
    /// Tests see builds through a read-only mount.
    pub tests_cannot_write: bool,
}

pub struct TreeFetcher {
    trees: TreeCache,
    client: Client,
    runtime: Handle,
    limits: DownloadLimits,
    activity: ActivityLog,
    /// Without a manifest, only a download shows this, and one is enough.
    too_large: Mutex<HashSet<Digest>>,
    /// The run for which each build was last tidied.
    tidied: Mutex<HashMap<Digest, RunId>>,
}

/// The fetching of one tree.
struct Download<'a> {
    fetcher: &'a TreeFetcher,
    stop: &'a CancellationToken,
}

impl TreeFetcher {
    pub fn new(
        trees: TreeCache,
        client: Client,
        runtime: Handle,
        limits: DownloadLimits,
        activity: ActivityLog,
    ) -> Arc<TreeFetcher> {
        Arc::new(TreeFetcher {
            trees,
            client,
            runtime,
            limits,
            activity,
            too_large: Mutex::default(),
            tidied: Mutex::default(),
        })
    }

    pub fn trees(&self) -> &TreeCache {
        &self.trees
    }

    /// Keeps one run from seeing what another left in the build.
    pub fn tidy_for(&self, run: &RunId, build: Digest) {
        let mut tidied = self.tidied.lock().unwrap_or_else(PoisonError::into_inner);
        if !self.limits.tests_cannot_write
            && tidied.get(&build) != Some(run)
            && self.trees.tidy(build)
        {
            tidied.insert(build, run.clone());
        }
    }

    /// Blocks until the tree is here.
    pub fn fetch(
        &self,
        tree: &Tree,
        manifest: Option<&BuildManifest>,
        stop: &CancellationToken,
    ) -> Result<CachedTree, FetchError> {
        let (download, digest) = (Download { fetcher: self, stop }, tree.digest());
        let too_large = || self.too_large.lock().unwrap_or_else(PoisonError::into_inner);
        let fetched = match manifest {
            Some(manifest) => Assembly { cache: &self.trees, remote: &download, stop }.get(
                digest,
                manifest,
                self.limits.tests_cannot_write,
            ),
            None if too_large().contains(&digest) => {
                Err(FetchError::TooLarge(self.trees.capacity()))
            }
            None => self.trees.get(tree, 0, stop, |directory| download.archives(tree, directory)),
        };
        fetched.map_err(|error| match error {
            FetchError::TooLarge(limit) => {
                too_large().insert(digest);
                let needed = manifest.map(|it| it.unpacked_bytes);
                FetchError::OverLimit { needed, flag: self.limits.size_flag, limit }
            }
            error => error,
        })
    }
}

impl Download<'_> {
    fn archives(&self, tree: &Tree, directory: &Path) -> Result<Vec<PathBuf>, FetchError> {
        let path_of = |blob: &Blob| directory.join(blob.digest.hex());
        let held = || {
            tree.archives
                .iter()
                .filter_map(|it| path_of(it).metadata().ok())
                .map(|it| it.len())
                .sum::<u64>()
        };
        let before = held();
        self.allow(
            tree.archives
                .iter()
                .map(|it| it.size)
                .fold(0, u64::saturating_add)
                .saturating_sub(before),
        )?;
        let fetched = tree.archives.iter().try_for_each(|blob| self.archive(blob, &path_of(blob)));
        self.count(held().saturating_sub(before));
        fetched.map(|()| tree.archives.iter().map(path_of).collect())
    }

    fn archive(&self, blob: &Blob, path: &Path) -> Result<(), FetchError> {
        let reported = Mutex::new(Instant::now());
        let download = self.fetcher.client.download(blob.digest, path, |bytes| {
            let mut reported = reported.lock().unwrap_or_else(PoisonError::into_inner);
            if reported.elapsed() > REPORT_INTERVAL {
                *reported = Instant::now();
                info!(
                    "downloading {}: {} of {}",
                    blob.digest,
                    ByteSize(bytes),
                    ByteSize(blob.size)
                );
            }
        });
        self.wait(blob.digest, download)
    }

    fn wait<T>(
        &self,
        digest: Digest,
        request: impl Future<Output = Result<T, client::Error>>,
    ) -> Result<T, FetchError> {
        let done = self.fetcher.runtime.block_on(self.stop.run_until_cancelled(request));
        done.ok_or(FetchError::Stopped)?.map_err(|error| FetchError::of_download(digest, error))
    }

    fn count(&self, bytes: u64) {
        self.fetcher.activity.change(|activity| activity.add_download(bytes));
    }
}

impl Remote for Download<'_> {
    fn allow(&self, needed: u64) -> Result<(), FetchError> {
        let TreeFetcher { limits, activity, .. } = self.fetcher;
        match limits
            .bytes_a_month
            .map(|limit| limit.saturating_sub(activity.downloaded_this_month()))
        {
            Some(left) if needed > left => Err(FetchError::OverAllowance { needed, left }),
            _ => Ok(()),
        }
    }

    fn whole(&self, blob: Blob) -> Result<Vec<u8>, FetchError> {
        let bytes = self.wait(blob.digest, self.fetcher.client.get_bytes(blob.digest));
        bytes.inspect(|bytes| self.count(bytes.len() as u64))
    }

    fn range(&self, digest: Digest, range: Range<u64>) -> Result<Vec<u8>, FetchError> {
        let bytes = self.wait(digest, self.fetcher.client.get_range(digest, range));
        bytes.inspect(|bytes| self.count(bytes.len() as u64))
    }
}
