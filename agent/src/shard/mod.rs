//! Runs leases: each device's worker prepares a shard, supervises its launches and reports on it.

mod absence;
mod attempt;
mod close;
mod inputs;
mod launch;
mod lease;
mod leased_cases;
mod listing;
mod outputs;
mod recorder;
mod setup;
mod stop;
mod supervisor;
mod verifier;
mod worker;

pub use self::inputs::InputCache;
pub use self::verifier::LeaseVerifier;
pub use self::worker::Worker;
