//! The gfxfarm agent: runs shards on the devices of one host.
//!
//! The link to the controller is asynchronous. Each device has a plain thread, its worker, and
//! everything that touches a GPU is a child process of that thread.
//!
//! Each module imports only those before it: `activity`, `deadline`, `logging`, `settings`, `text`,
//! `platform`, `process`, `client`, `error`, `update`, `devices`, `cache`, `sandbox`, `watch`, `host`,
//! `health`, `owner`, `link`, `shard`, `commands`.

mod activity;
mod cache;
pub mod client;
mod commands;
mod deadline;
mod devices;
mod error;
mod health;
mod host;
mod link;
mod logging;
mod owner;
mod platform;
mod process;
mod sandbox;
pub mod settings;
mod shard;
mod text;
mod update;
mod watch;

pub use self::cache::{CachedTree, FetchError, TreeCache};
pub use self::commands::{
    Agent, Control, Diagnosis, Invitation, Join, NightCost, Options, Upkeep, doctor, internal,
    rehearse, serve,
};
pub use self::devices::environment::variables_for_build;
pub use self::devices::{DeviceOptions, gpus};
pub use self::error::Error;
pub use self::link::Privacy;
pub use self::logging::LogOptions;
pub use self::owner::Choices;

// Earlier names, which other crates may still use.
pub use self::cache::{CachedTree as Held, TreeCache as Trees};
