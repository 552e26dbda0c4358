//! Tells whether a job has settings that an agent of the first release would refuse.

use serde_yaml::Value;

use crate::boolean::Boolean;

const BOOLEAN_KEYS: [&str; 5] = ["enabled", "exhaustive", "required", "retry_whole_shard", "warm"];
/// Keys whose own keys are the author's, and may be any word.
const FREE_KEYS: [&str; 3] = ["cases", "env", "vars"];

/// `value` has had its variables expanded.
pub(super) fn has_newer_settings(value: &Value) -> bool {
    match value {
        Value::Sequence(items) => items.iter().any(has_newer_settings),
        Value::Mapping(entries) => entries.iter().any(|(key, value)| {
            let key = key.as_str().unwrap_or_default();
            let items = value.as_sequence().map_or(std::slice::from_ref(value), Vec::as_slice);
            items.iter().filter_map(Value::as_str).any(|word| is_newer(key, word))
                || key == "tune"
                || (key == "cases"
                    && value.as_mapping().is_some_and(|it| it.values().any(Value::is_mapping)))
                || (!FREE_KEYS.contains(&key) && has_newer_settings(value))
        }),
        _ => false,
    }
}

fn is_newer(key: &str, word: &str) -> bool {
    let is_other_spelling = || Boolean::parse(word).is_some() && word.parse::<bool>().is_err();
    matches!((key, word), ("require", "spirv") | ("types", "int8"))
        || (BOOLEAN_KEYS.contains(&key) && is_other_spelling())
}
