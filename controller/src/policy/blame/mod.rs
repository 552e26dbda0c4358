//! From evidence to a case's status, its next attempt, and what it shows about a device.
//!
//! Counts may choose what to try next, but only an experiment excuses anything. docs/blame.md gives
//! the principles.

pub mod audit;
mod budget;
mod evidence;
mod judge;
mod pool;
mod process;
pub mod repeat;
mod state;

pub use self::budget::Budget;
pub use self::evidence::{Evidence, OutcomeClass, Weight, weigh};
pub use self::judge::{ORDER_DEPENDENT, Rules, fate_of, judge};
pub use self::pool::PoolHealth;
pub use self::process::{Fate, Place, Processes};
pub use self::state::{Batch, CULPRIT, CaseState, FIRST_RUN, Reason, Rerun};
