//! Builds and job files, downloaded and unpacked once for all of a host's devices.

mod assembly;
mod chunks;
mod contents;
mod error;
mod fetcher;
mod trees;

pub use self::error::FetchError;
pub use self::fetcher::{DownloadLimits, TreeFetcher};
pub use self::trees::{CachedTree, TreeCache};
