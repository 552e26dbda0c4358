//! A YAML document whose errors name their line, even those found long after parsing.

use std::cell::Cell;
use std::fmt;

use serde::de::{
    self, DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor,
};
use serde::{Deserialize, Deserializer};
use serde_path_to_error::Segment;
use serde_yaml::{Mapping, Value};

use super::JobError;
use crate::text::suggestion;

pub const MAX_BYTES: usize = 1 << 20;
const MAX_NESTING: usize = 64;
/// Bounds what aliases can multiply a document to.
const MAX_EXPANDED_BYTES: usize = 8 * MAX_BYTES;

/// The keys and indices that lead from the root to a value.
#[derive(Clone, Debug, Default)]
pub(super) struct Place(Vec<String>);

impl Place {
    pub fn join(&self, step: impl ToString) -> Place {
        Place(self.0.iter().cloned().chain([step.to_string()]).collect())
    }
}

#[derive(Debug)]
pub(super) struct Document {
    file: String,
    text: String,
    /// Every scalar but null is a string as it was written, so that `6.10` stays `6.10`.
    pub root: Value,
}

impl Document {
    pub fn parse(file: &str, text: &str) -> Result<Document, JobError> {
        let text = text.trim_start_matches('\u{feff}');
        let refuse = |line, message| JobError { file: file.to_owned(), line, message };
        if text.len() > MAX_BYTES {
            return Err(refuse(1, "a job file may hold at most 1 MiB".into()));
        }
        if let Some(line) = line_nested_too_deep(text) {
            return Err(refuse(line, format!("nested more than {MAX_NESTING} levels deep")));
        }
        let reader = || serde_yaml::Deserializer::from_str(text);
        let parsed = Shape { budget: &Cell::new(MAX_EXPANDED_BYTES) }
            .deserialize(reader())
            .and_then(|shape| AsWritten(&shape).deserialize(reader()))
            .and_then(|mut root| root.apply_merge().map(|()| root));
        match parsed {
            Ok(root) => Ok(Document { file: file.to_owned(), text: text.to_owned(), root }),
            Err(error) => {
                let line = error.location().map_or(1, |at| at.line());
                // The parser may notice only on the next line.
                let mut near = [line, line.saturating_sub(1)].into_iter();
                let named = near.find_map(|line| Some(refuse(line, false_space(text, line)?)));
                Err(named.unwrap_or_else(|| refuse(line, error.to_string())))
            }
        }
    }

    /// `siblings` are the keys that another reader takes from the same mapping.
    pub fn read<T: DeserializeOwned>(
        &self,
        value: Value,
        place: &Place,
        siblings: &[&str],
    ) -> Result<T, JobError> {
        serde_path_to_error::deserialize(value).map_err(|error| {
            let inner = error.path().iter().fold(place.clone(), |place, step| match step {
                Segment::Seq { index } => place.join(index),
                Segment::Map { key } => place.join(key),
                Segment::Enum { .. } | Segment::Unknown => place,
            });
            let siblings = if inner.0.len() == place.0.len() + 1 { siblings } else { &[] };
            self.error(&inner, in_authors_words(&error.into_inner().to_string(), siblings))
        })
    }

    pub fn error(&self, place: &Place, message: impl fmt::Display) -> JobError {
        // A value that a merge key brought in has no line of its own; its parent has.
        let line = (0..=place.0.len()).rev().find_map(|depth| self.line_of(&place.0[..depth]));
        let message = match place.0.iter().rfind(|step| step.parse::<usize>().is_err()) {
            Some(key) if !message.to_string().contains(&format!("`{key}`")) => {
                format!("{key}: {message}")
            }
            _ => message.to_string(),
        };
        JobError { file: self.file.clone(), line: line.unwrap_or(1), message }
    }

    /// The parser gives positions only with errors, so this walks to the place and fails there.
    fn line_of(&self, steps: &[String]) -> Option<usize> {
        let failure = FailAt(steps).deserialize(serde_yaml::Deserializer::from_str(&self.text));
        Some(failure.err()?.location()?.line())
    }
}

/// Names a character that looks like a space in a line's indentation, and that YAML does not
/// take for one. The parser's own message describes only what came of it.
fn false_space(text: &str, line: usize) -> Option<String> {
    let text = text.lines().nth(line.checked_sub(1)?)?;
    let mut indentation = text.chars().take_while(|it| it.is_whitespace() || *it == '-');
    let name = match indentation.find(|it| !matches!(it, ' ' | '-'))? {
        '\t' => "a tab".to_owned(),
        other => format!("a special space (U+{:04X})", u32::from(other)),
    };
    Some(format!("this line is indented with {name}; YAML allows only plain spaces"))
}

