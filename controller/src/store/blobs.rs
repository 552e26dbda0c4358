//! The content-addressed store of builds, job files, listings, logs and frozen reports.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt};
use gfxfarm_jobs::blob::{self, Digest, Hasher};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{
    ClientConfigKey, GetOptions, GetRange, GetResultPayload, ObjectStore, ObjectStoreExt,
    RetryConfig, WriteMultipart,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use tokio_util::io::ReaderStream;
use url::Url;

use crate::error::{Cause, Error, Result};
use crate::policy::model::Refused;
use crate::system::off_thread;

/// S3 takes 10,000 parts, so this allows for the largest blob.
const PART_BYTES: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 2;
const READ_BYTES: usize = 256 << 10;
/// The most that is read into memory.
const MAX_PACKED_BYTES: u64 = 256 << 20;

#[derive(Clone)]
pub struct Blobs {
    objects: Arc<dyn ObjectStore>,
    is_remote: bool,
}

impl Blobs {
    /// With no place given, they are in the state directory.
    pub fn of_farm(place: Option<&str>, state: &std::path::Path) -> Result<Blobs> {
        place.map_or_else(|| Blobs::in_directory(&state.join("blobs")), Blobs::open)
    }

    /// Takes `s3://BUCKET/PREFIX`, with the usual `AWS_*` variables, or a directory.
    pub fn open(place: &str) -> Result<Blobs> {
        let refuse =
            |why: &dyn std::fmt::Display| Cause::Setting(format!("--blobs {place}: {why}"));
        let directory = match Url::parse(place) {
            Ok(url) if url.scheme() == "s3" => {
                // Fails only if a provider is installed already.
                #[allow(deprecated, reason = "ring builds with a C compiler alone")]
                let _ = rustls::crypto::ring::default_provider().install_default();
                let bucket = s3_client().with_url(place).build().map_err(|why| refuse(&why))?;
                let prefix = Path::from_url_path(url.path()).map_err(|why| refuse(&why))?;
                return Ok(Blobs {
                    objects: Arc::new(PrefixStore::new(bucket, prefix)),
                    is_remote: true,
                });
            }
            Ok(url) if url.scheme() == "file" => {
                url.to_file_path().map_err(|()| refuse(&"not a path"))?
            }
            Ok(_) => return Err(refuse(&"give a directory or s3://BUCKET/PREFIX").into()),
            Err(_) => place.into(),
        };
        Blobs::in_directory(&directory)
    }

    pub fn in_directory(directory: &std::path::Path) -> Result<Blobs> {
        std::fs::create_dir_all(directory).map_err(Error::file(directory))?;
        let objects = Arc::new(LocalFileSystem::new_with_prefix(directory)?.with_fsync(true));
        Ok(Blobs { objects, is_remote: false })
    }

    /// Finds a wrong secret or bucket at the start, and not in the middle of the night.
    pub async fn check_access(&self) -> Result<()> {
        use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
        if !self.is_remote {
            return Ok(());
        }
        match self.objects.put(&Path::from("access-check"), "gfxfarm".into()).await {
            Err(error @ (NotFound { .. } | PermissionDenied { .. } | Unauthenticated { .. })) => {
                Err(Cause::Setting(format!(
                    "cannot write to --blobs; check the bucket and the AWS_* variables: {error}"
                ))
                .into())
            }
            written => Ok(written.map(drop)?),
        }
    }

    /// Reads all of the blob. One that is damaged counts as missing, so that it is sent again.
    pub async fn verify(&self, digest: Digest) -> Result<()> {
        let bytes = self.read(digest, 0..u64::MAX).await?.map_err(Error::damaged);
        match checked(digest, u64::MAX, bytes).try_for_each(|_| std::future::ready(Ok(()))).await {
            Err(error) if error.is_refusal() => {
                tracing::error!(blob = %digest, "a stored blob is damaged; sending it again mends it");
                Err(Refused::Unknown(format!("the blob store's {digest} is damaged")).into())
            }
            read => read,
        }
    }

    pub(super) fn objects(&self) -> &dyn ObjectStore {
        &*self.objects
    }

    pub async fn size(&self, digest: Digest) -> Result<u64> {
        Ok(self.objects.head(&path_of(digest)).await.map_err(missing(digest))?.size)
    }

    /// The range must begin within the blob, and may end beyond it.
    pub async fn read(
        &self,
        digest: Digest,
        range: Range<u64>,
    ) -> Result<BoxStream<'static, io::Result<Bytes>>> {
        let options = GetOptions {
            range: match range {
                Range { start: 0, end: u64::MAX } => None,
                _ => Some(GetRange::Bounded(range.clone())),
            },
            ..GetOptions::default()
        };
        Ok(
            match self
                .objects
                .get_opts(&path_of(digest), options)
                .await
                .map_err(missing(digest))?
                .payload
            {
                // object_store would read a file 8 KiB at a time, each on another thread.
                GetResultPayload::File(file, path) => {
                    let mut file = tokio::fs::File::from_std(file);
                    file.seek(io::SeekFrom::Start(range.start))
                        .await
                        .map_err(Error::file(&path))?;
                    ReaderStream::with_capacity(file.take(range.end - range.start), READ_BYTES)
                        .boxed()
                }
                GetResultPayload::Stream(stream) => stream.map_err(io::Error::other).boxed(),
            },
        )
    }

    /// Nothing is stored unless all of it arrives and matches the digest.
    pub async fn write(
        &self,
        digest: Digest,
        limit: u64,
        body: impl Stream<Item = Result<Bytes>>,
    ) -> Result<()> {
        let mut body = std::pin::pin!(checked(digest, limit, body));
        let (mut head, mut size) = (Vec::new(), 0);
        while size < PART_BYTES {
            let Some(piece) = body.try_next().await? else {
                return Ok(self
                    .objects
                    .put(&path_of(digest), head.into_iter().collect())
                    .await
                    .map(drop)?);
            };
            size += piece.len();
            head.push(piece);
        }
        let mut upload = WriteMultipart::new_with_chunk_size(
            self.objects.put_multipart(&path_of(digest)).await?,
            PART_BYTES,
        );
        head.iter().for_each(|piece| upload.write(piece));
        let sent = async {
            while let Some(piece) = body.try_next().await? {
                upload.wait_for_capacity(PARTS_IN_FLIGHT).await?;
                upload.write(&piece);
            }
            Ok(())
        };
        match sent.await {
            Ok(()) => Ok(upload.finish().await.map(drop)?),
            Err(error) => {
                let _ = upload.abort().await;
                Err(error)
            }
        }
    }

    /// Each blob with its size. Files that gfxfarm did not name are left out.
    pub fn list(&self) -> impl Stream<Item = Result<(Digest, u64)>> + use<> {
        self.objects.list(None).map_err(Error::from).try_filter_map(|file| {
            let digest = file.location.filename().and_then(|name| name.parse().ok());
            let digest = digest.filter(|&digest| path_of(digest) == file.location);
            std::future::ready(Ok(digest.map(|digest| (digest, file.size))))
        })
    }

    pub async fn delete(&self, digest: Digest) -> Result<()> {
        match self.objects.delete(&path_of(digest)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            deleted => Ok(deleted?),
        }
    }

    pub async fn put_packed(&self, value: impl Serialize + Send + 'static) -> Result<Digest> {
        let packed = off_thread(move || blob::pack(&value)).await?.map_err(Error::damaged)?;
        self.put(packed).await
    }

    pub async fn put(&self, bytes: Vec<u8>) -> Result<Digest> {
        let digest = Digest::of(&bytes);
        self.objects.put(&path_of(digest), bytes.into()).await?;
        Ok(digest)
    }

    /// The whole of a blob that the controller stored itself, checked against its digest.
    pub async fn get(&self, digest: Digest) -> Result<Bytes> {
        let bytes =
            self.objects.get(&path_of(digest)).await.map_err(missing(digest))?.bytes().await?;
        let check = move || (Digest::of(&bytes) == digest).then_some(bytes);
        let damaged = || Error::damaged(format!("the blob {digest} does not match its digest"));
        off_thread(check).await?.ok_or_else(damaged)
    }

    pub async fn get_packed<T: DeserializeOwned + Send + 'static>(
        &self,
        digest: Digest,
    ) -> Result<T> {
        let found = self.objects.get(&path_of(digest)).await.map_err(missing(digest))?;
        if found.meta.size > MAX_PACKED_BYTES {
            return Err(Refused::Invalid(format!(
                "{digest} is over {}",
                ByteSize(MAX_PACKED_BYTES)
            ))
            .into());
        }
        let packed = found.bytes().await?;
        let value = off_thread(move || blob::unpack(&packed)).await?;
        value.map_err(|why| {
            Refused::Invalid(format!("{digest} is not what it is said to be: {why}")).into()
        })
    }
}

