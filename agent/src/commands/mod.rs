//! What a user or the agent itself can start: `agent`, `join`, `doctor`, `status` and `internal`.

mod agent;
mod daemon;
mod doctor;
mod enrolment;
mod internal;
mod invitation;
mod join;
mod options;
mod setup;
mod state_dir;
mod status;

pub use self::agent::Agent;
pub use self::daemon::serve;
pub use self::doctor::{Diagnosis, doctor};
pub use self::internal::internal;
pub use self::invitation::Invitation;
pub use self::join::Join;
pub use self::options::Options;
pub use self::status::Control;
