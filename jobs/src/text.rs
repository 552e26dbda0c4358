//! Small helpers for sentences that people read.

use std::fmt::Display;

/// `1 case`, `2 cases`.
pub fn count<N: Display + PartialEq + From<u8>>(number: N, noun: &str) -> String {
    let plural = if number == N::from(1) { "" } else { "s" };
    format!("{number} {noun}{plural}")
}

/// `a, b, c`.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Drops colour codes and replaces other control characters, so that a program's output cannot
/// steer a terminal.
pub fn printable(text: &str) -> String {
    let is_unsafe = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    console::strip_ansi_codes(text).replace(is_unsafe, "\u{fffd}")
}

/// Outside text as one line of bounded length.
pub fn one_line(text: &str, max_chars: usize) -> String {
    let line = printable(text.trim()).replace(['\n', '\t'], " ");
    match line.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

/// A word as a POSIX shell must be given it.
pub fn quoted(word: &str) -> String {
    let word = printable(word);
    shlex::try_quote(&word).map_or_else(|_| String::new(), |quoted| quoted.into_owned())
}

/// An error and its causes on one line.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    causes.fold(error.to_string(), |text, cause| {
        let cause = cause.to_string();
        if text.contains(&cause) { text } else { format!("{text}: {cause}") }
    })
}

/// `; did you mean X?` if one of `known` is close to `word`, and otherwise nothing.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let scored = known.into_iter().map(|other| (strsim::damerau_levenshtein(word, other), other));
    match scored.min() {
        Some((distance, other)) if distance <= word.len().div_ceil(3) => {
            format!("; did you mean `{other}`?")
        }
        _ => String::new(),
    }
}

/// A length of time as people write it.
pub fn span(seconds: f64) -> String {
    match seconds.round() as u64 {
        _ if seconds < 0.9995 => format!("{:.0} ms", seconds * 1e3),
        ..60 => format!("{seconds:.1} s"),
        whole @ ..3600 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole / 60 % 60),
    }
}
