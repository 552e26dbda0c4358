//! The table that gives a line of output its label.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::LazyLock;

use regex::bytes::{RegexSet, RegexSetBuilder};
use serde::de::value::{self, StrDeserializer};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_with::DeserializeFromStr;

use super::sequence::{Progress, Sequence};
use super::{Context, Fault};

const MAX_FILE_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug)]
pub struct Signatures {
    builtin: Table,
    site: Option<Table>,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct SignatureError {
    path: PathBuf,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(transparent)]
    Read(#[from] io::Error),
    #[error("a file of signatures holds at most {} KiB", MAX_FILE_BYTES >> 10)]
    TooLarge,
    #[error("a sequence's `lines` needs two patterns or more")]
    ShortSequence,
    #[error(transparent)]
    Yaml(#[from] serde_yaml::Error),
    #[error(transparent)]
    Patterns(#[from] regex::Error),
}

impl Signatures {
    pub fn builtin() -> Signatures {
        static BUILTIN: LazyLock<Table> = LazyLock::new(|| {
            Table::parse(include_str!("signatures.yaml")).expect("the built-in table is valid")
        });
        Signatures { builtin: BUILTIN.clone(), site: None }
    }

    /// The built-in table and a site's own, which has the last word on the lines that it matches.
    pub fn with_file(path: impl AsRef<Path>) -> Result<Signatures, SignatureError> {
        let path = path.as_ref();
        let site =
            Table::read(path).map_err(|cause| SignatureError { path: path.to_owned(), cause })?;
        Ok(Signatures { site: Some(site), ..Signatures::builtin() })
    }

    /// The fault that a line shows by itself, if any; never [`Fault::Benign`].
    pub fn classify(&self, line: &str) -> Option<Fault> {
        self.classify_next(&mut Context::default(), line)
    }

    /// The same for the next line of a log, which may complete a signature of several lines.
    pub fn classify_next(&self, context: &mut Context, line: &str) -> Option<Fault> {
        let site = self.site.as_ref().and_then(|table| table.label(&mut context.site, line));
        let label = site.or_else(|| self.builtin.label(&mut context.builtin, line));
        label.filter(|&fault| fault != Fault::Benign)
    }
}

#[derive(Clone, Debug)]
struct Table {
    patterns: RegexSet,
    /// One for each pattern; `None` for a part of a sequence.
    labels: Vec<Option<Fault>>,
    sequences: Vec<Sequence>,
}

impl Table {
    fn read(path: &Path) -> Result<Table, Cause> {
        let text = io::read_to_string(File::open(path)?.take(MAX_FILE_BYTES + 1))?;
        if text.len() as u64 > MAX_FILE_BYTES {
            return Err(Cause::TooLarge);
        }
        Table::parse(text.trim_start_matches('\u{feff}'))
    }

    fn parse(text: &str) -> Result<Table, Cause> {
        let groups = serde_yaml::from_str::<Option<Groups>>(text)?.unwrap_or_default();
        let mut patterns: Vec<_> =
            groups.patterns.iter().map(|(label, pattern)| (Some(*label), &*pattern.0)).collect();
        let mut sequences = Vec::new();
        for Lines { label, lines, until, within } in &groups.sequences {
            if lines.len() < 2 {
                return Err(Cause::ShortSequence);
            }
            let steps = patterns.len()..patterns.len() + lines.len();
            patterns.extend(lines.iter().chain(until).map(|it| (None, &*it.0)));
            let until = until.as_ref().map(|_| steps.end);
            sequences.push(Sequence { label: label.0, steps, until, within: *within });
        }
        let (labels, patterns): (Vec<_>, Vec<_>) = patterns.into_iter().unzip();
        Ok(Table { patterns: compile(&patterns)?, labels, sequences })
    }

    fn label(&self, progress: &mut Vec<Progress>, line: &str) -> Option<Fault> {
        // Nearly every line matches nothing, and asking that alone allocates nothing.
        let line = line.as_bytes();
        let matches = self.patterns.is_match(line).then(|| self.patterns.matches(line));
        if matches.is_some() {
            progress.resize_with(self.sequences.len(), Progress::default);
        }
        let matched = |pattern| matches.as_ref().is_some_and(|all| all.matched(pattern));
        let alone = matches.iter().flatten().filter_map(|pattern| self.labels[pattern]);
        let sequences = self.sequences.iter().zip(progress);
        let completed = sequences.filter_map(|(sequence, at)| sequence.advance(at, matched));
        alone.chain(completed).min_by_key(|&label| (label != Fault::Benign, label))
    }
}

/// Without Unicode classes the whole table runs as one automaton, a step a byte.
fn compile(patterns: &[&str]) -> Result<RegexSet, regex::Error> {
    RegexSetBuilder::new(patterns).unicode(false).dfa_size_limit(16 << 20).build()
}

#[derive(Default)]
struct Groups {
    patterns: Vec<(Fault, Pattern)>,
    sequences: Vec<Lines>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Lines {
    label: Label,
    lines: Vec<Pattern>,
    until: Option<Pattern>,
    within: u16,
}

/// By hand, so that a key which is written twice loses nothing.
impl<'de> Deserialize<'de> for Groups {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Groups, D::Error> {
        deserializer.deserialize_map(Groups::default())
    }
}

impl<'de> Visitor<'de> for Groups {
    type Value = Groups;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of labels to patterns")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Groups, A::Error> {
        while let Some(key) = map.next_key()? {
            match key {
                Key::Sequences => self.sequences.extend(map.next_value::<Vec<Lines>>()?),
                Key::Label(Label(label)) => {
                    let patterns = map.next_value::<Vec<Pattern>>()?;
                    self.patterns.extend(patterns.into_iter().map(|pattern| (label, pattern)));
                }
            }
        }
        Ok(self)
    }
}

#[derive(DeserializeFromStr)]
enum Key {
    Sequences,
    Label(Label),
}

impl FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Key, String> {
        if text == "sequences" { Ok(Key::Sequences) } else { text.parse().map(Key::Label) }
    }
}

#[derive(DeserializeFromStr)]
struct Label(Fault);

impl FromStr for Label {
    type Err = String;

    /// [`Fault`] reads what it does not know as `benign`, which would turn a typo into a blindfold.
    fn from_str(text: &str) -> Result<Label, String> {
        match Fault::deserialize(StrDeserializer::<value::Error>::new(text)) {
            Ok(fault) if fault.to_string() == text => Ok(Label(fault)),
            _ => Err(format!("`{text}` is not a fault label, such as `gpu_hang` or `benign`")),
        }
    }
}

#[derive(DeserializeFromStr)]
struct Pattern(String);

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Pattern, String> {
        if compile(&[text]).map_err(|error| error.to_string())?.is_match(b"") {
            return Err(format!("`{text}` matches even an empty line"));
        }
        Ok(Pattern(text.to_owned()))
    }
}
