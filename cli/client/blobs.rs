//! What is kept in the blob store: jobs, builds, logs and evidence.

use std::path::Path;

use gfxfarm_jobs::blob::{self, Blob, Digest};
use gfxfarm_jobs::inspect::Inventory;
use gfxfarm_jobs::job::JobSource;
use gfxfarm_jobs::suite::Listing;
use gfxfarm_jobs::wire::{Evidence, EvidenceRef, ShardLog};

use super::Client;
use crate::exit::{Failure, Result};

impl Client {
    pub async fn upload_job(&self, source: &JobSource) -> Result<Digest> {
        Ok(self.http.put_bytes(blob::pack(source)?).await?)
    }

    pub async fn upload_bytes(&self, bytes: Vec<u8>) -> Result<Blob> {
        let size = bytes.len() as u64;
        Ok(Blob { digest: self.http.put_bytes(bytes).await?, size })
    }

    pub async fn upload_inventory(&self, inventory: &Inventory) -> Result<Digest> {
        Ok(self.http.put_bytes(blob::pack(inventory)?).await?)
    }

    /// `progress` is given the bytes sent so far.
    pub async fn upload_file(
        &self,
        path: &Path,
        blob: Blob,
        progress: impl Fn(u64) + Send + Sync + 'static,
    ) -> Result<()> {
        Ok(self.http.upload(path, blob, progress).await?)
    }

    /// `progress` is given the bytes received so far.
    pub async fn download_file(
        &self,
        digest: Digest,
        path: &Path,
        progress: impl Fn(u64) + Send + Sync,
    ) -> Result<()> {
        Ok(self.http.download(digest, path, progress).await?)
    }

    pub async fn job(&self, digest: Digest) -> Result<JobSource> {
        Ok(self.http.get_packed(digest).await?)
    }

    pub async fn listing(&self, digest: Digest) -> Result<Listing> {
        Ok(self.http.get_packed(digest).await?)
    }

    pub async fn shard_log(&self, digest: Digest) -> Result<ShardLog> {
        Ok(self.http.get_packed(digest).await?)
    }

    pub async fn evidence(&self, reference: EvidenceRef) -> Result<Evidence> {
        let list: Vec<Evidence> = self.http.get_packed(reference.blob).await?;
        let evidence = list.into_iter().nth(reference.index as usize);
        evidence.ok_or_else(|| Failure::operating("an agent sent less evidence than it named"))
    }
}
