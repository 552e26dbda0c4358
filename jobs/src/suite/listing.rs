//! A suite's cases, and how a kind finds them out.

use std::collections::BTreeMap;
use std::io::BufRead;

use serde::{Deserialize, Serialize};

use super::launch::{Command, Exit};
use crate::result::CaseIndex;

/// A suite's cases on one target. Every name is unique and stable across runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    /// The cases to run, in the order that the program runs them.
    pub names: Vec<String>,
    /// The cases that cannot run at all, each with its reason.
    pub skipped: Vec<(String, String)>,
    /// For the cases that their list repeats, as a model does its layers: how often each occurs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub occurrences: BTreeMap<String, u32>,
    /// Where `names` come from several programs: which has the first so many, which the next.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub name: String,
    /// What runs its cases one by one, if anything can.
    pub harness: Option<Harness>,
    pub cases: u32,
    /// It lists no test, so it runs as one case that may fail but cannot pass.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_empty: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Harness {
    Googletest,
    Catch2,
}

impl From<Vec<String>> for Listing {
    fn from(names: Vec<String>) -> Listing {
        Listing { names, ..Listing::default() }
    }
}

impl Listing {
    pub fn occurrences_of(&self, name: &str) -> u32 {
        self.occurrences.get(name).map_or(1, |&count| count.max(1))
    }

    pub fn index_of(&self, name: &str) -> Option<CaseIndex> {
        (0..).zip(&self.names).find(|(_, other)| *other == name).map(|(index, _)| index)
    }

    /// The cases to run, and then those that cannot.
    pub fn all_names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().chain(self.skipped.iter().map(|(name, _)| name)).map(String::as_str)
    }
}

pub enum Lister {
    Known(Listing),
    /// The listings of these programs, joined in order.
    Ask(Vec<Query>),
    /// For a kind whose next question depends on the last answer.
    Explore(Box<Exploration>),
}

/// A command that must exit 0, and the parser of its standard output.
pub struct Query {
    pub command: Command,
    pub parse: Box<ListingParser>,
}

pub type ListingParser = dyn FnOnce(&mut dyn BufRead) -> Result<Listing, SuiteError> + Send;
pub type Exploration = dyn FnOnce(&mut dyn Asker) -> Result<Listing, ListError> + Send;

/// Runs commands for a kind that is listing its cases.
pub trait Asker {
    /// An error means that the command did not end by itself, and ends the listing.
    fn ask(&mut self, command: Command) -> Result<Answer, ListError>;
}

pub struct Answer {
    pub exit: Exit,
    pub stdout: Box<dyn BufRead>,
    /// The last line of its standard error.
    pub complaint: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ListError {
    /// The job or the build is at fault.
    #[error(transparent)]
    Failed(#[from] SuiteError),
    /// gfxfarm or this machine cannot run the suite, which says nothing of the build.
    #[error("{0}")]
    Unsupported(String),
}

/// Why a suite cannot be listed or launched, in words for the job's author. It starts with
/// `FILE:LINE:` where there is one.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SuiteError(pub String);

impl Lister {
    pub fn run(self, asker: &mut dyn Asker) -> Result<Listing, ListError> {
        match self {
            Lister::Known(listing) => Ok(listing),
            Lister::Explore(explore) => explore(asker),
            Lister::Ask(queries) => {
                let mut all = Listing::default();
                for Query { command, parse } in queries {
                    let part = parse(&mut asker.ask(command)?.success()?)?;
                    all.names.extend(part.names);
                    all.skipped.extend(part.skipped);
                }
                Ok(all)
            }
        }
    }
}

impl Answer {
    /// The standard output of a program that exited 0.
    pub fn success(self) -> Result<Box<dyn BufRead>, SuiteError> {
        if self.exit == Exit::SUCCESS {
            return Ok(self.stdout);
        }
        let complaint = self.complaint.map(|line| format!(": {line}")).unwrap_or_default();
        Err(SuiteError(format!("asked for its cases, the program {}{complaint}", self.exit)))
    }
}
