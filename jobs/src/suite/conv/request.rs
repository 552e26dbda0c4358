//! What `gfxfarm internal conv FILE` is asked to run. The file holds a [`Request`] as JSON.

use serde::{Deserialize, Serialize};

use crate::conv::Problem;
use crate::device::Backend;
use crate::result::CaseIndex;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub backend: Backend,
    /// What the agent found the device to be, which the runtime must confirm.
    pub arch: String,
    pub cases: Vec<RequestedCase>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequestedCase {
    pub index: CaseIndex,
    pub problem: Problem,
    pub drill: Option<Drill>,
}

/// A fault to cause on purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Drill {
    /// A kernel that spins, and ends by itself within 30 s.
    Stall,
    Crash,
    WrongElement,
}
