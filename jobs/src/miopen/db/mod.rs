//! MIOpen's system databases: finding a find database and its perf database, checking that they
//! agree, and writing a cleaned copy.

mod check;
mod findings;
mod pair;
mod perf;
mod prune;
mod serves;

pub(crate) use self::check::check_pair;
pub use self::check::{CheckReport, DatabaseSummary, check};
pub(crate) use self::pair::{Pair, pairs};
pub use self::prune::{PruneOptions, PruneSummary, PrunedDatabase, prune};
pub(crate) use self::serves::{PACKAGED, serves};
