//! What the pages show of a run. An ended run's are frozen with its results, as JSON, so no stored
//! field is ever renamed.

mod headline;
mod overview;
mod timeline;

pub use self::headline::Headline;
pub use self::overview::{Cause, MAX_FINDINGS, Overview};
pub use self::timeline::{Bar, ShardOutcome};
