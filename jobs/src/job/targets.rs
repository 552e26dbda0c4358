//! An entry of a `targets:` list: `gfx1151/windows`, or a mapping that says more.

use bytesize::ByteSize;
use serde::Deserialize;
use serde_with::{DisplayFromStr, OneOrMany, serde_as};
use serde_yaml::Value;

use super::yaml::{Document, Place};
use super::{JobError, Vars};
use crate::boolean::Boolean;
use crate::device::Os;
use crate::target::Target;

const MAX_ENTRIES: usize = 100;

#[derive(Clone, Debug)]
pub struct TargetEntry {
    pub target: Target,
    pub required: bool,
    /// Paths or URLs that replace `--build` for this target.
    pub build: Vec<String>,
    pub(super) vars: Vars,
}

impl Default for TargetEntry {
    fn default() -> Self {
        TargetEntry {
            target: Target::default(),
            required: true,
            build: Vec::new(),
            vars: Vars::new(),
        }
    }
}

#[serde_as]
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a target such as gfx1151 or {arch: gfx1151, os: linux}")]
struct Settings {
    #[serde_as(as = "Option<DisplayFromStr>")]
    arch: Option<Target>,
    #[serde_as(as = "Option<DisplayFromStr>")]
    compute_units: Option<u32>,
    os: Option<Os>,
    #[serde(default)]
    labels: Vec<String>,
    #[serde_as(as = "Option<DisplayFromStr>")]
    min_memory: Option<ByteSize>,
    #[serde_as(as = "Option<Boolean>")]
    required: Option<bool>,
    #[serde_as(as = "OneOrMany<_>")]
    #[serde(default)]
    build: Vec<String>,
    #[serde(default)]
    vars: Vars,
}

/// An absent list means every target.
pub(super) fn read(
    document: &Document,
    list: Option<Vec<Value>>,
    place: &Place,
) -> Result<Vec<TargetEntry>, JobError> {
    let Some(list) = list else { return Ok(vec![TargetEntry::default()]) };
    if !(1..=MAX_ENTRIES).contains(&list.len()) {
        let message = format!("give 1 to {MAX_ENTRIES}, or leave the key out for every target");
        return Err(document.error(place, message));
    }
    let mut entries: Vec<TargetEntry> = Vec::new();
    for (index, value) in list.into_iter().enumerate() {
        let place = place.join(index);
        let entry = read_entry(document, value, &place)?;
        if entries.iter().any(|earlier| earlier.target.to_string() == entry.target.to_string()) {
            return Err(document.error(&place, format!("{} is given twice", entry.target)));
        }
        entries.push(entry);
    }
    Ok(entries)
}

fn read_entry(document: &Document, value: Value, place: &Place) -> Result<TargetEntry, JobError> {
    if let Value::String(text) = &value {
        let target = text.parse().map_err(|error| document.error(place, error))?;
        return Ok(TargetEntry { target, ..TargetEntry::default() });
    }
    let settings: Settings = document.read(value, place, &[])?;
    let named = settings.arch.unwrap_or_default();
    let target = Target {
        arch: named.arch,
        compute_units: settings.compute_units.or(named.compute_units),
        os: settings.os.or(named.os),
        labels: settings.labels,
        min_memory_bytes: settings.min_memory.map_or(0, |size| size.as_u64()),
    };
    let required = settings.required.unwrap_or(true);
    Ok(TargetEntry { target, required, build: settings.build, vars: settings.vars })
}
