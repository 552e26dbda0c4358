//! Bisection: which published build began a failure or a slowdown.

mod causes;
mod question;
mod record;
mod search;
#[cfg(test)]
mod tests;

pub use self::causes::cases_to_bisect;
pub use self::question::{Candidate, Question, Sighting};
pub use self::record::{Pending, Record};
pub use self::search::{Next, Search};
