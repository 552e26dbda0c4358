//! Requests to a controller's API.

use std::time::Duration;

use gfxfarm_jobs::text::printable;
use gfxfarm_jobs::wire::Refusal;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Method, RequestBuilder, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::body::Body;
use super::error::Error;
use super::rate_limit::RateLimit;
use super::transport::{Transport, http_builder};

/// Longer than a controller holds a poll.
pub(super) const ANSWER_TIME: Duration = Duration::from_secs(300);
const MAX_REFUSAL_BYTES: usize = 64 << 10;

/// Cheap to clone. Paths are written as in the API, `/v1/runs`.
#[derive(Clone, Debug)]
pub struct Client {
    http: reqwest::Client,
    /// Limits blobs only, so that a download cannot hold up a heartbeat.
    pub(super) rate_limit: RateLimit,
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

    pub(super) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.base))
    }

    async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Error> {
        let bytes = self.open(request).await?.up_to(usize::MAX).await?;
        serde_json::from_slice(&bytes).map_err(|cause| self.garbled(cause))
    }

    pub(super) async fn open(&self, request: RequestBuilder) -> Result<Body, Error> {
        let answer = tokio::time::timeout(ANSWER_TIME, self.send(request)).await;
        answer.map_err(|cause| Error::unreachable(&self.base, &cause))?
    }

    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Body, Error> {
        let response = request.send().await;
        let response =
            response.map_err(|cause| Error::unreachable(&self.base, &cause.without_url()))?;
        let status = response.status();
        let body = Body::new(response, self.base.clone());
        if status.is_success() {
            return Ok(body);
        }
        let bytes = body.up_to(MAX_REFUSAL_BYTES).await.unwrap_or_default();
        Err(match serde_json::from_slice::<Refusal>(&bytes) {
            Ok(it) => Error::Refused { status: status.as_u16(), message: printable(&it.error) },
            Err(_) => Error::Intercepted { url: self.base.clone(), status },
        })
    }

    pub(super) fn garbled(&self, cause: impl ToString) -> Error {
        Error::Garbled { url: self.base.clone(), cause: cause.to_string() }
    }
}
