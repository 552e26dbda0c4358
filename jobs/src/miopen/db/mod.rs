//! MIOpen's system databases: finding a find database and its perf database, checking that they
//! agree, writing a cleaned copy, and merging in new rows.

mod check;
mod findings;
mod merge;
mod output;
mod pair;
mod perf;
mod prune;
mod prune_findings;
mod serves;
mod tuned;

pub(crate) use self::check::check_pair;
pub use self::check::{CheckReport, DatabaseSummary, check};
pub(crate) use self::findings::Defect;
pub use self::merge::{Change, MergedDatabase, merge};
pub use self::output::{PruneSummary, PrunedDatabase};
pub(crate) use self::pair::{Pair, is_sqlite, pairs};
pub(crate) use self::perf::for_each_row as for_each_perf_row;
pub use self::prune::{PruneOptions, prune};
pub use self::prune_findings::prune_findings;
pub(crate) use self::serves::{packaged, serves};
pub(crate) use self::tuned::winner;
pub use self::tuned::{NewRows, Tuned};
