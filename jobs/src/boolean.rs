//! A job file's booleans, which reach their settings as text.

use serde::{Deserialize, Deserializer, Serializer, de};
use serde_with::{DeserializeAs, SerializeAs};

/// Reads each spelling that YAML 1.1 or 1.2 has, for `#[serde_as(as = "Boolean")]`.
pub(crate) struct Boolean;

impl Boolean {
    pub(crate) fn parse(text: &str) -> Option<bool> {
        match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "y" | "on" => Some(true),
            "false" | "no" | "n" | "off" => Some(false),
            _ => None,
        }
    }
}

impl<'de> DeserializeAs<'de, bool> for Boolean {
    fn deserialize_as<D: Deserializer<'de>>(reader: D) -> Result<bool, D::Error> {
        let text = String::deserialize(reader)?;
        let neither = || de::Error::custom(format!("`{text}` is neither `true` nor `false`"));
        Boolean::parse(&text).ok_or_else(neither)
    }
}

impl SerializeAs<bool> for Boolean {
    fn serialize_as<S: Serializer>(value: &bool, writer: S) -> Result<S::Ok, S::Error> {
        writer.collect_str(value)
    }
}
