//! What `gfxfarm internal conv FILE` is asked to run. The file holds a [`Request`] as JSON.

use serde::{Deserialize, Serialize};

use crate::conv::{DriverCase, Problem};
use crate::device::Backend;
use crate::miopen::excerpt;
use crate::miopen::key::{FindKey, Unsupported};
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

impl Request {
    /// The request for these cases, numbered from zero, with no drill.
    pub fn for_cases(backend: Backend, arch: &str, names: &[String]) -> Result<Self, NameError> {
        let case = |(index, name): (CaseIndex, &String)| {
            Ok(RequestedCase { index, problem: problem_named(name)?, drill: None })
        };
        let cases = (0..).zip(names).map(case).collect::<Result<_, _>>()?;
        Ok(Request { backend, arch: arch.to_owned(), cases })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{name}` is not a convolution that can run: {cause}")]
pub struct NameError {
    name: String,
    cause: String,
}

/// The convolution that a case's name, which is its MIOpen find key, describes.
pub fn problem_named(name: &str) -> Result<Problem, NameError> {
    named(name, |key| key.problem())
}

/// The same for the wider choice of convolutions that MIOpenDriver takes.
pub fn driver_case_named(name: &str) -> Result<DriverCase, NameError> {
    named(name, |key| key.driver_case())
}

fn named<T>(name: &str, read: fn(&FindKey) -> Result<T, Unsupported>) -> Result<T, NameError> {
    let refuse = |cause: String| NameError { name: excerpt(name).to_owned(), cause };
    let key = FindKey::parse(name).map_err(|why| refuse(why.to_string()))?;
    read(&key).map_err(|why| refuse(why.to_string()))
}
