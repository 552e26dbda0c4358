//! Values to and from columns. What does not read back is damage.

use gfxfarm_jobs::blob;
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
