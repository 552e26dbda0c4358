//! Undoes what terminals, mail programs, Markdown and web pages do to a line of a command.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// Each pattern and what it was before, in the order to apply them.
const REPAIRS: [(&str, &str); 11] = [
    // Colours, and characters with no width.
    (r"\x1b\[[0-9;?]*[A-Za-z]|[\u{ad}\u{200b}-\u{200f}\u{2060}\u{feff}]", ""),
    (r"&nbsp;|</?(?:br|code|pre|td|tr|li|p) ?/?>", " "),
    ("&gt;", ">"),
    ("&amp;", "&"),
    (r"&quot;|&#39;|[\u{2018}-\u{201f}]", "\""),
    // Editors make one dash of the two hyphens before a long flag.
    (r"(^|\s)[\u{2010}-\u{2015}\u{2212}]([a-z]\w)", "$1--$2"),
    (r"[\u{2010}-\u{2015}\u{2212}\u{fe63}\u{ff0d}]", "-"),
    // Markdown's and JSON's escapes, and Markdown's bold.
    (r#"\\([-_*"])"#, "$1"),
    (r"\*\*", ""),
    // The only comment that a shell allows in the middle of a command.
    ("`#[^`]*`", ""),
    // Quoting in mail, and the prompts with which shells ask for the rest of a command.
    (r"^(?:(?:[a-z]*>|More\?|\.\.\.)\s*)+", ""),
];

pub(crate) fn repair(line: &str) -> Cow<'_, str> {
    static PATTERNS: LazyLock<[Regex; REPAIRS.len()]> =
        LazyLock::new(|| REPAIRS.map(|(pattern, _)| Regex::new(pattern).expect("it is valid")));
    let mut line = Cow::from(line);
    for (pattern, (_, original)) in PATTERNS.iter().zip(REPAIRS) {
        if let Cow::Owned(repaired) = pattern.replace_all(&line, original) {
            line = repaired.trim().to_owned().into();
        }
    }
    line
}

/// The line without the mark that continues it in a POSIX shell, PowerShell or cmd, if it has one.
pub(super) fn continued(line: &str) -> Option<&str> {
    let marked = [" `", " ^"].into_iter().find_map(|mark| line.strip_suffix(mark));
    marked.or_else(|| line.ends_with('\\').then(|| line.trim_end_matches('\\')))
}

/// Splits a command as a shell, Python or JSON may have written it, up to the end of its sentence.
pub(super) fn words(command: &str) -> Vec<&str> {
    let is_gap = |it: char| it.is_whitespace() || "\"'`,[]()".contains(it);
    let mut words = Vec::new();
    let mut pieces = command.split(is_gap).filter(|it| !it.is_empty()).peekable();
    while let Some(word) = pieces.next() {
        if word == "\\" {
            // Continued lines that were joined, perhaps with their prompts.
            pieces.next_if_eq(&">");
        } else if let Some((flag, value)) = word.split_once('=').filter(|_| word.starts_with("--"))
        {
            words.extend([flag, value]);
        } else if let Some(at) = word.find([';', '|']).filter(|&at| at > 0) {
            words.extend([&word[..at], &word[at..]]);
        } else {
            let full_stop = word.strip_suffix('.').filter(|_| pieces.peek().is_none());
            words.push(full_stop.filter(|it| !it.ends_with('.')).unwrap_or(word));
        }
    }
    words.pop_if(|word| word.is_empty());
    words
}
