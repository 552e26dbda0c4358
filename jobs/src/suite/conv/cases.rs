//! Reads a case list and chooses a suite's cases from it.

use std::num::NonZeroU32;
use std::path::Path;

use indexmap::IndexMap;
use sha2::{Digest, Sha256};
use wildmatch::WildMatch;

use crate::conv::{DataType, Direction};
use crate::miopen::FileError;
use crate::miopen::driver::{self, CommandReader, DriverCommand, Found};
use crate::miopen::key::FindKey;
use crate::miopen::lines::Lines;
use crate::miopen::row::FindRow;
use crate::suite::Listing;

/// Which of a file's cases to take. An empty list restricts nothing.
#[derive(Debug, Default)]
pub(crate) struct Selection {
    pub batch: Option<NonZeroU32>,
    pub directions: Vec<Direction>,
    pub types: Vec<DataType>,
    pub include: Vec<WildMatch>,
    pub exclude: Vec<WildMatch>,
    pub sample: Option<Sample>,
    /// Whether those that only MIOpenDriver takes can run too.
    pub is_for_driver: bool,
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
        let mut found: IndexMap<String, (Option<String>, u32)> = IndexMap::new();
        let mut is_empty = true;
        read(path, |case, runs| {
            is_empty = false;
            if let Some((name, skip_reason)) = self.admit(case) {
                found.entry(name).or_insert((skip_reason, 0)).1 += runs;
            }
        })?;
        let mut listing = Listing::default();
        for (name, (skip_reason, runs)) in found {
            match skip_reason {
                None => {
                    listing.occurrences.extend((runs > 1).then(|| (name.clone(), runs)));
                    listing.names.push(name);
                }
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
            Some(sample) => {
                Listing { names: sample.draw(listing.names), skipped: Vec::new(), ..listing }
            }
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
                let why =
                    if self.is_for_driver { key.driver_case().err() } else { key.problem().err() };
                (key.to_string(), why.map(|why| why.to_string()), Some(key))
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

/// Visits each case with the number of times that its line stands for running it.
fn read(path: &Path, mut visit: impl FnMut(Case, u32)) -> Result<(), FileError> {
    let is_database = path.file_name().is_some_and(|it| it.to_string_lossy().contains("fdb.txt"));
    let mut commands = CommandReader::default();
    Lines::open(path)?.for_each(|line, text| {
        let text = if is_database { text.into() } else { driver::repair(text) };
        // A list of keys may have been pasted from code, JSON or Markdown.
        let bare = text.trim_matches(['"', '\'', ',', '`', '-', '*', '|', ' ']);
        if !is_database && !resembles_key(bare) {
            return visit_command(path, commands.line(line, &text), &mut visit);
        }
        visit_command(path, commands.finish(), &mut visit)?;
        let key = match is_database || text.contains('=') {
            true => FindRow::parse(&text).map(|row| row.key),
            false => FindKey::parse(bare).map_err(Into::into),
        };
        visit(Case::Convolution(key.map_err(|why| FileError::at(path, line, why))?), 1);
        Ok(())
    })?;
    visit_command(path, commands.finish(), &mut visit)
}

fn visit_command(
    path: &Path,
    found: Option<Found>,
    visit: &mut impl FnMut(Case, u32),
) -> Result<(), FileError> {
    let Some((line, command)) = found else { return Ok(()) };
    match command.map_err(|why| FileError::at(path, line, why))? {
        DriverCommand::Convolution { keys, is_search } => {
            for key in keys {
                let key = FindKey::parse(&key).map_err(|why| FileError::at(path, line, why))?;
                visit(Case::Convolution(key), u32::from(!is_search));
            }
        }
        DriverCommand::Other(command) => visit(Case::Other(command), 1),
    }
    Ok(())
}

/// Loose enough that a damaged key is refused, and not passed over as log text.
fn resembles_key(line: &str) -> bool {
    let start = line.split(['=', ' ']).next().unwrap_or_default();
    start.starts_with(|first: char| first.is_ascii_digit()) && start.matches('-').count() >= 7
}
