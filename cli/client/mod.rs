//! The controller's API, with a method for each operation. No other module names a route.
//!
//! Only checked names, such as a `RunId`, go into a path. Free text goes into a query or a body,
//! where it is encoded.

mod bisections;
mod blobs;
mod download;
mod fleet;
mod nightly;
mod results;
mod runs;
mod split;
mod spool;
mod tokens;

use gfxfarm_agent::client::{self as http, Transport};

pub use self::download::Download;
pub use self::fleet::DeviceAction;
pub use self::results::SpooledReport;
pub use self::spool::Cases;
pub use self::tokens::TokenId;
use crate::exit::{Failure, Result};

pub struct Client {
    http: http::Client,
}

impl Client {
    pub fn new(url: &str, token: &str, transport: &Transport) -> Result<Client> {
        Ok(Client { http: http::Client::with(url, token, transport)? })
    }

    pub fn url(&self) -> &str {
        self.http.url()
    }

    /// The first release's controller ignores what it does not know, and would do something else
    /// than was asked. `what` is what needs a later one.
    pub async fn require_lines(&self, what: &str) -> Result<()> {
        match self.is_first_release().await? {
            false => Ok(()),
            true => Err(Failure::operating(format_args!("{what} needs a newer controller"))),
        }
    }

    pub async fn is_first_release(&self) -> Result<bool> {
        let description: serde_json::Value = self.http.get("/v1/openapi.json").await?;
        Ok(description["paths"].get("/v1/builds").is_none())
    }
}
