//! Requests to a controller's API: JSON calls, and blobs, which stream so that memory does not grow
//! with their size.

use std::path::Path;
use std::time::Duration;

use futures_util::TryStreamExt;
use gfxfarm_jobs::blob::{self, Blob, Digest};
use gfxfarm_jobs::wire::Refusal;
use reqwest::header::{AUTHORIZATION, CONTENT_LENGTH, HeaderMap, HeaderValue, RANGE};
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::fs::File;
use tokio::sync::watch;
use tokio_util::io::ReaderStream;

use super::body::Body;
use super::error::Error;
use super::partial::{PIECE_BYTES, PartialDownload};
use super::rate_limit::RateLimit;
use super::stall::stall;
use super::transport::{Transport, http_builder};

/// Longer than a controller holds a poll.
const ANSWER_TIME: Duration = Duration::from_secs(300);
const MAX_REFUSAL_BYTES: usize = 64 << 10;
/// The most that is fetched into memory.
const MAX_SMALL_BYTES: usize = 256 << 20;
/// How many times in a row a download may be cut off without gaining a byte.
const MAX_TRIES_WITHOUT_PROGRESS: u32 = 4;

/// Cheap to clone. Paths are written as in the API, `/v1/runs`.
#[derive(Clone, Debug)]
pub struct Client {
    http: reqwest::Client,
    /// Limits blobs only, so that a download cannot hold up a heartbeat.
    rate_limit: RateLimit,
    base: String,
}

impl Client {
    pub fn new(url: &str, token: &str) -> Result<Client, Error> {
        Client::with(url, token, &Transport::default())
    }

    pub fn with(url: &str, token: &str, transport: &Transport) -> Result<Client, Error> {
        let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let parsed = parsed.ok_or_else(|| Error::BadUrl(url.to_owned()))?;
        let mut bearer = HeaderValue::from_str(&format!("Bearer {}", token.trim()))
            .map_err(|_| Error::BadToken)?;
        bearer.set_sensitive(true);
        let builder = transport
            .secure(http_builder(&parsed), &parsed)?
            .redirect(reqwest::redirect::Policy::none())
            .default_headers(HeaderMap::from_iter([(AUTHORIZATION, bearer)]));
        let base = parsed.as_str().trim_end_matches('/').to_owned();
        Ok(Client {
            rate_limit: RateLimit::default(),
            http: builder.build().map_err(|cause| Error::unreachable(&base, &cause))?,
            base,
        })
    }

    pub(crate) fn with_rate_limit(self, bytes_per_second: Option<u64>) -> Client {
        Client { rate_limit: bytes_per_second.map(RateLimit::new).unwrap_or_default(), ..self }
    }

    pub fn url(&self) -> &str {
        &self.base
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        self.json(self.request(Method::GET, path)).await
    }

    pub async fn query<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &impl Serialize,
    ) -> Result<T, Error> {
        self.json(self.request(Method::GET, path).query(query)).await
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        self.json(self.request(Method::POST, path).json(body)).await
    }

    /// Starts a GET whose body is then read piece by piece.
    pub async fn stream(&self, path: &str, query: &impl Serialize) -> Result<Body, Error> {
        self.open(self.request(Method::GET, path).query(query)).await
    }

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
        self.open(self.blob(Method::PUT, digest).body(bytes)).await?;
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
        let file = File::open(path).await.map_err(Error::file(path))?;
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
            cause = stall(progress_events, ANSWER_TIME) => Err(Error::unreachable(&self.base, &cause)),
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
                Err(error) if error.is_transient() => {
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

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.base))
    }

    async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Error> {
        let bytes = self.open(request).await?.up_to(usize::MAX).await?;
        serde_json::from_slice(&bytes).map_err(|cause| self.garbled(cause))
    }

    async fn open(&self, request: RequestBuilder) -> Result<Body, Error> {
        let answer = tokio::time::timeout(ANSWER_TIME, self.send(request)).await;
        answer.map_err(|cause| Error::unreachable(&self.base, &cause))?
    }

    async fn send(&self, request: RequestBuilder) -> Result<Body, Error> {
        let response = request.send().await;
        let response =
            response.map_err(|cause| Error::unreachable(&self.base, &cause.without_url()))?;
        let status = response.status();
        let body = Body::new(response, self.base.clone());
        if status.is_success() {
            return Ok(body);
        }
        let bytes = body.up_to(MAX_REFUSAL_BYTES).await.unwrap_or_default();
        let message = match serde_json::from_slice::<Refusal>(&bytes) {
            Ok(refusal) => gfxfarm_jobs::text::printable(&refusal.error),
            Err(_) => format!("{} answered {status}", self.base),
        };
        Err(Error::Refused { status: status.as_u16(), message })
    }

    fn garbled(&self, cause: impl ToString) -> Error {
        Error::Garbled { url: self.base.clone(), cause: cause.to_string() }
    }
}
