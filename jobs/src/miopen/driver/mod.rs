//! MIOpenDriver: reading and writing its command lines, and following its output.

mod arguments;
mod parse;
mod transcript;

pub(crate) use self::arguments::arguments;
pub(crate) use self::parse::{DriverCommand, parse, problem_flag};
pub(crate) use self::transcript::{Timing, Transcript};
