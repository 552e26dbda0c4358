//! The gfxfarm controller: a thin shell of HTTP, database and blob store around a pure `policy`.
//! docs/architecture.md gives the order in which these modules may import each other.

mod change_log;
mod controller;
mod error;
mod first_release;
mod http;
mod options;
mod policy;
mod services;
mod store;
mod system;
#[cfg(test)]
mod tests;
mod views;
mod writer;

pub use self::controller::Controller;
pub use self::error::Error;
pub use self::http::Certificate;
pub use self::options::{Options, TlsOptions};
pub use self::services::backup::{Copied, Storage};
