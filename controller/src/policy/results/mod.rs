//! A run's results: every case and attempt, the verdict, and what comparisons and histories read.

mod case;
mod compare;
mod contents;
mod current;
mod durations;
mod failure_kind;
mod judged;
mod lines;
mod listings;
mod past;
mod report;
mod retry;
mod scorecard;
mod scoring;
mod set_aside;
mod verdict;

pub use self::case::{AttemptResult, CaseResult};
pub use self::compare::compare;
pub use self::contents::{Contents, Listings, every_case};
pub use self::current::render_news;
pub use self::durations::{History, histories};
pub use self::failure_kind::FailureKind;
pub use self::judged::{Judged, PassedCheck, PoolRecord, RunOutline, ShardOutline, TaskOutline};
pub use self::lines::{LineRun, leading_line, open_question};
pub use self::listings::{ListingRecord, listing_records};
pub use self::past::{Past, case_history, past_result};
pub use self::report::{StreamedReport, notable_cases};
pub use self::retry::kept_results;
#[cfg(test)]
pub use self::scorecard::Total;
pub use self::scorecard::{
    DeviceIndex, Failure, Note, Pair, Results, Score, Scorecard, TaskScore, Timing, paired,
};
pub use self::scoring::score;
pub use self::set_aside::SetAside;
pub use self::verdict::{pool_records, summary};
