//! Sends and fetches blobs, as streams, so that memory does not grow with their size.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{TryFutureExt, TryStreamExt};
use gfxfarm_jobs::blob::{self, Blob, Digest};
use gfxfarm_jobs::wire::AgentRelease;
use reqwest::header::{CONTENT_LENGTH, RANGE};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use tokio::fs::File;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::watch;
use tokio_util::io::ReaderStream;

use super::api::{ANSWER_TIME, Client};
use super::error::Error;
use super::partial::{PIECE_BYTES, PartialDownload};
use super::stall::stall;

/// The most that is fetched into memory.
const MAX_SMALL_BYTES: usize = 256 << 20;
/// Under the 1 MB that nginx allows unless it is told otherwise.
const PART_BYTES: u64 = 960_000;
/// How many times in a row a download may be cut off without gaining a byte.
const MAX_TRIES_WITHOUT_PROGRESS: u32 = 4;

impl Client {
    pub async fn has_blob(&self, digest: Digest) -> Result<bool, Error> {
        match self.open(self.blob(Method::HEAD, digest)).await {
            Ok(_) => Ok(true),
            Err(error) if error.status() == Some(404) => Ok(false),
            Err(error) => Err(error),
        }
    }

    pub async fn put_bytes(&self, bytes: Vec<u8>) -> Result<Digest, Error> {
        let digest = Digest::of(&bytes);
        self.rate_limit.wait_for(bytes.len()).await;
        let bytes = bytes::Bytes::from(bytes);
        match self.open(self.blob(Method::PUT, digest).body(bytes.clone())).await {
            Err(error) if may_be_too_large(&error, bytes.len() as u64) => self
                .put_parts(digest, &bytes[..], |_| {})
                .await
                .map_err(|it| most_telling(error, it))?,
            sent => drop(sent?),
        }
        Ok(digest)
    }

    pub async fn get_bytes(&self, digest: Digest) -> Result<Vec<u8>, Error> {
        let bytes = self.open(self.blob(Method::GET, digest)).await?.up_to(MAX_SMALL_BYTES).await?;
        self.rate_limit.wait_for(bytes.len()).await;
        if Digest::of(&bytes) == digest { Ok(bytes) } else { Err(Error::Corrupt(digest)) }
    }

    /// Fetches what [`blob::pack`] made.
    pub async fn get_packed<T: DeserializeOwned>(&self, digest: Digest) -> Result<T, Error> {
        blob::unpack(&self.get_bytes(digest).await?).map_err(|cause| self.garbled(cause))
    }

    /// Sends a file, unless it is large and the store has it. `progress` hears how many bytes have
    /// gone so far.
    pub async fn upload(
        &self,
        path: &Path,
        blob: Blob,
        progress: impl Fn(u64) + Send + Sync + 'static,
    ) -> Result<(), Error> {
        // An answer to HEAD has no body, so a refusal is ignored here and PUT gets its message.
        let is_worth_asking = blob.size > PIECE_BYTES as u64;
        if is_worth_asking && matches!(self.has_blob(blob.digest).await, Ok(true)) {
            progress(blob.size);
            return Ok(());
        }
        let (open, progress) = (|| File::open(path).map_err(Error::file(path)), Arc::new(progress));
        match self.put_whole(open().await?, blob, Arc::clone(&progress)).await {
            Err(error) if may_be_too_large(&error, blob.size) => {
                let sent = self.put_parts(blob.digest, open().await?, &*progress).await;
                sent.map_err(|it| most_telling(error, it))
            }
            sent => sent,
        }
    }

    /// Sends a blob in requests that are small enough for any usual proxy.
    async fn put_parts(
        &self,
        digest: Digest,
        mut source: impl AsyncRead + Unpin,
        progress: impl Fn(u64),
    ) -> Result<(), Error> {
        let (parts, mut count) = (format!("/v1/blobs/{digest}/parts"), 0);
        loop {
            let mut part = Vec::new();
            let read = (&mut source).take(PART_BYTES).read_to_end(&mut part).await;
            if read.map_err(Error::file("the upload".as_ref()))? == 0 {
                return self.post(&parts, &count).await;
            }
            self.rate_limit.wait_for(part.len()).await;
            self.open(self.request(Method::PUT, &format!("{parts}/{count}")).body(part)).await?;
            count += 1;
            progress(count * PART_BYTES);
        }
    }

    async fn put_whole(
        &self,
        file: File,
        blob: Blob,
        progress: Arc<impl Fn(u64) + Send + Sync + 'static>,
    ) -> Result<(), Error> {
        let (mut sent, (progress_sender, progress_events)) = (0, watch::channel(()));
        let pieces = ReaderStream::with_capacity(file, PIECE_BYTES).inspect_ok(move |piece| {
            sent += piece.len() as u64;
            progress(sent);
            progress_sender.send_replace(());
        });
        let rate_limit = self.rate_limit.clone();
        let pieces = pieces.and_then(move |piece| {
            let rate_limit = rate_limit.clone();
            async move {
                rate_limit.wait_for(piece.len()).await;
                Ok(piece)
            }
        });
        let request = self.blob(Method::PUT, blob.digest).header(CONTENT_LENGTH, blob.size);
        let answer = self.send(request.body(reqwest::Body::wrap_stream(pieces)));
        tokio::select! {
            answer = answer => answer.map(drop),
            cause = stall(progress_events, ANSWER_TIME) => Err(Error::unreachable(self.url(), &cause)),
        }
    }

