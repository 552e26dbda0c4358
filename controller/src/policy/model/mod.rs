//! The words that the rest of the policy shares: ids, time, devices and what a plan holds.

mod device;
mod forecast;
mod gate_settings;
mod ids;
mod line;
mod listing;
mod plan;
mod refused;
mod steps;
mod subset;
mod time;

pub use self::device::{Caller, Profile};
pub use self::forecast::{Forecast, SHORTEST_SECONDS, SLOW_PACE};
pub use self::gate_settings::{GateSettings, NamedTarget};
pub use self::ids::{ShardNumber, Subject, SuiteCheck, TaskIndex, fingerprint};
pub use self::line::LinePlace;
pub use self::listing::{KnownListing, Listed, ListingKey};
pub use self::plan::{FixedWork, Plan, Submitter, SuitePart, TargetPlan, TaskPlan};
pub use self::refused::Refused;
pub use self::steps::Steps;
pub use self::subset::{CaseChoice, Subset};
pub use self::time::Time;
