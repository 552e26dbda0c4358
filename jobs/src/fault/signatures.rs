//! The table that gives a line of output its label.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::LazyLock;

use regex::bytes::{RegexSet, RegexSetBuilder};
use serde::Deserialize;
use serde::de::value::{self, StrDeserializer};
use serde_with::{DeserializeFromStr, Map, serde_as};

use super::Fault;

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

    /// The fault that a line shows, if any; never [`Fault::Benign`].
    pub fn classify(&self, line: &str) -> Option<Fault> {
        let mut tables = self.site.iter().chain([&self.builtin]);
        tables.find_map(|table| table.label(line)).filter(|&fault| fault != Fault::Benign)
    }
}

#[derive(Clone, Debug)]
struct Table {
    patterns: RegexSet,
    /// One for each pattern.
    labels: Vec<Fault>,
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
        let (labels, patterns): (Vec<Fault>, Vec<&str>) = (groups.0.iter())
            .flat_map(|(label, patterns)| patterns.iter().map(|pattern| (label.0, &*pattern.0)))
            .unzip();
        Ok(Table { patterns: compile(&patterns)?, labels })
    }

    fn label(&self, line: &str) -> Option<Fault> {
        // Nearly every line matches nothing, and asking that alone allocates nothing.
        if !self.patterns.is_match(line.as_bytes()) {
            return None;
        }
        let matches = self.patterns.matches(line.as_bytes());
        let labels = matches.iter().map(|pattern| self.labels[pattern]);
        labels.min_by_key(|&label| (label != Fault::Benign, label))
    }
}

/// Without Unicode classes the whole table runs as one automaton, a step a byte.
fn compile(patterns: &[&str]) -> Result<RegexSet, regex::Error> {
    RegexSetBuilder::new(patterns).unicode(false).dfa_size_limit(16 << 20).build()
}

/// A list and not a map, so that a label which is written twice loses nothing.
#[serde_as]
#[derive(Default, Deserialize)]
#[serde(transparent)]
struct Groups(#[serde_as(as = "Map<_, _>")] Vec<(Label, Vec<Pattern>)>);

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
