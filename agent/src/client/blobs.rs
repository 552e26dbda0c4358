//! Moves blobs to and from the controller's store. Files stream, so memory does not grow with size.

use std::io;
use std::path::Path;
use std::time::Duration;

use futures_util::TryStreamExt;
use gfxfarm_jobs::blob::{self, Blob, Digest, Hasher};
use reqwest::header::{CONTENT_LENGTH, RANGE};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufWriter};
use tokio::sync::watch;
use tokio::time::error::Elapsed;
use tokio_util::io::ReaderStream;

use super::{ANSWER_TIME, Client, Error};

const PIECE_BYTES: usize = 256 << 10;
/// The most that is fetched into memory.
const MAX_SMALL_BYTES: usize = 256 << 20;
/// How often in a row a download may be cut with nothing gained.
const FRUITLESS_TRIES: u32 = 4;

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
        self.pace.pass(bytes.len()).await;
        self.open(self.blob(Method::PUT, digest).body(bytes)).await?;
        Ok(digest)
    }

    pub async fn get_bytes(&self, digest: Digest) -> Result<Vec<u8>, Error> {
        let bytes = self.open(self.blob(Method::GET, digest)).await?.up_to(MAX_SMALL_BYTES).await?;
        self.pace.pass(bytes.len()).await;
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
        // An answer to HEAD has no body, so any refusal is left for PUT to put into words.
        let is_worth_asking = blob.size > PIECE_BYTES as u64;
        if is_worth_asking && matches!(self.has_blob(blob.digest).await, Ok(true)) {
            progress(blob.size);
            return Ok(());
        }
        let file = File::open(path).await.map_err(Error::file(path))?;
        let (mut sent, (moved, moves)) = (0, watch::channel(()));
        let pieces = ReaderStream::with_capacity(file, PIECE_BYTES).inspect_ok(move |piece| {
            sent += piece.len() as u64;
            progress(sent);
            moved.send_replace(());
        });
        let pace = self.pace.clone();
        let pieces = pieces.and_then(move |piece| {
            let pace = pace.clone();
            async move {
                pace.pass(piece.len()).await;
                Ok(piece)
            }
        });
        let request = self.blob(Method::PUT, blob.digest).header(CONTENT_LENGTH, blob.size);
        let answer = self.send(request.body(reqwest::Body::wrap_stream(pieces)));
        tokio::select! {
            answer = answer => answer.map(drop),
            cause = stall(moves, ANSWER_TIME) => Err(Error::unreachable(&self.base, &cause)),
        }
    }

    /// Fetches a blob into `path` and verifies it, going on from whatever an earlier call left
    /// there. `progress` hears how many bytes the file holds.
    pub async fn download(
        &self,
        digest: Digest,
        path: &Path,
        progress: impl Fn(u64) + Send + Sync,
    ) -> Result<(), Error> {
        let mut partial = Partial::open(path).await.map_err(Error::file(path))?;
        // What was there may be the damaged part, so a mismatch earns one fresh start.
        let mut may_restart = partial.size > 0;
        loop {
            self.complete(digest, &mut partial, &progress).await?;
            if std::mem::take(&mut partial.hasher).finish() == digest {
                return Ok(());
            }
            partial.clear().await.map_err(Error::file(path))?;
            if !std::mem::take(&mut may_restart) {
                return Err(Error::Corrupt(digest));
            }
        }
    }

    async fn complete(
        &self,
        digest: Digest,
        partial: &mut Partial<'_>,
        progress: &impl Fn(u64),
    ) -> Result<(), Error> {
        let (mut fruitless, mut furthest) = (0, partial.size);
        loop {
            let fetched = self.fetch_rest(digest, partial, progress).await;
            partial.file.flush().await.map_err(Error::file(partial.path))?;
            match fetched {
                Err(error) if error.status() == Some(416) => return Ok(()),
                Err(error) if error.is_transient() => {
                    fruitless = if partial.size > furthest { 0 } else { fruitless + 1 };
                    furthest = furthest.max(partial.size);
                    if fruitless == FRUITLESS_TRIES {
                        return Err(error);
                    }
                    tokio::time::sleep(Duration::from_millis(250) * fruitless).await;
                }
                done => return done,
            }
        }
    }

    async fn fetch_rest(
        &self,
        digest: Digest,
        partial: &mut Partial<'_>,
        progress: &impl Fn(u64),
    ) -> Result<(), Error> {
        let mut request = self.blob(Method::GET, digest);
        if partial.size > 0 {
            request = request.header(RANGE, format!("bytes={}-", partial.size));
        }
        let mut body = self.open(request).await?;
        if body.response.status() != StatusCode::PARTIAL_CONTENT {
            partial.clear().await.map_err(Error::file(partial.path))?;
        }
        while let Some(chunk) = body.chunk().await? {
            partial.file.write_all(chunk.as_ref()).await.map_err(Error::file(partial.path))?;
            partial.count(chunk.as_ref());
            progress(partial.size);
            self.pace.pass(chunk.as_ref().len()).await;
        }
        Ok(())
    }

    fn blob(&self, method: Method, digest: Digest) -> RequestBuilder {
        self.request(method, &format!("/v1/blobs/{digest}"))
    }
}

/// The start of a blob on disk, with its hash so far.
struct Partial<'a> {
    path: &'a Path,
    file: BufWriter<File>,
    hasher: Hasher,
    size: u64,
}

impl<'a> Partial<'a> {
    async fn open(path: &'a Path) -> io::Result<Self> {
        let mut options = File::options();
        let file = options.read(true).write(true).create(true).truncate(false).open(path).await?;
        let file = BufWriter::with_capacity(PIECE_BYTES, file);
        let mut partial = Partial { path, file, hasher: Hasher::default(), size: 0 };
        let mut piece = vec![0; PIECE_BYTES];
        while let read @ 1.. = partial.file.read(&mut piece).await? {
            partial.count(&piece[..read]);
        }
        Ok(partial)
    }

    fn count(&mut self, bytes: &[u8]) {
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
    }

    async fn clear(&mut self) -> io::Result<()> {
        (self.hasher, self.size) = (Hasher::default(), 0);
        self.file = BufWriter::with_capacity(PIECE_BYTES, File::create(self.path).await?);
        Ok(())
    }
}

/// A frozen controller's kernel keeps the connection alive, so only this ends the wait for it.
async fn stall(mut moves: watch::Receiver<()>, patience: Duration) -> Elapsed {
    loop {
        let next_move = async {
            if moves.changed().await.is_err() {
                std::future::pending().await
            }
        };
        if let Err(elapsed) = tokio::time::timeout(patience, next_move).await {
            return elapsed;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn an_upload_is_given_up_only_once_it_stops_moving_or_gets_no_answer() {
        let (moved, moves) = watch::channel(());
        let mut stall = std::pin::pin!(stall(moves, Duration::from_secs(1)));
        for _ in 0..3 {
            moved.send_replace(());
            assert!(stall.as_mut().now_or_never().is_none());
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        drop(moved);
        stall.await;
    }
}
