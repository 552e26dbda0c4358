//! `${name}` in a job's values.

use std::collections::BTreeMap;

use serde_yaml::Value;

use super::JobError;
use super::yaml::{Document, Place};
use crate::text::suggestion;

pub type Vars = BTreeMap<String, String>;

const BUILD: &str = "build";
const MAX_EXPANDED_BYTES: usize = 16 << 20;

/// The variables in force, and a record of what expanding them has needed.
pub(super) struct Scope<'a> {
    vars: Vars,
    /// `None` where `${build}` has no meaning.
    build: Option<&'a str>,
    pub uses_build: bool,
    expanded_bytes: usize,
}

impl<'a> Scope<'a> {
    /// Later layers win.
    pub fn new(layers: &[&Vars], build: Option<&'a str>) -> Self {
        let vars = layers.iter().flat_map(|&layer| layer.clone()).collect();
        Scope { vars, build, uses_build: false, expanded_bytes: 0 }
    }

    pub fn expand(
        &mut self,
        value: &mut Value,
        place: &Place,
        document: &Document,
    ) -> Result<(), JobError> {
        match value {
            Value::String(text) => {
                *text = self.expand_text(text, false).map_err(|why| document.error(place, why))?;
            }
            Value::Sequence(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.expand(item, &place.join(index), document)?;
                }
            }
            Value::Mapping(entries) => {
                for (key, item) in entries.iter_mut() {
                    // Definitions are expanded where they are used.
                    if let Some(key) =
                        key.as_str().filter(|&key| key != "vars" || !item.is_mapping())
                    {
                        self.expand(item, &place.join(key), document)?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn expand_text(&mut self, text: &str, in_definition: bool) -> Result<String, String> {
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${") {
            expanded.push_str(before);
            if before.ends_with('$') {
                expanded.push('{');
                rest = after;
            } else {
                let (name, after) = after.split_once('}').ok_or("`${` is never closed")?;
                expanded.push_str(&self.value_of(name, in_definition)?);
                rest = after;
            }
        }
        Ok(expanded + rest)
    }

    fn value_of(&mut self, name: &str, in_definition: bool) -> Result<String, String> {
        let value = match (self.build, self.vars.get(name).cloned()) {
            (Some(build), _) if name == BUILD => {
                self.uses_build = true;
                build.to_owned()
            }
            (None, _) if name == BUILD => {
                return Err("`${build}` can be used only in suites".into());
            }
            _ if in_definition => {
                return Err(format!(
                    "a variable's value may use `${{build}}`, but not `${{{name}}}`"
                ));
            }
            (_, Some(definition)) => self.expand_text(&definition, true)?,
            (_, None) => {
                let hint = suggestion(name, self.vars.keys().map(String::as_str).chain([BUILD]));
                return Err(format!(
                    "unknown variable `{name}` (write `$${{` for a plain `${{`){hint}"
                ));
            }
        };
        self.expanded_bytes += value.len();
        if self.expanded_bytes > MAX_EXPANDED_BYTES {
            return Err("variables expand to more than 16 MiB".into());
        }
        Ok(value)
    }
}
