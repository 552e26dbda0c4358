//! From evidence to a case's status, its next attempt, and what it shows about a device.

pub mod audit;
mod evidence;
mod judge;
pub mod outlier;
mod pool;
mod state;

pub use self::evidence::{Evidence, OutcomeClass, Weight};
pub use self::judge::{Rules, judge};
pub use self::pool::PoolHealth;
pub use self::state::{CaseState, FIRST_RUN, Rerun};
