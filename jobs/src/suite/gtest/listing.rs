//! Reads the output of `--gtest_list_tests`, which banners may precede and follow.

use std::collections::HashMap;
use std::io::{BufRead, Read};

use super::program::Program;
use crate::selection::MAX_CASES;
use crate::suite::name;
use crate::suite::{Listing, SuiteError};

const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_NAME_BYTES: usize = 4096;
const HELP: &str = "This program contains tests written using Google Test";

pub fn parse(output: &mut dyn BufRead, program: &Program) -> Result<Listing, SuiteError> {
    let mut tests = read_tests(output).map_err(SuiteError)?;
    let mut listing = Listing::default();
    number_namesakes(&mut tests);
    for Test { name, disabled } in tests {
        if disabled && !program.runs_disabled {
            listing.skipped.push((name, "disabled in the program".into()));
        } else {
            listing.names.push(name);
        }
    }
    Ok(listing)
}

struct Test {
    name: String,
    disabled: bool,
}

/// A line that ends in a dot, and the indented lines under it. A banner can have that shape too.
#[derive(Default)]
struct Block {
    heading: String,
    tests: Vec<Test>,
    plain_heading: bool,
    /// It directly follows a real block, or it has a plain heading and a plain test.
    real: bool,
    /// Some other line has come since the heading.
    interrupted: bool,
}

fn read_tests(output: &mut dyn BufRead) -> Result<Vec<Test>, String> {
    let (mut tests, mut block, mut bytes) = (Vec::new(), Block::default(), Vec::new());
    loop {
        bytes.clear();
        let read = output.take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes);
        if read.map_err(|error| format!("cannot read the listing: {error}"))? == 0 {
            block.finish(&mut tests)?;
            return Ok(tests);
        }
        let line = String::from_utf8_lossy(&bytes);
        let line = line.trim_end_matches(['\r', '\n']).trim_start_matches('\u{feff}');
        if line.contains(HELP) {
            return Err("the program printed its help: it does not know a `--gtest_` flag".into());
        }
        let comment =
            line.match_indices('#').map(|(at, _)| line.split_at(at)).find(|(text, rest)| {
                text.ends_with("  ")
                    && (rest.starts_with("# GetParam() =") || rest.starts_with("# TypeParam ="))
            });
        let text = comment.map_or(line, |(text, _)| &text[..text.len() - 2]);
        let plain = |word: &str| comment.is_some() || !word.contains(' ');
        match text.strip_prefix("  ") {
            Some(test) if block.takes(test) => {
                block.real |= block.plain_heading && plain(test);
                let disabled = is_disabled(&block.heading) || is_disabled(test);
                block.tests.push(Test { name: [&block.heading, test].concat(), disabled });
            }
            None if is_heading(text) => {
                let real = block.real && !block.interrupted && !block.tests.is_empty();
                block.finish(&mut tests)?;
                let plain_heading = plain(text);
                block = Block { heading: text.into(), plain_heading, real, ..Block::default() };
            }
            _ => block.interrupted = true,
        }
        if tests.len() + block.tests.len() > MAX_CASES as usize {
            return Err(format!("the program lists more than {MAX_CASES} tests"));
        }
    }
}

impl Block {
    fn takes(&self, test: &str) -> bool {
        let identifier = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'/');
        test.starts_with(|first: char| !first.is_whitespace())
            && (!self.interrupted || test.bytes().all(identifier))
    }

    fn finish(self, tests: &mut Vec<Test>) -> Result<(), String> {
        for test in self.tests.into_iter().filter(|_| self.real) {
            let name = test.name.as_str();
            if name.len() > MAX_NAME_BYTES
                || name.contains(|c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER)
                || name::of_test(name) != name
            {
                return Err(format!(
                    "cannot run the test `{:.200}`: a name is at most {MAX_NAME_BYTES} bytes of \
                     printable UTF-8 without `{}`",
                    name.escape_debug().to_string(),
                    name::NOTE
                ));
            }
            tests.push(test);
        }
        Ok(())
    }
}

fn is_heading(text: &str) -> bool {
    text.strip_suffix('.').is_some_and(|suite| {
        suite.starts_with(|first: char| !first.is_whitespace()) && !suite.ends_with('.')
    })
}

fn is_disabled(part: &str) -> bool {
    part.split('/').any(|word| word.starts_with("DISABLED_"))
}

/// Each keeps its place, since googletest counts them all when it deals out shards.
fn number_namesakes(tests: &mut [Test]) {
    let mut seen = HashMap::with_capacity(tests.len());
    let count = |name| *seen.entry(name).and_modify(|count| *count += 1).or_insert(1u32);
    let numbers: Vec<u32> = tests.iter().map(|test| test.name.as_str()).map(count).collect();
    for (test, number) in tests.iter_mut().zip(numbers).filter(|(_, number)| *number > 1) {
        name::add_note(&mut test.name, number);
    }
}
