//! Values to and from columns. What does not read back is damage.

use gfxfarm_jobs::blob;
use gfxfarm_jobs::report::Verdict;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

pub fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    blob::pack(value).map_err(Error::damaged)
}

pub fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Result<T> {
    blob::unpack(packed).map_err(Error::damaged)
}

pub fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::damaged)
}

pub fn from_json<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(Error::damaged)
}

pub fn parse<T: std::str::FromStr<Err: ToString>>(text: &str) -> Result<T> {
    text.parse().map_err(Error::damaged)
}

/// For free text in a column of its own: PostgreSQL refuses a NUL.
pub fn text(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

/// The column is empty until the gate has decided.
pub fn gate_verdict(column: String) -> Option<Verdict> {
    serde_json::from_value(column.into()).ok()
}

/// Orders `runs` joined to `scorecards`, newest first. A retry stands just after the run that it continues.
macro_rules! line_order {
    () => {
        "line_order DESC, COALESCE(dated, original_at, submitted_at) DESC, submitted_at DESC"
    };
}
pub(super) use line_order;