    /// Some of a blob, for the caller to verify.
    pub(crate) async fn get_range(
        &self,
        digest: Digest,
        range: Range<u64>,
    ) -> Result<Vec<u8>, Error> {
        let (mut bytes, mut tries_without_progress) = (Vec::new(), 0);
        loop {
            let had = bytes.len();
            match self.fetch_range(digest, &range, &mut bytes).await {
                Err(error)
                    if error.may_pass() && tries_without_progress < MAX_TRIES_WITHOUT_PROGRESS =>
                {
                    tries_without_progress =
                        if bytes.len() > had { 0 } else { tries_without_progress + 1 };
                    tokio::time::sleep(Duration::from_millis(500) * tries_without_progress).await;
                }
                fetched => return fetched.map(|()| bytes),
            }
        }
    }

    async fn fetch_range(
        &self,
        digest: Digest,
        range: &Range<u64>,
        bytes: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let rest =
            format!("bytes={}-{}", range.start + bytes.len() as u64, range.end.saturating_sub(1));
        let mut body = self.open(self.blob(Method::GET, digest).header(RANGE, rest)).await?;
        while let Some(piece) = body.chunk().await? {
            bytes.extend_from_slice(piece.as_ref());
            if body.status() != StatusCode::PARTIAL_CONTENT
                || bytes.len() as u64 > range.end - range.start
            {
                return Err(self.garbled("it ignores ranges"));
            }
            self.rate_limit.wait_for(piece.as_ref().len()).await;
        }
        Ok(())
    }

    /// The agents' programs that the operator has published. The first release has none.
    pub async fn agent_releases(&self) -> Result<Vec<AgentRelease>, Error> {
        match self.get("/v1/agent/releases").await {
            Err(error) if error.status() == Some(404) => Ok(Vec::new()),
            answer => answer,
        }
    }

    /// The address from which anyone may fetch it.
    pub fn program_path(release: &AgentRelease) -> String {
        format!("/v1/agent/releases/{}", release.program.digest.hex())
    }

    pub async fn agent_program(&self, release: &AgentRelease) -> Result<Vec<u8>, Error> {
        let body = self.stream(&Client::program_path(release), &()).await?;
        let (bytes, digest) = (body.up_to(MAX_SMALL_BYTES).await?, release.program.digest);
        if Digest::of(&bytes) == digest { Ok(bytes) } else { Err(Error::Corrupt(digest)) }
    }

    /// Fetches a blob into `path` and verifies it, going on from whatever an earlier call left
    /// there. `progress` hears how many bytes the file holds.
    pub async fn download(
        &self,
        digest: Digest,
        path: &Path,
        progress: impl Fn(u64) + Send + Sync,
    ) -> Result<(), Error> {
        let mut partial = PartialDownload::open(path).await?;
        // The bytes from an earlier call may be the damaged ones, so start afresh once on a
        // mismatch.
        let mut may_restart = partial.size() > 0;
        loop {
            self.complete(digest, &mut partial, &progress).await?;
            let found = partial.take_digest();
            if found == digest {
                return Ok(());
            }
            partial.clear().await?;
            if !may_restart {
                return Err(Error::Corrupt(digest));
            }
            may_restart = false;
        }
    }

    async fn complete(
        &self,
        digest: Digest,
        partial: &mut PartialDownload<'_>,
        progress: &impl Fn(u64),
    ) -> Result<(), Error> {
        let (mut tries_without_progress, mut furthest) = (0, partial.size());
        loop {
            let fetched = self.fetch_rest(digest, partial, progress).await;
            partial.flush().await?;
            match fetched {
                Err(error) if error.status() == Some(416) => return Ok(()),
                Err(error) if error.may_pass() => {
                    tries_without_progress =
                        if partial.size() > furthest { 0 } else { tries_without_progress + 1 };
                    furthest = furthest.max(partial.size());
                    if tries_without_progress == MAX_TRIES_WITHOUT_PROGRESS {
                        return Err(error);
                    }
                    tokio::time::sleep(Duration::from_millis(250) * tries_without_progress).await;
                }
                done => return done,
            }
        }
    }

    async fn fetch_rest(
        &self,
        digest: Digest,
        partial: &mut PartialDownload<'_>,
        progress: &impl Fn(u64),
    ) -> Result<(), Error> {
        let mut request = self.blob(Method::GET, digest);
        if partial.size() > 0 {
            request = request.header(RANGE, format!("bytes={}-", partial.size()));
        }
        let mut body = self.open(request).await?;
        if body.status() != StatusCode::PARTIAL_CONTENT {
            partial.clear().await?;
        }
        while let Some(chunk) = body.chunk().await? {
            partial.append(chunk.as_ref()).await?;
            progress(partial.size());
            self.rate_limit.wait_for(chunk.as_ref().len()).await;
        }
        Ok(())
    }

    fn blob(&self, method: Method, digest: Digest) -> RequestBuilder {
        self.request(method, &format!("/v1/blobs/{digest}"))
    }
}

/// A proxy that refuses a large body may hang up before its answer can be read.
fn may_be_too_large(error: &Error, size: u64) -> bool {
    let is_cut = matches!(error, Error::Unreachable { .. });
    size > PART_BYTES
        && (is_cut || matches!(error, Error::Intercepted { status, .. } if *status == 413))
}

/// The first release's controller takes no parts.
fn most_telling(whole: Error, in_parts: Error) -> Error {
    if in_parts.status() == Some(404) { whole } else { in_parts }
}
