//! A case's name: googletest's name for the test, then notes where that alone is not unique.
//! `Suite.Test # ENTRY` comes from one of several ctest entries; `Suite.Test # 2` is a namesake.

use std::fmt::Display;

pub const NOTE: &str = " # ";

pub fn add_note(case: &mut String, note: impl Display) {
    *case += &format!("{NOTE}{note}");
}

pub fn of_test(case: &str) -> &str {
    // Looking for one character first is several times faster, and nearly always the end of it.
    if case.contains('#') { case.split(NOTE).next().unwrap_or(case) } else { case }
}

pub fn entry(case: &str) -> Option<&str> {
    case.split(NOTE).nth(1)
}

pub fn of_suite(test: &str) -> &str {
    test.split_once('.').map_or(test, |(suite, _)| suite)
}
