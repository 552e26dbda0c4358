//! googletest's filter language: `wanted:wanted-unwanted:unwanted`, with `*` and `?` and no escape.

use std::fmt;

use wildmatch::WildMatch;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// None stands for every test.
    pub positive: Vec<String>,
    pub negative: Vec<String>,
}

impl Filter {
    pub fn parse(text: &str) -> Result<Filter, String> {
        let patterns = |text: &str| -> Vec<String> {
            text.split(':').map(str::trim).filter(|p| !p.is_empty()).map(String::from).collect()
        };
        let (positive, negative) = text.split_once('-').unwrap_or((text, ""));
        let (mut positive, negative) = (patterns(positive), patterns(negative));
        if let Some(bad) = positive.iter().chain(&negative).find(|p| p.contains(char::is_control)) {
            return Err(format!("{bad:?} holds a control character; patterns are joined by `:`"));
        }
        if positive.iter().any(|pattern| pattern == "*") {
            positive.clear();
        }
        Ok(Filter { positive, negative })
    }

    /// The tests that both select, which one filter can say only if one of them merely excludes.
    pub fn and(mut self, other: &Filter) -> Option<Filter> {
        if !self.positive.is_empty() && !other.positive.is_empty() {
            return None;
        }
        self.positive.extend_from_slice(&other.positive);
        self.negative.extend_from_slice(&other.negative);
        Some(self)
    }

    /// A test of whether the positive patterns select everything that another pattern does. That
    /// one has no `*` but at its end.
    pub fn includer(&self) -> impl Fn(&str) -> bool {
        let wildcards = self.positive.iter().filter(|pattern| is_wildcard(pattern));
        let own: Vec<_> = wildcards.map(|p| (WildMatch::new(p), p.ends_with('*'))).collect();
        move |pattern| {
            let stem = pattern.strip_suffix('*');
            self.positive.is_empty()
                || own.iter().any(|(own, open)| {
                    (*open || stem.is_none()) && own.matches(stem.unwrap_or(pattern))
                })
        }
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.positive.as_slice() {
            [] => f.write_str("*")?,
            patterns => f.write_str(&patterns.join(":"))?,
        }
        match self.negative.as_slice() {
            [] => Ok(()),
            patterns => write!(f, "-{}", patterns.join(":")),
        }
    }
}

pub fn is_wildcard(pattern: &str) -> bool {
    pattern.bytes().any(|byte| matches!(byte, b'*' | b'?'))
}

/// Whether a byte means itself in a filter, in a flag file and on any system's command line.
pub fn is_literal(byte: u8) -> bool {
    byte.is_ascii_graphic() && !matches!(byte, b'*' | b'?' | b':' | b'-' | b'"' | b'\\')
}

/// A pattern for this text, with `?` for each byte that cannot be written.
pub fn spell(text: &[u8]) -> String {
    text.iter().map(|&byte| if is_literal(byte) { char::from(byte) } else { '?' }).collect()
}
