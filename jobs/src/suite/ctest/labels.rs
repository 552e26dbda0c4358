//! Picks ctest entries by their labels, as TheRock's test runner does.

use std::collections::BTreeSet;

use super::script::Entry;
use crate::text;

const ARCH_LABEL: &str = "ex_gpu_";

/// Whether `category` has each entry on this architecture. It must have some.
pub fn pick(entries: &[Entry], category: Option<&str>, arch: &str) -> Result<Vec<bool>, String> {
    let labels: BTreeSet<&str> = entries.iter().flat_map(|entry| entry.list("LABELS")).collect();
    if let Some(category) = category.filter(|category| !labels.contains(category)) {
        let known = text::list(labels.iter().filter(|label| !label.starts_with(ARCH_LABEL)));
        return Err(format!("no entry has the label `{category}`; there are: {known}"));
    }
    let arch_label = arch_label(arch, &labels);
    let picked = Vec::from_iter(entries.iter().map(|entry| {
        belongs(&Vec::from_iter(entry.list("LABELS")), category, arch_label.as_deref())
    }));
    if !picked.contains(&true) {
        let wanted = text::list(category.into_iter().chain(arch_label.as_deref()));
        return Err(format!("no entry is for {arch} with the labels [{wanted}]"));
    }
    Ok(picked)
}

/// The most specific label that the build has for an architecture: gfx1151, gfx115X, gfx11X.
pub fn arch_label(arch: &str, labels: &BTreeSet<&str>) -> Option<String> {
    let stems = ("gfx11".len()..arch.len()).rev().filter_map(|end| arch.get(..end));
    let names = [arch.to_owned()].into_iter().chain(stems.map(|stem| format!("{stem}X")));
    names.map(|name| format!("{ARCH_LABEL}{name}")).find(|label| labels.contains(label.as_str()))
}

/// Whether an entry with these labels is picked.
pub fn belongs(
    labels: &[impl AsRef<str>],
    category: Option<&str>,
    arch_label: Option<&str>,
) -> bool {
    let has = |wanted: &str| labels.iter().any(|label| label.as_ref() == wanted);
    let in_category = |category| {
        has(category)
            && !has(&format!("{category}_exclude"))
            && !has(&format!("{category}_therock_ci_exclude"))
    };
    let for_any_arch = || !labels.iter().any(|label| label.as_ref().starts_with(ARCH_LABEL));
    category.is_none_or(in_category) && arch_label.map_or_else(for_any_arch, has)
}
