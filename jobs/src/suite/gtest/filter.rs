//! googletest's filter language: `wanted:wanted-unwanted:unwanted`, with `*` and `?` and no escape.

use std::collections::BTreeSet;
use std::fmt;

use wildmatch::WildMatch;

const MAX_INTERSECTION_STEPS: usize = 1_000_000;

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

    /// The tests that both select.
    pub fn and(mut self, other: &Filter) -> Result<Filter, String> {
        self.negative.extend_from_slice(&other.negative);
        if self.positive.is_empty() || other.positive.is_empty() {
            self.positive.extend_from_slice(&other.positive);
        } else {
            self.positive = intersect(&self.positive, &other.positive)
                .ok_or("the command's own filter and `filter` are too intricate to combine")?;
            if self.positive.is_empty() {
                self.negative = vec!["*".into()];
            }
        }
        Ok(self)
    }

    /// A test of whether the filter selects a name.
    pub fn matcher(&self) -> impl Fn(&str) -> bool + use<> {
        let [positive, negative] = [&self.positive, &self.negative]
            .map(|patterns| Vec::from_iter(patterns.iter().map(|pattern| WildMatch::new(pattern))));
        move |name| {
            let is_among = |patterns: &[WildMatch]| patterns.iter().any(|it| it.matches(name));
            (positive.is_empty() || is_among(&positive)) && !is_among(&negative)
        }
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

/// Patterns for the names that match both a left and a right one: each way to lay one over the
/// other. `None` if there are too many ways.
fn intersect(left: &[String], right: &[String]) -> Option<Vec<String>> {
    let mut pairs = left.iter().flat_map(|a| right.iter().map(|b| (a.as_bytes(), b.as_bytes())));
    let (mut open, mut found) = (Vec::new(), BTreeSet::new());
    for _ in 0..MAX_INTERSECTION_STEPS {
        let Some((done, pair)) = open.pop().or_else(|| Some((Vec::new(), pairs.next()?))) else {
            return Some(found.into_iter().collect());
        };
        let with = |bytes: &[u8]| [done.as_slice(), bytes].concat();
        match pair {
            ([], rest @ []) | ([b'*'], rest) | (rest, [b'*']) => {
                found.insert(String::from_utf8_lossy(&with(rest)).into_owned());
            }
            (a @ [b'*', after_a @ ..], b @ [b'*', after_b @ ..]) => {
                open.extend([(with(b"*"), (after_a, b)), (with(b"*"), (a, after_b))]);
            }
            (star @ [b'*', after @ ..], other) | (other, star @ [b'*', after @ ..]) => {
                open.push((with(b""), (after, other)));
                open.extend(other.split_first().map(|(&byte, rest)| (with(&[byte]), (star, rest))));
            }
            ([b'?', a @ ..], [byte, b @ ..]) | ([byte, a @ ..], [b'?', b @ ..]) => {
                open.push((with(&[*byte]), (a, b)));
            }
            ([x, a @ ..], [y, b @ ..]) if x == y => open.push((with(&[*x]), (a, b))),
            _ => {}
        }
    }
    None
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
