//! What a user or the agent itself can start: `agent`, `join`, `doctor`, `status` and `internal`.

mod agent;
mod daemon;
mod doctor;
mod enrolment;
mod internal;
mod invitation;
mod join;
mod options;
mod settings_file;
mod setup;
mod state_dir;
mod status;
mod upkeep;

pub use self::agent::Agent;
pub use self::daemon::serve;
pub use self::doctor::{Diagnosis, doctor};
pub use self::internal::internal;
pub use self::invitation::{Invitation, NightCost};
pub use self::join::Join;
pub use self::options::Options;
pub use self::setup::rehearse;
pub use self::status::Control;
pub use self::upkeep::Upkeep;
