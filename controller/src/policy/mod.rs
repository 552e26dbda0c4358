//! Every decision, as plain functions over plain data: what to run where, what a result means and
//! who is to blame. Nothing here does I/O or reads a clock.

mod agents;
mod audit;
mod cases;
mod dispatch;
mod event;
mod farm;
mod fleet;
pub mod gate;
mod history;
mod judge;
mod ledger;
mod listings;
mod load;
mod outlier;
mod overview;
mod past;
mod plan;
mod report;
mod run;
mod scorecard;
mod signed;
mod sizing;
mod task;
mod terms;
#[cfg(test)]
mod tests;
mod time;
mod timeline;
mod timetable;
mod verdict;
mod waiting;

pub use self::event::{Entry, Event, Listed};
pub use self::farm::{Changes, Farm, Refused, Settings};
pub use self::fleet::{Caller, DeviceAction};
pub use self::history::{Forecast, History};
pub use self::listings::{KnownListing, ListingKey, ListingRecord};
pub use self::load::{Activity, OpenWork};
pub use self::overview::{Cause, Headline, MAX_FINDINGS, Overview, Whereabouts};
pub use self::past::case_history;
pub use self::plan::{Build, Plan};
pub use self::report::{Listings, News};
pub use self::run::Run;
pub use self::scorecard::{Note, Results, Score, Scorecard};
pub use self::signed::willing;
use self::terms::Terms;
pub use self::time::Time;
pub use self::timeline::{Bar, Mark};
pub use self::timetable::Timetable;
pub use self::verdict::PoolRecord;
