//! Reads a response's body piece by piece, with a limit on silence.

use std::time::Duration;

use reqwest::{Response, StatusCode};

use super::error::Error;

/// The body of a successful response.
#[derive(Debug)]
pub struct Body {
    response: Response,
    base: String,
}

impl Body {
    pub(super) fn new(response: Response, base: String) -> Body {
        Body { response, base }
    }

    pub(super) fn status(&self) -> StatusCode {
        self.response.status()
    }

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
    pub(super) async fn up_to(mut self, limit: usize) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        while bytes.len() <= limit
            && let Some(chunk) = self.chunk().await?
        {
            bytes.extend_from_slice(chunk.as_ref());
        }
        Ok(bytes)
    }
}
