//! The HTTP client that agents and the command line use to reach a controller.

mod api;
mod blobs;
mod body;
mod error;
mod partial;
mod rate_limit;
mod stall;
mod transport;

pub use self::api::Client;
pub use self::body::Body;
pub use self::error::Error;
pub use self::transport::{Authority, Transport, http_builder};
