//! MIOpenDriver: reading and writing its command lines, and following its output.

mod arguments;
mod flags;
pub mod host_check;
mod parse;
mod pasted;
mod transcript;

pub(crate) use self::arguments::arguments;
pub(crate) use self::flags::problem_flag;
pub(crate) use self::parse::{CommandReader, DriverCommand, Found};
pub(crate) use self::pasted::repair;
pub(crate) use self::transcript::{Timing, Transcript};
