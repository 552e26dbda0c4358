//! The gfxfarm agent: runs shards on the devices of one host.
//!
//! The link to the controller is asynchronous. Each device has a plain thread, its worker, and
//! everything that touches a GPU is a child process of that thread.

mod agent;
mod cache;
pub mod client;
mod confinement;
mod daemon;
mod deadline;
mod devices;
mod disk;
mod doctor;
mod environment;
mod error;
mod health;
mod host;
mod internal;
mod join;
mod link;
mod options;
mod owner;
mod platform;
mod privacy;
mod process;
mod rocm;
pub mod settings;
mod shard;
mod state;
mod watch;
mod worker;

pub use self::agent::Agent;
pub use self::cache::{FetchError, Held, Trees};
pub use self::daemon::serve;
pub use self::devices::gpus;
pub use self::doctor::{Diagnosis, doctor};
pub use self::environment::variables_for_build;
pub use self::error::Error;
pub use self::internal::internal;
pub use self::join::{Invitation, Join};
pub use self::options::{DeviceOptions, Options};
pub use self::owner::{Choices, Control};
