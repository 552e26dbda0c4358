//! Reads a case list and chooses a suite's cases from it.

use std::num::NonZeroU32;
use std::path::Path;

use indexmap::IndexMap;
use sha2::{Digest, Sha256};
use wildmatch::WildMatch;

use crate::conv::{DataType, Direction};
use crate::miopen::FileError;
use crate::miopen::driver::{self, DriverCommand};
use crate::miopen::key::FindKey;
use crate::miopen::lines::Lines;
use crate::miopen::row::FindRow;
use crate::suite::Listing;

const MAX_COMMAND_BYTES: usize = 64 << 10;

/// Which of a file's cases to take. An empty list restricts nothing.
#[derive(Debug, Default)]
pub(crate) struct Selection {
    pub batch: Option<NonZeroU32>,
    pub directions: Vec<Direction>,
    pub types: Vec<DataType>,
    pub include: Vec<WildMatch>,
    pub exclude: Vec<WildMatch>,
    pub sample: Option<Sample>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    pub size: NonZeroU32,
    pub seed: u64,
}

pub(crate) fn patterns(wildcards: &[String]) -> Vec<WildMatch> {
    wildcards.iter().map(|wildcard| WildMatch::new(wildcard)).collect()
}

impl Selection {
    /// The chosen cases in the file's order, of which at least one can run.
    pub(crate) fn list(&self, path: &Path) -> Result<Listing, FileError> {
        let mut skip_reasons = IndexMap::new();
        let mut is_empty = true;
        read(path, |case| {
            is_empty = false;
            skip_reasons.extend(self.admit(case));
        })?;
        let mut listing = Listing::default();
        for (name, reason) in skip_reasons {
            match reason {
                None => listing.names.push(name),
                Some(reason) => listing.skipped.push((name, reason)),
            }
        }
        if listing.names.is_empty() {
            let cause = match listing.skipped.first() {
                _ if is_empty => "holds no MIOpenDriver command and no find key".to_owned(),
                None => "has no case that the suite's filters select".to_owned(),
                Some((name, why)) => format!("has no case that can run; in `{name}`, {why}"),
            };
            return Err(FileError::new(path, cause));
        }
        Ok(match self.sample {
            Some(sample) => Listing { names: sample.draw(listing.names), skipped: Vec::new() },
            None => listing,
        })
    }

    /// The name of a case that the filters select, and the reason to skip it if there is one.
    fn admit(&self, case: Case) -> Option<(String, Option<String>)> {
        fn allows<T: PartialEq>(list: &[T], value: Option<T>) -> bool {
            list.is_empty() || value.is_some_and(|value| list.contains(&value))
        }
        let (name, reason, key) = match case {
            Case::Convolution(key) => {
                let key = FindKey { batch: self.batch.map_or(key.batch, NonZeroU32::get), ..key };
                (key.to_string(), key.problem().err().map(|why| why.to_string()), Some(key))
            }
            Case::Other(command) => (command, Some("it is not a convolution".to_owned()), None),
        };
        let matches = |patterns: &[WildMatch]| patterns.iter().any(|it| it.matches(&name));
        let is_selected = allows(&self.directions, key.map(|key| key.direction))
            && allows(&self.types, key.and_then(|key| key.known_type()))
            && (self.include.is_empty() || matches(&self.include))
            && !matches(&self.exclude);
        is_selected.then_some((name, reason))
    }
}

impl Sample {
    /// Ranks by a hash of seed and name, so that every machine and version draws the same cases,
    /// and a new row in the file displaces at most one.
    fn draw(self, names: Vec<String>) -> Vec<String> {
        let rank = |name| Sha256::new().chain_update(self.seed.to_le_bytes()).chain_update(name);
        let mut ranked: Vec<(usize, String)> = names.into_iter().enumerate().collect();
        ranked.sort_by_cached_key(|(_, name)| rank(name.clone()).finalize());
        ranked.truncate(self.size.get() as usize);
        ranked.sort();
        ranked.into_iter().map(|(_, name)| name).collect()
    }
}

enum Case<'a> {
    Convolution(FindKey<'a>),
    /// A driver command for some other operation.
    Other(String),
}

fn read(path: &Path, mut visit: impl FnMut(Case)) -> Result<(), FileError> {
    let is_database = path.file_name().is_some_and(|it| it.to_string_lossy().contains("fdb.txt"));
    // A command that a backslash has continued, and the line where it began.
    let mut unfinished: Option<(u64, String)> = None;
    Lines::open(path)?.for_each(|line, text| {
        // A list of keys may have been pasted from code or JSON.
        let bare = text.trim_matches(['"', '\'', ',']);
        if is_database || resembles_key(bare) {
            let key = match is_database || text.contains('=') {
                true => FindRow::parse(text).map(|row| row.key),
                false => FindKey::parse(bare).map_err(Into::into),
            };
            visit(Case::Convolution(key.map_err(|why| FileError::at(path, line, why))?));
            return Ok(());
        }
        let (line, mut command) = unfinished.take().unwrap_or((line, String::new()));
        command.push_str(text);
        if command.ends_with('\\') {
            if command.len() > MAX_COMMAND_BYTES {
                return Err(FileError::at(path, line, "continues past the limit of 64 KiB"));
            }
            command.replace_range(command.len() - 1.., " ");
            unfinished = Some((line, command));
            return Ok(());
        }
        read_command(path, line, &command, &mut visit)
    })?;
    unfinished.map_or(Ok(()), |(line, command)| read_command(path, line, &command, &mut visit))
}

fn read_command(
    path: &Path,
    line: u64,
    text: &str,
    visit: &mut impl FnMut(Case),
) -> Result<(), FileError> {
    match driver::parse(text).map_err(|why| FileError::at(path, line, why))? {
        Some(DriverCommand::Convolution(keys)) => {
            for key in keys {
                let key = FindKey::parse(&key).map_err(|why| FileError::at(path, line, why))?;
                visit(Case::Convolution(key));
            }
        }
        Some(DriverCommand::Other(command)) => visit(Case::Other(command)),
        None => {}
    }
    Ok(())
}

/// Loose enough that a damaged key is refused, and not passed over as log text.
fn resembles_key(line: &str) -> bool {
    let start = line.split(['=', ' ']).next().unwrap_or_default();
    start.starts_with(|first: char| first.is_ascii_digit()) && start.matches('-').count() >= 7
}
