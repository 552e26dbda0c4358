//! The rows of find and perf databases: `key=id:values;id:values`.

use super::excerpt;
use super::key::{FindKey, KeyError};

const ALGORITHM_PREFIX: &str = "miopenConvolution";
const MAX_KEY_BYTES: usize = 200;
/// MIOpen has about 200 solvers, and a row names each at most once.
const MAX_ENTRIES: usize = 512;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum RowError {
    #[error("the row has no `=`")]
    NoKey,
    #[error("the row holds characters that are not ASCII")]
    NotAscii,
    #[error("the key is longer than the limit of {MAX_KEY_BYTES} bytes")]
    LongKey,
    #[error("the row has more than the limit of {MAX_ENTRIES} entries")]
    ManyEntries,
    #[error(transparent)]
    FindKey(#[from] KeyError),
    #[error("the key is not 21 numbers, a layout, a type and a direction, joined by `x`")]
    PerfKey,
    #[error("the entry `{0}` is not `solver:time,workspace,algorithm`")]
    FindEntry(String),
    #[error("the entry `{0}` is not `solver:parameters`")]
    PerfEntry(String),
    #[error("the row names the solver {0} twice")]
    RepeatedSolver(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Entry<'a> {
    pub solver: &'a str,
    /// The entry as it stands in the row.
    pub text: &'a str,
}

impl Entry<'_> {
    /// Whether a find entry begins with its algorithm, as they once did, and not its solver.
    pub(crate) fn is_legacy(&self) -> bool {
        self.text.starts_with(ALGORITHM_PREFIX)
    }

    /// A find entry's time. MIOpen writes a negative one for a solver that failed.
    pub(crate) fn milliseconds(&self) -> Option<f64> {
        let time = self.text.split_once(':')?.1.split(',').nth(self.is_legacy().into())?;
        time.parse().ok().filter(|time| *time >= 0.0)
    }
}

#[derive(Debug)]
pub(crate) struct FindRow<'a> {
    pub key_text: &'a str,
    pub key: FindKey<'a>,
    pub entries: Vec<Entry<'a>>,
}

impl<'a> FindRow<'a> {
    pub(crate) fn parse(line: &'a str) -> Result<Self, RowError> {
        let (key_text, entries) = split(line)?;
        let key = FindKey::parse(key_text)?;
        let entries = parse_entries(entries, find_solver, RowError::FindEntry)?;
        Ok(FindRow { key_text, key, entries })
    }
}

#[derive(Debug)]
pub(crate) struct PerfRow<'a> {
    pub key: &'a str,
    pub entries: Vec<Entry<'a>>,
}

impl<'a> PerfRow<'a> {
    pub(crate) fn parse(line: &'a str) -> Result<Self, RowError> {
        let (key, entries) = split(line)?;
        let mut fields = key.split('x');
        // Shipped databases hold negative sizes, which make a row an orphan but still a row.
        let numbers = fields.by_ref().take(21).all(|field| field.parse::<i64>().is_ok());
        if !numbers || fields.filter(|field| !field.is_empty()).count() < 3 {
            return Err(RowError::PerfKey);
        }
        // The parameters are the solver's own business.
        let solver = |entry: &'a str| entry.split_once(':').map(|(solver, _)| solver);
        Ok(PerfRow { key, entries: parse_entries(entries, solver, RowError::PerfEntry)? })
    }
}

/// What stands before the `=` of a row, however malformed.
pub(crate) fn key_of(line: &str) -> Option<&str> {
    line.split_once('=').map(|(key, _)| excerpt(key))
}

fn split(line: &str) -> Result<(&str, &str), RowError> {
    match line.split_once('=') {
        None => Err(RowError::NoKey),
        Some(_) if !line.is_ascii() => Err(RowError::NotAscii),
        Some((key, _)) if key.len() > MAX_KEY_BYTES => Err(RowError::LongKey),
        Some(halves) => Ok(halves),
    }
}

fn parse_entries<'a>(
    text: &'a str,
    solver_of: impl Fn(&'a str) -> Option<&'a str>,
    malformed: fn(String) -> RowError,
) -> Result<Vec<Entry<'a>>, RowError> {
    let mut entries: Vec<Entry> = Vec::with_capacity(8);
    for text in text.strip_suffix(';').unwrap_or(text).split(';') {
        let solver = solver_of(text)
            .filter(|solver| (1..=MAX_KEY_BYTES).contains(&solver.len()))
            .ok_or_else(|| malformed(excerpt(text).to_owned()))?;
        if entries.iter().any(|entry| entry.solver == solver) {
            return Err(RowError::RepeatedSolver(solver.to_owned()));
        } else if entries.len() == MAX_ENTRIES {
            return Err(RowError::ManyEntries);
        }
        entries.push(Entry { solver, text });
    }
    Ok(entries)
}

/// Reads `solver:time,workspace,algorithm`, or the legacy form,
/// `algorithm:solver,time,workspace,algorithm,cache_key`.
fn find_solver(entry: &str) -> Option<&str> {
    let (id, values) = entry.split_once(':')?;
    let mut values = values.split(',');
    let is_legacy = id.starts_with(ALGORITHM_PREFIX);
    let solver = if is_legacy { values.next()? } else { id };
    values.next()?.parse::<f32>().ok().filter(|time| time.is_finite())?;
    values.next()?.parse::<u64>().ok()?;
    values.next().filter(|algorithm| !algorithm.is_empty())?;
    (values.next().is_some() == is_legacy).then_some(solver)
}
