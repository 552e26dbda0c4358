//! A run's journal: the facts that, applied in order, make the run.
//!
//! These types are stored as JSON, and are not the wire's, so that the protocol and the store can
//! change apart. A field may be added with a default. Any other change needs a new [`VERSION`] and a
//! migration; a test pins the stored form.

mod entry;
mod execution;
mod report;
#[cfg(test)]
mod tests;

pub use self::entry::{Entry, Event, Grant, Kept, Purpose};
pub use self::execution::Execution;
pub use self::report::{Close, End, ShardReport};

/// Stored with each row. Version 1 is read by `first_release`.
pub const VERSION: i64 = 2;
