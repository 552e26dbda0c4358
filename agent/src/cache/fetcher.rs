//! Downloads builds and job files from the controller into the cache.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use gfxfarm_jobs::blob::{Blob, Tree};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::error::FetchError;
use super::trees::{CachedTree, TreeCache};
use crate::client::Client;

const REPORT_INTERVAL: Duration = Duration::from_secs(10);

pub struct TreeFetcher {
    trees: TreeCache,
    client: Client,
    runtime: Handle,
}

impl TreeFetcher {
    pub fn new(trees: TreeCache, client: Client, runtime: Handle) -> Arc<TreeFetcher> {
        Arc::new(TreeFetcher { trees, client, runtime })
    }

    pub fn trees(&self) -> &TreeCache {
        &self.trees
    }

    /// Blocks until the tree is here.
    pub fn fetch(&self, tree: &Tree, stop: &CancellationToken) -> Result<CachedTree, FetchError> {
        self.trees.get(tree, 0, stop, |directory| {
            tree.archives.iter().map(|blob| self.download(blob, directory, stop)).collect()
        })
    }

    fn download(
        &self,
        blob: &Blob,
        directory: &Path,
        stop: &CancellationToken,
    ) -> Result<PathBuf, FetchError> {
        let (path, reported) = (directory.join(blob.digest.hex()), Mutex::new(Instant::now()));
        let download = self.client.download(blob.digest, &path, |bytes| {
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
        let done = self.runtime.block_on(stop.run_until_cancelled(download));
        done.ok_or(FetchError::Stopped)?.map_err(|it| FetchError::of_download(blob.digest, it))?;
        Ok(path)
    }
}
