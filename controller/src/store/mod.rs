//! The database and the blobs. One set of queries serves SQLite and PostgreSQL, a file to a subject.

mod bisections;
mod blobs;
mod cases;
mod channels;
mod copy;
mod damage;
mod database;
mod encoding;
mod farm;
mod freezing;
mod gates;
mod journal;
mod lessons;
mod lines;
mod location;
mod lookups;
mod outbox;
mod overviews;
mod retention;
mod runs;
mod schedules;
mod schema;
mod scores;
#[cfg(test)]
mod tests;
mod token;
mod tokens;
mod writes;

pub use self::bisections::StoredBisection;
pub use self::blobs::Blobs;
pub use self::cases::{CasePages, NamePages};
pub use self::copy::Snapshot;
pub use self::damage::Part;
pub use self::database::Store;
pub use self::farm::Revision;
pub use self::freezing::{FrozenReport, FrozenRun};
pub use self::journal::{JournalRows, StoredJournal};
pub use self::lessons::Lessons;
pub use self::location::Location;
pub use self::outbox::Notification;
pub use self::overviews::{GateState, RunEntry, RunKind};
pub use self::runs::StoredRun;
pub use self::schedules::{Booking, StoredSchedule};
pub use self::scores::ScorePages;
pub use self::token::{Token, TokenSpec};
