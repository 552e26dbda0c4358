//! One run. Its state is private: applying a fact changes it, and queries read it.

mod attempt;
mod cases;
mod check;
mod devices;
mod experiments;
mod faults;
mod findings;
mod listers;
mod news;
mod shard;
mod state;
mod task;
mod timings;

pub use self::attempt::{Attempt, Settled};
pub use self::findings::{audit_findings, find_bad_device, unconfirmed_owner, unconfirmed_owners};
pub use self::news::News;
pub use self::shard::Shard;
pub use self::state::{InvalidFact, Run};
pub use self::task::{Demand, Phase, SAMPLE_CASES, Task};
pub use self::timings::Timings;
