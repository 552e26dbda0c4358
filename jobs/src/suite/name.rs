//! A case's name: its harness's name for the test, then notes where that alone is not unique.
//! `Suite.Test # ENTRY` is also in an earlier ctest entry; `Suite.Test # 2` is a namesake.

use std::fmt::Display;

pub const NOTE: &str = " # ";

pub(super) fn add_note(case: &mut String, note: impl Display) {
    *case += &format!("{NOTE}{note}");
}

pub(super) fn of_test(case: &str) -> &str {
    // Looking for one character first is several times faster, and nearly always the end of it.
    if case.contains('#') { case.split(NOTE).next().unwrap_or(case) } else { case }
}

pub(super) fn entry(case: &str) -> Option<&str> {
    case.split(NOTE).nth(1).filter(|note| note.parse::<u32>().is_err())
}

/// Today's name for a case of the first release, which noted the entry wherever there were several.
pub fn without_entry(case: &str) -> Option<String> {
    Some(case.replacen(&format!("{NOTE}{}", entry(case)?), "", 1))
}

pub(super) fn of_suite(test: &str) -> &str {
    test.split_once('.').map_or(test, |(suite, _)| suite)
}
