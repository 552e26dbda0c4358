//! The numbers in a reason: which of them tell causes apart, and how the others vary.

use std::fmt;
use std::ops::Range;

/// The number after one of these says what went wrong, and not by how much.
const CODE_WORDS: [&str; 5] = ["code", "errno", "exception", "signal", "status"];
/// A word of so many hex digits is a digest or an address, which differs from build to build.
const DIGEST_DIGITS: usize = 12;

#[derive(Clone, Copy, PartialEq)]
enum Word {
    Name,
    Code,
    Value,
}

/// Reasons that differ only in a number or an address have one cause. `gfx1151` is neither, and
/// nor is an exit code.
pub fn without_values(reason: &str) -> String {
    words(reason).filter(|(_, kind)| *kind != Word::Value).map(|(at, _)| &reason[at]).collect()
}

/// One text for all the reasons of a cause, such as `error [0.0011 … 9500000] at […]`.
#[derive(Clone, Debug)]
pub struct Heading {
    first: String,
    numbers: Vec<(Range<usize>, Spread)>,
}

#[derive(Clone, Debug)]
enum Spread {
    /// The least and the greatest, as they were written.
    Between(String, String),
    /// They have no order, as addresses do not.
    Various,
}

impl Heading {
    pub fn new(first: &str) -> Heading {
        let number = |(at, _): (Range<usize>, Word)| {
            let text = first[at.clone()].to_owned();
            (at, Spread::Between(text.clone(), text))
        };
        Heading {
            first: first.to_owned(),
            numbers: numbers(first).into_iter().map(number).collect(),
        }
    }

    pub fn add(&mut self, reason: &str) {
        if reason == self.first {
            return;
        }
        let others = numbers(reason);
        if others.len() == self.numbers.len() {
            for ((_, spread), (at, _)) in self.numbers.iter_mut().zip(others) {
                spread.widen(&reason[at]);
            }
            return;
        }
        // Nothing says which number is which.
        for ((_, spread), (_, kind)) in self.numbers.iter_mut().zip(numbers(&self.first)) {
            if kind == Word::Value {
                *spread = Spread::Various;
            }
        }
    }
}

impl fmt::Display for Heading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut end = 0;
        for (at, spread) in &self.numbers {
            f.write_str(&self.first[end..at.start])?;
            match spread {
                Spread::Between(least, greatest) if least == greatest => f.write_str(least)?,
                Spread::Between(least, greatest) => write!(f, "[{least} … {greatest}]")?,
                Spread::Various => f.write_str("[…]")?,
            }
            end = at.end;
        }
        f.write_str(&self.first[end..])
    }
}

impl Spread {
    fn widen(&mut self, text: &str) {
        let Spread::Between(least, greatest) = self else { return };
        match [text, least, greatest].map(str::parse::<f64>) {
            _ if text == least || text == greatest => {}
            [Ok(new), Ok(low), _] if new < low => text.clone_into(least),
            [Ok(new), _, Ok(high)] if new > high => text.clone_into(greatest),
            [Ok(_), Ok(_), Ok(_)] => {}
            _ => *self = Spread::Various,
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = (Range<usize>, Word)> {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.scan("", move |previous, word| {
        let is_digest = word.len() >= DIGEST_DIGITS && word.chars().all(|c| c.is_ascii_hexdigit());
        let kind = match is_digest || word.starts_with(|c: char| c.is_ascii_digit()) {
            false => Word::Name,
            true if CODE_WORDS.iter().any(|code| code.eq_ignore_ascii_case(previous)) => Word::Code,
            true => Word::Value,
        };
        *previous = word;
        let start = word.as_ptr().addr() - text.as_ptr().addr();
        Some((start..start + word.len(), kind))
    })
}

/// `-1.5e-3` is three words, and one number.
fn numbers(text: &str) -> Vec<(Range<usize>, Word)> {
    let mut numbers: Vec<(Range<usize>, Word)> = Vec::new();
    for (at, kind) in words(text).filter(|(_, kind)| *kind != Word::Name) {
        let goes_on = |last: &Range<usize>| match &text[last.end..at.start] {
            "." => true,
            "-" | "+" => text[..last.end].ends_with(['e', 'E']),
            _ => false,
        };
        if let Some((last, _)) = numbers.last_mut().filter(|(last, _)| goes_on(last)) {
            last.end = at.end;
            continue;
        }
        let before_sign = text[..at.start].strip_suffix('-');
        let before_sign = before_sign.filter(|it| !it.ends_with(char::is_alphanumeric));
        numbers.push((before_sign.map_or(at.start, str::len)..at.end, kind));
    }
    numbers
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn heading(reasons: &[&str]) -> String {
        let mut heading = Heading::new(reasons[0]);
        reasons.iter().for_each(|reason| heading.add(reason));
        heading.to_string()
    }

    #[test]
    fn values_do_not_tell_causes_apart_but_names_and_codes_do() {
        let is_one_cause = |a, b| without_values(a) == without_values(b);
        assert!(is_one_cause("got -1.5 at 0x7fa0", "got 20 at 0xbeef"));
        assert!(is_one_cause("in /b/fe3a9c0d11e2/t", "in /b/03a9c0d11e2f/t"));
        assert!(!is_one_cause("no gfx1151 device", "no gfx1250 device"));
        assert!(!is_one_cause("exited with code 1", "exited with code 127"));
        assert!(!is_one_cause("MIOpen Status: 3", "MIOpen Status: 7"));
    }

    #[test]
    fn a_heading_shows_where_values_vary_and_keeps_those_that_do_not() {
        let errors = ["error 0.0011 > 1e-05", "error 9500000 > 1e-05", "error -2.5e-3 > 1e-05"];
        assert_eq!(heading(&errors), "error [-2.5e-3 … 9500000] > 1e-05");
        assert_eq!(
            heading(&["fault at 0x7f in 1-3", "fault at 0xa0 in 1-4"]),
            "fault at […] in 1-[3 … 4]"
        );
        assert_eq!(heading(&["code 2: shape 1, 2", "code 2: shape 1"]), "code 2: shape […], […]");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_its_own_heading_and_takes_any_other(a in "[-+.e 019é]{0,12}", b in "[-+.e 019é]{0,12}") {
            prop_assert_eq!(&heading(&[&a, &a]), &a);
            prop_assert_eq!(without_values(&heading(&[&a, &b])), without_values(&a));
        }
    }
}
