//! What a machine's owner has chosen, and how the agent keeps to it.

mod choices;
mod hours;
mod limits;
mod pause;
mod status;

pub use self::choices::Choices;
pub use self::limits::OwnerLimits;
pub use self::pause::{pause_file, pause_files};
pub use self::status::{Status, StatusWriter};
