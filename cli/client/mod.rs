//! The controller's API, with a method for each operation. No other module names a route.
//!
//! Only checked names, such as a `RunId`, go into a path. Free text goes into a query or a body,
//! where it is encoded.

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
use crate::exit::Result;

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
}
