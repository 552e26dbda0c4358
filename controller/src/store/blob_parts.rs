//! Blobs that arrive in small parts, for a proxy that refuses large requests. The parts are kept
//! beside the blobs, since each may come to another controller.

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use gfxfarm_jobs::blob::Digest;
use object_store::ObjectStoreExt;
use object_store::path::Path;

use super::blobs::Blobs;
use crate::error::{Error, Result};
use crate::policy::model::{Refused, Time};

const FOLDER: &str = "parts";
const READ_AT_ONCE: usize = 8;

/// Each token has its own, so that nobody can spoil another's.
pub struct Upload<'a> {
    pub token: &'a str,
    pub digest: Digest,
}

impl Upload<'_> {
    fn folder(&self) -> Path {
        Path::from_iter([FOLDER, self.token, &self.digest.hex()])
    }

    fn part(&self, number: u32) -> Path {
        self.folder().join(number.to_string())
    }
}

impl Blobs {
    pub async fn put_part(&self, upload: &Upload<'_>, number: u32, bytes: Bytes) -> Result<()> {
        Ok(self.objects().put(&upload.part(number), bytes.into()).await.map(drop)?)
    }

    /// Joining twice is no error, since the first answer may have been lost.
    pub async fn join_parts(&self, upload: &Upload<'_>, count: u32, limit: u64) -> Result<()> {
        let read = |number| async move {
            match self.objects().get(&upload.part(number)).await {
                Err(object_store::Error::NotFound { .. }) => Err(Error::from(Refused::Invalid(
                    format!("part {number} of {} has not been sent", upload.digest),
                ))),
                found => Ok(found?.bytes().await?),
            }
        };
        let joined = self
            .write(upload.digest, limit, stream::iter(0..count).map(read).buffered(READ_AT_ONCE))
            .await;
        if joined.is_err() && self.verify(upload.digest).await.is_err() {
            return joined;
        }
        self.delete_in(&upload.folder(), Time(u64::MAX)).await
    }

    /// For uploads that were never finished.
    pub async fn delete_parts_before(&self, cutoff: Time) -> Result<()> {
        self.delete_in(&Path::from(FOLDER), cutoff).await
    }

    async fn delete_in(&self, folder: &Path, cutoff: Time) -> Result<()> {
        let mut parts: Vec<_> = self.objects().list(Some(folder)).try_collect().await?;
        parts.retain(|part| (part.last_modified.timestamp_millis() as u64) < cutoff.0);
        let paths = stream::iter(parts).map(|part| Ok(part.location)).boxed();
        Ok(self.objects().delete_stream(paths).try_for_each(|_| std::future::ready(Ok(()))).await?)
    }
}
