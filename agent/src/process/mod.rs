//! Child processes: starting and ending them, and reading their output within bounds.

mod captured;
mod excerpt;
mod launcher;
mod lines;

pub use self::excerpt::Excerpt;
pub use self::launcher::{Launcher, TICK, shell_command};
pub use self::lines::Lines;