/// A large blob may take hours, so only silence ends a request. The operator's own limits stand.
fn s3_client() -> AmazonS3Builder {
    let retry =
        RetryConfig { retry_timeout: Duration::from_secs(24 * 3600), ..RetryConfig::default() };
    let mut client = AmazonS3Builder::from_env().with_retry(retry);
    for (key, variable, limit) in [
        (ClientConfigKey::Timeout, "AWS_TIMEOUT", "24h"),
        (ClientConfigKey::ReadTimeout, "AWS_READ_TIMEOUT", "2m"),
    ] {
        if std::env::var_os(variable).is_none() {
            client = client.with_config(AmazonS3ConfigKey::Client(key), limit);
        }
    }
    client
}

/// The same bytes, ending in an error if they are too many or not the right ones.
fn checked(
    digest: Digest,
    limit: u64,
    body: impl Stream<Item = Result<Bytes>>,
) -> impl Stream<Item = Result<Bytes>> {
    futures_util::stream::try_unfold(
        (Box::pin(body), Hasher::default(), 0),
        move |(mut body, mut hasher, size)| async move {
            match body.try_next().await? {
                Some(piece) if size + piece.len() as u64 > limit => {
                    Err(Cause::TooBig(format!("a blob may hold at most {}", ByteSize(limit)))
                        .into())
                }
                Some(piece) => {
                    hasher.update(&piece);
                    let size = size + piece.len() as u64;
                    Ok(Some((piece, (body, hasher, size))))
                }
                None if hasher.finish() == digest => Ok(None),
                None => Err(Refused::Invalid(format!("the bytes sent are not {digest}")).into()),
            }
        },
    )
}

fn path_of(digest: Digest) -> Path {
    let hex = digest.hex();
    Path::from_iter([&hex[..2], &hex])
}

fn missing(digest: Digest) -> impl Fn(object_store::Error) -> Error {
    move |error| match error {
        object_store::Error::NotFound { .. } => {
            Refused::Unknown(format!("the blob store has no {digest}")).into()
        }
        error => error.into(),
    }
}
