//! A build at a URL. Its server is not the controller, so it is sent no token.

use std::time::Duration;

use gfxfarm_agent::client::http_builder;
use gfxfarm_jobs::text::with_causes;
use reqwest::{Response, Url};

use crate::exit::{Failure, Result};

const READ_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Download(Response);

impl Download {
    pub async fn start(url: &Url) -> Result<Download> {
        let client = http_builder(url).read_timeout(READ_TIMEOUT).build().map_err(failure)?;
        let response = client.get(url.clone()).send().await;
        response.and_then(Response::error_for_status).map(Download).map_err(failure)
    }

    pub fn size(&self) -> Option<u64> {
        self.0.content_length()
    }

    pub async fn chunk(&mut self) -> Result<Option<impl AsRef<[u8]> + use<>>> {
        self.0.chunk().await.map_err(failure)
    }
}

fn failure(error: reqwest::Error) -> Failure {
    let is_gone = error.status().is_some_and(|status| matches!(status.as_u16(), 404 | 410));
    let message = with_causes(&error.without_url());
    if is_gone { Failure::input(message) } else { Failure::operating(message) }
}
