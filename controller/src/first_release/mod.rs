//! The migration of journals that the first release stored (version 1).
//!
//! A run that ended under that release must read as it did then, so its rules are kept here, less
//! all that only chose what to run next. They are never changed, and today's policy never uses them.

mod evidence;
mod journal;
mod judge;
mod results;
mod run;
mod task;
#[cfg(test)]
mod tests;
mod upgrade;

pub use self::journal::Entry;
pub use self::upgrade::Upgrade;

pub const JOURNAL_VERSION: i64 = 1;
