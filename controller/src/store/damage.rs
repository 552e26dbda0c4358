//! Remembers which stored rows could not be read, so that each is named once in the log, is listed
//! for operators, and costs only the run or host that it belongs to.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use gfxfarm_jobs::wire::Damage;

use crate::error::{Cause, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Host,
    Summary,
    Headline,
    Journal,
    Report,
    Overview,
    Cases,
    Scores,
    Decision,
}

/// In memory only: a row that has been mended is forgotten the next time that it is read.
#[derive(Default)]
pub struct DamageLog(Mutex<BTreeMap<(String, Part), String>>);

impl Part {
    fn owner(self, name: &str) -> String {
        if self == Part::Host { format!("agent {name}") } else { format!("run {name}") }
    }

    fn describe(self, why: &str) -> String {
        let noun = match self {
            // These errors are worded where the journal is read.
            Part::Journal => return why.to_owned(),
            Part::Host => "record",
            Part::Summary | Part::Headline => "summary",
            Part::Report | Part::Overview => "report",
            Part::Cases => "cases",
            Part::Scores => "scores",
            Part::Decision => "gate decision",
        };
        format!("its {noun} cannot be read: {why}")
    }
}

impl DamageLog {
    /// Takes the outcome of reading a part of the run or host of this name. Damage comes back as
    /// an error that names it.
    pub fn check<T>(&self, name: &str, part: Part, read: Result<T>) -> Result<T> {
        let error = match read {
            Ok(value) => {
                self.clear(name, part);
                return Ok(value);
            }
            Err(error) if matches!(error.cause(), Cause::SetAside { .. }) => return Err(error),
            Err(error) => error,
        };
        let Some(why) = error.damage() else { return Err(error) };
        let (what, why) = (part.owner(name), part.describe(why));
        let earlier = self.entries().insert((what.clone(), part), why.clone());
        let error = Cause::SetAside { what, why };
        if earlier.is_none() {
            tracing::error!("{error}");
        }
        Err(error.into())
    }

    pub fn has(&self, name: &str, part: Part) -> bool {
        self.entries().contains_key(&(part.owner(name), part))
    }

    pub fn clear(&self, name: &str, part: Part) {
        let mut entries = self.entries();
        if !entries.is_empty() {
            entries.remove(&(part.owner(name), part));
        }
    }

    /// For a run that has been deleted.
    pub(super) fn clear_run(&self, name: &str) {
        let owner = Part::Summary.owner(name);
        self.entries().retain(|(what, _), _| *what != owner);
    }

    pub(super) fn damaged_hosts(&self) -> Vec<String> {
        let entries = self.entries();
        entries
            .keys()
            .filter_map(|(what, _)| Some(what.strip_prefix("agent ")?.to_owned()))
            .collect()
    }

    pub(super) fn list(&self) -> Vec<Damage> {
        let entries = self.entries();
        entries
            .iter()
            .map(|((what, _), why)| Damage { what: what.clone(), why: why.clone() })
            .collect()
    }

    fn entries(&self) -> MutexGuard<'_, BTreeMap<(String, Part), String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
