//! What crosses HTTP. Readers ignore fields that they do not know.

mod access;
mod agent;
mod answers;
mod bisection;
mod client;
mod damage;
mod gate;
mod history;
mod log;
mod nightly;
mod oversight;
mod release;
mod tags;

use serde::{Deserialize, Serialize};

pub use self::access::*;
pub use self::agent::*;
pub use self::answers::GateAnswers;
pub use self::bisection::*;
pub use self::client::*;
pub use self::damage::*;
pub use self::gate::*;
pub use self::history::*;
pub use self::log::*;
pub use self::nightly::*;
pub use self::oversight::*;
pub use self::release::*;
pub use self::tags::*;

/// The body of every response that is not a success.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Refusal {
    pub error: String,
}