/// The parser takes quadratic time over open brackets, so they are counted first.
fn line_nested_too_deep(text: &str) -> Option<usize> {
    let mut depth = 0usize;
    let too_deep = |line: &str| {
        line.bytes().any(|byte| {
            match byte {
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
            depth > MAX_NESTING
        })
    };
    text.lines().position(too_deep).map(|index| index + 1)
}

fn in_authors_words(message: &str, siblings: &[&str]) -> String {
    if !message.starts_with("unknown ") {
        return message
            .replace("missing field", "missing key")
            .replace("invalid type: unit value", "no value given")
            .replace("invalid type: ", "found ")
            .replace("sequence", "list");
    }
    let mut quoted = message.split('`').skip(1).step_by(2);
    let word = quoted.next().unwrap_or_default();
    if let Some(space) = word.chars().find(|it| it.is_whitespace() && !it.is_ascii()) {
        let code = u32::from(space);
        return format!("`{word}` holds a special space (U+{code:04X}); use plain spaces");
    }
    let hint = suggestion(word, quoted.chain(siblings.iter().copied()));
    let message =
        message.replace("unknown field", "unknown key").replace("unknown variant", "unknown value");
    match message.split_once(", expected") {
        Some((unknown, _)) if !hint.is_empty() => format!("{unknown}{hint}"),
        _ => message,
    }
}

/// Reads a document's structure within a budget, leaving its scalars empty.
#[derive(Clone, Copy)]
struct Shape<'a> {
    budget: &'a Cell<usize>,
}

impl Shape<'_> {
    fn spend<E: de::Error>(self, bytes: usize, value: Value) -> Result<Value, E> {
        let left = self.budget.get().checked_sub(bytes + 8);
        self.budget.set(left.ok_or_else(|| E::custom("aliases expand the job beyond 8 MiB"))?);
        Ok(value)
    }
}

impl<'de> DeserializeSeed<'de> for Shape<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Value, D::Error> {
        reader.deserialize_any(self)
    }
}

macro_rules! visit_scalars {
    ($($visit:ident($type:ty)),*) => {$(
        fn $visit<E: de::Error>(self, _: $type) -> Result<Value, E> {
            self.visit_str("")
        }
    )*};
}

impl<'de> Visitor<'de> for Shape<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value without a `!` tag")
    }

    visit_scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));
    visit_scalars!(visit_i128(i128), visit_u128(u128));

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        self.spend(text.len(), Value::String(String::new()))
    }

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        self.spend(0, Value::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<Value, E> {
        self.visit_unit()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let items = std::iter::from_fn(|| items.next_element_seed(self).transpose());
        self.spend(0, Value::Sequence(items.collect::<Result<_, _>>()?))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut mapping = Mapping::new();
        while let Some(key) = entries.next_key_seed(NewKey(&mapping))? {
            let value = entries.next_value_seed(self)?;
            let value = self.spend(key.len(), value)?;
            mapping.insert(Value::String(key), value);
        }
        self.spend(0, Value::Mapping(mapping))
    }
}

/// A key that is not yet in the mapping. Failing inside the visitor gives the repeat's own line.
struct NewKey<'a>(&'a Mapping);

impl<'de> DeserializeSeed<'de> for NewKey<'_> {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<String, D::Error> {
        reader.deserialize_str(self)
    }
}

impl Visitor<'_> for NewKey<'_> {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<String, E> {
        if self.0.contains_key(key) {
            return Err(E::custom(format!("`{key}` is given twice")));
        }
        Ok(key.to_owned())
    }
}

/// Reads a document of a known [`Shape`], asking for each scalar as text.
struct AsWritten<'a>(&'a Value);

impl<'de> DeserializeSeed<'de> for AsWritten<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Value, D::Error> {
        match self.0 {
            Value::Sequence(_) | Value::Mapping(_) => reader.deserialize_any(self),
            Value::Null => IgnoredAny::deserialize(reader).map(|_| Value::Null),
            _ => String::deserialize(reader).map(Value::String),
        }
    }
}

impl<'de> Visitor<'de> for AsWritten<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or a mapping")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let shapes = self.0.as_sequence().into_iter().flatten();
        let items =
            shapes.filter_map(|shape| items.next_element_seed(AsWritten(shape)).transpose());
        items.collect::<Result<_, _>>().map(Value::Sequence)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut mapping = Mapping::new();
        while let Some(key) = entries.next_key::<String>()? {
            let value = entries.next_value_seed(AsWritten(&self.0[&key]))?;
            mapping.insert(Value::String(key), value);
        }
        Ok(Value::Mapping(mapping))
    }
}

/// Fails at the value that the steps lead to, or at its key if it has one.
struct FailAt<'a>(&'a [String]);

impl<'de> DeserializeSeed<'de> for FailAt<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for FailAt<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("to fail here")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let (step, rest) = self.0.split_first().ok_or_else(|| de::Error::custom("here"))?;
        for _ in 0..step.parse().unwrap_or(0usize) {
            items.next_element::<IgnoredAny>()?;
        }
        items.next_element_seed(FailAt(rest))?;
        while items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let (step, rest) = self.0.split_first().ok_or_else(|| de::Error::custom("here"))?;
        let last_step = rest.is_empty().then(|| (Value::from(step.as_str()), Value::Null));
        let fatal_keys = Mapping::from_iter(last_step);
        while let Some(key) = entries.next_key_seed(NewKey(&fatal_keys))? {
            if key == *step {
                entries.next_value_seed(FailAt(rest))?;
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
