//! Shortens a line of output so that a message can quote it.

/// A line of output, fit to stand in a reason.
pub fn quote(line: &str) -> String {
    line.trim().chars().filter(|character| !character.is_control()).take(300).collect()
}
