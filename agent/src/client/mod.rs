//! The HTTP client that agents and the command line use to reach a controller.

mod blobs;
mod error;
mod pace;
mod transport;

use std::time::Duration;

use gfxfarm_jobs::wire::Refusal;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{ClientBuilder, Method, RequestBuilder, Response, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::error::Error;
use self::pace::Pace;
pub use self::transport::{Authority, Transport};

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// Longer than a controller holds a poll.
const ANSWER_TIME: Duration = Duration::from_secs(300);
const MAX_REFUSAL_BYTES: usize = 64 << 10;

/// Cheap to clone. Paths are written as in the API, `/v1/runs`.
#[derive(Clone, Debug)]
pub struct Client {
    http: reqwest::Client,
    /// For blobs alone, so that a download cannot hold up a heartbeat.
    pace: Pace,
    base: String,
}

/// The start of any HTTP client for `url`: TLS is set up, and loopback goes through no proxy.
pub fn http_builder(url: &Url) -> ClientBuilder {
    // This fails only if a provider is installed already.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder()
        .user_agent(concat!("gfxfarm/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIME);
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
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
            pace: Pace::default(),
            http: builder.build().map_err(|cause| Error::unreachable(&base, &cause))?,
            base,
        })
    }

    pub(crate) fn paced(self, bytes_per_second: Option<u64>) -> Client {
        Client { pace: bytes_per_second.map(Pace::new).unwrap_or_default(), ..self }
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
        let body = Body { response, base: self.base.clone() };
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

/// The body of a successful response.
#[derive(Debug)]
pub struct Body {
    response: Response,
    base: String,
}

impl Body {
    /// A minute without a byte counts as a cut connection.
    pub async fn chunk(&mut self) -> Result<Option<impl AsRef<[u8]> + use<>>, Error> {
        match tokio::time::timeout(Duration::from_secs(60), self.response.chunk()).await {
            Ok(chunk) => {
                chunk.map_err(|cause| Error::unreachable(&self.base, &cause.without_url()))
            }
            Err(cause) => Err(Error::unreachable(&self.base, &cause)),
        }
    }

    /// Stops reading once it has more than `limit` bytes.
    async fn up_to(mut self, limit: usize) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        while bytes.len() <= limit
            && let Some(chunk) = self.chunk().await?
        {
            bytes.extend_from_slice(chunk.as_ref());
        }
        Ok(bytes)
    }
}
