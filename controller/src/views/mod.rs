//! What the pages show of a run. An ended run's are frozen with its results, as JSON, so no stored
//! field is ever renamed.

mod case_table;
mod causes;
mod failures;
mod headline;
mod name_search;
mod overview;
mod timeline;
mod usage;

pub use self::case_table::{CaseFilter, CaseTable, StatusCounts};
pub use self::causes::{Cause, MAX_FINDINGS};
pub use self::failures::Tally;
pub use self::headline::Headline;
pub use self::name_search::NameSearch;
pub use self::overview::Overview;
pub use self::timeline::{Bar, ShardOutcome};
pub use self::usage::RunUsage;
