//! One Catch2 program, and the commands that list and run its tests.

use std::io::Read;
use std::sync::LazyLock;

use html_escape::decode_html_entities;
use indexmap::IndexSet;
use regex::Regex;

use super::reader::Catch2Reader;
use crate::result::CaseIndex;
use crate::suite::{Answer, Asker, Command, Launch, ListError, Listing, SuiteError};

/// Any other option is taken to have a value, as a program's own may.
const SWITCHES: [&str; 15] = [
    "-#",
    "-a",
    "-b",
    "-e",
    "-i",
    "-s",
    "--abort",
    "--allow-running-no-tests",
    "--benchmark-no-analysis",
    "--break",
    "--filenames-as-tags",
    "--invisibles",
    "--nothrow",
    "--skip-benchmarks",
    "--success",
];
/// These would hide the results, or change their order.
const DROPPED: [&str; 7] = ["-o", "-r", "-v", "--order", "--out", "--reporter", "--verbosity"];
/// These choose tests, which the listing has then done.
const CHOOSING: [&str; 4] = ["-f", "--input-file", "--shard-count", "--shard-index"];
const NOT_HIDDEN: &str = "~[.]";

static NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("<Name>([^<]*)</Name>").expect("it is valid"));
/// How version 2 ends its listing, whichever reporter is asked for.
static COUNT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^([0-9]+) (matching )?test case").expect("it is valid"));

pub struct Program {
    /// With no argument that selects tests.
    bare: Command,
    choosing: Vec<String>,
    /// Catch2's test specification.
    filter: Vec<String>,
}

impl Program {
    pub fn new(mut bare: Command) -> Program {
        let (mut choosing, mut filter) = (Vec::new(), Vec::new());
        let mut words = std::mem::take(&mut bare.args).into_iter().peekable();
        while let Some(word) = words.next() {
            if !word.starts_with('-') {
                filter.push(word);
                continue;
            }
            let option = word.split(['=', ':']).next().unwrap_or_default().to_owned();
            let has_value = option == word && !SWITCHES.contains(&&*option);
            let value = words.next_if(|next| has_value && !next.starts_with('-'));
            if CHOOSING.contains(&&*option) {
                choosing.extend([word].into_iter().chain(value));
            } else if !DROPPED.contains(&&*option) {
                bare.args.extend([word].into_iter().chain(value));
            }
        }
        Program { bare, choosing, filter }
    }

    /// The one test that the filter names, if it is as plain as that.
    pub fn only_test(&self) -> Option<String> {
        let [filter] = self.filter.as_slice() else { return None };
        let name = unescaped(filter).map(|(letter, is_escaped)| {
            (is_escaped || !"*,[~\"".contains(letter)).then_some(letter)
        });
        name.collect()
    }

    pub fn list(&self, asker: &mut dyn Asker) -> Result<Listing, ListError> {
        let mut ask = |question: &[&str]| {
            let mut command = self.bare.clone();
            command.args.extend(self.choosing.iter().chain(&self.filter).cloned());
            command.args.extend(["--order", "decl"].iter().chain(question).map(|&it| it.into()));
            let mut answer = asker.ask(command)?;
            Ok::<_, ListError>((text_of(&mut answer)?, answer))
        };
        let (text, answer) = ask(&["--list-tests", "--reporter", "xml"])?;
        // Version 2 exits with the number of tests.
        if let Some(count) = COUNT.captures_iter(&text).last().and_then(|it| it[1].parse().ok()) {
            let (text, _) = ask(&["--list-test-names-only"])?;
            return Ok(listing_of(last_lines(&text, count)));
        }
        answer.success()?;
        if !text.contains("<MatchingTests") {
            return Err(SuiteError("it gave no listing; is it a Catch2 program?".into()).into());
        }
        let names = NAME.captures_iter(&text).map(|it| decode_html_entities(&it[1]).into_owned());
        Ok(listing_of(names))
    }

    pub fn launch(&self, case: CaseIndex, name: &str) -> Launch {
        let escape = |letter: char| {
            letter.is_ascii_punctuation().then_some('\\').into_iter().chain([letter])
        };
        let quoted = format!("\"{}\"", String::from_iter(name.chars().flat_map(escape)));
        let choices = self.alternatives().into_iter().map(|rest| format!("{quoted} {rest}"));
        let mut command = self.bare.clone();
        command.args.extend([Vec::from_iter(choices).join(","), "--reporter".into(), "xml".into()]);
        let reader = Box::new(Catch2Reader::new(case, name));
        Launch { cases: vec![case], commands: vec![command], reader }
    }

    /// The parts of the filter between its commas, any one of which selects a test.
    fn alternatives(&self) -> Vec<String> {
        let mut all = vec![String::new()];
        for (letter, is_escaped) in unescaped(&self.filter.join(" ")) {
            match all.last_mut() {
                Some(last) if is_escaped => last.extend(['\\', letter]),
                Some(last) if letter != ',' => last.push(letter),
                _ => all.push(String::new()),
            }
        }
        if self.filter.is_empty() && self.choosing.is_empty() {
            vec![NOT_HIDDEN.into()]
        } else {
            all
        }
    }
}

/// Each letter, and whether a backslash stood before it.
fn unescaped(text: &str) -> impl Iterator<Item = (char, bool)> {
    let mut letters = text.chars();
    std::iter::from_fn(move || match letters.next()? {
        '\\' => Some((letters.next()?, true)),
        letter => Some((letter, false)),
    })
}

fn text_of(answer: &mut Answer) -> Result<String, SuiteError> {
    let mut bytes = Vec::new();
    let read = answer.stdout.read_to_end(&mut bytes);
    read.map_err(|error| SuiteError(format!("cannot read the listing: {error}")))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// A banner may come first. A name that begins with `#` is quoted.
fn last_lines(text: &str, count: usize) -> impl Iterator<Item = String> {
    let lines = text.lines().skip(text.lines().count().saturating_sub(count));
    lines.map(|line| {
        let quoted = line.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        quoted.filter(|name| name.starts_with('#')).unwrap_or(line).to_owned()
    })
}

/// Tests of one name and different tags cannot be run apart, so they are one case.
fn listing_of(names: impl Iterator<Item = String>) -> Listing {
    Vec::from_iter(IndexSet::<String>::from_iter(names)).into()
}
