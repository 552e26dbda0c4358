//! The open runs, and the facts added to them since they were last stored.
//!
//! A run is reached only through the closures here. If one panics, that run is set aside and
//! everything else goes on.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::RunState;
use gfxfarm_jobs::wire::RunSummary;

use crate::policy::journal::{Entry, Event};
use crate::policy::model::{Plan, Time};
use crate::policy::results::summary;
use crate::policy::run::{Run, Shard};

#[derive(Default)]
pub struct OpenRuns {
    runs: BTreeMap<RunId, Guarded>,
    changes: RunChanges,
    may_have_orders: bool,
}

struct Guarded {
    run: Run,
    /// Why it can no longer be used.
    failure: OnceLock<String>,
}

#[derive(Default)]
pub struct RunChanges {
    pub opened: Vec<Opened>,
    /// Each run's new entries, after the position of the first.
    pub journals: BTreeMap<RunId, (u32, Vec<Entry>)>,
    pub ended: Vec<RunSummary>,
    /// The runs that must be ended without their results, each with the reason.
    pub set_aside: Vec<(RunId, String)>,
    /// The runs that have left memory, whole, whichever controller ended them.
    pub closed: Vec<Run>,
}

pub struct Opened {
    pub summary: RunSummary,
    pub plan: Arc<Plan>,
    /// The run whose journal is the start of this one's.
    pub retry_of: Option<RunId>,
}

impl Guarded {
    fn read<T>(&self, look: impl FnOnce(&Run) -> T) -> Option<T> {
        if self.failure.get().is_some() {
            return None;
        }
        guard(&self.failure, || Ok(look(&self.run)))
    }

    fn is_open(&self) -> bool {
        self.failure.get().is_none() && self.run.ending().is_none()
    }

    fn apply(&mut self, entry: &Entry) {
        guard(&self.failure, || self.run.apply(entry).map_err(|invalid| invalid.to_string()));
    }
}

fn guard<T>(failure: &OnceLock<String>, work: impl FnOnce() -> Result<T, String>) -> Option<T> {
    // What a panic leaves half changed is in the run, which is never used again.
    let outcome = catch_unwind(AssertUnwindSafe(work));
    match outcome.unwrap_or_else(|panic| Err(describe_panic(&*panic))) {
        Ok(value) => Some(value),
        Err(why) => {
            failure.get_or_init(|| why);
            None
        }
    }
}

pub fn describe_panic(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    format!("the controller met a fault of its own: {text}")
}

impl OpenRuns {
    pub fn is_open(&self, id: &RunId) -> bool {
        self.runs.get(id).is_some_and(Guarded::is_open)
    }

    /// Also true of a run that has ended and is not yet stored.
    pub fn contains(&self, id: &RunId) -> bool {
        self.runs.contains_key(id)
    }

    /// `None` if the run is not open.
    pub fn read<T>(&self, id: &RunId, look: impl FnOnce(&Run) -> T) -> Option<T> {
        self.runs.get(id).filter(|guarded| guarded.is_open())?.read(look)
    }

    pub fn read_each<T>(&self, look: impl Fn(&Run) -> T) -> impl Iterator<Item = T> {
        self.runs.values().filter(|it| it.is_open()).filter_map(move |it| it.read(&look))
    }

    pub fn ids_where(&self, test: impl Fn(&Run) -> bool) -> Vec<RunId> {
        self.read_each(|run| test(run).then(|| run.id().clone())).flatten().collect()
    }

    #[cfg(test)]
    pub fn get(&self, id: &RunId) -> Option<&Run> {
        self.runs.get(id).filter(|guarded| guarded.is_open()).map(|guarded| &guarded.run)
    }

    /// `latest` is the last entry that the run has applied, and the first that is new.
    pub fn open(&mut self, run: Run, latest: Entry, now: Time) -> RunSummary {
        let (id, summary) = (run.id().clone(), summary(&run));
        let (plan, retry_of) = (Arc::clone(run.plan()), run.retry_of().cloned());
        self.changes.opened.push(Opened { summary: summary.clone(), plan, retry_of });
        self.changes.journals.insert(id.clone(), (run.length() - 1, vec![latest]));
        self.insert(run);
        self.settle(&id, now);
        summary
    }

    /// Does nothing to a run that is not open.
    pub fn record(&mut self, id: &RunId, event: Event, now: Time) {
        let Some(guarded) = self.runs.get_mut(id).filter(|it| it.is_open()) else { return };
        self.may_have_orders |= !matches!(event, Event::Leased(_) | Event::Reported(_));
        let (entry, position) = (Entry { at: now, event }, guarded.run.length());
        guarded.apply(&entry);
        let (_, entries) =
            self.changes.journals.entry(id.clone()).or_insert((position, Vec::new()));
        entries.push(entry);
    }

    /// Takes back each live shard for which there is a reason, at no cost to its cases.
    pub fn revoke(&mut self, id: &RunId, now: Time, why: impl Fn(&Run, &Shard) -> Option<String>) {
        let revoked = self.read(id, |run| {
            Vec::from_iter(
                run.live_shards().filter_map(|it| Some((it.grant().shard, why(run, it)?))),
            )
        });
        for (shard, reason) in revoked.unwrap_or_default() {
            self.record(id, Event::Revoked { shard, reason, lost: false }, now);
        }
    }

    /// Stops the shards of halted tasks, and ends the run once nothing is left.
    pub fn settle(&mut self, id: &RunId, now: Time) {
        if self.read(id, Run::has_shards_of_halted_tasks) == Some(true) {
            self.revoke(id, now, |run, it| {
                run.task(it.grant().task).halt_reason().map(String::from)
            });
        }
        if self.read(id, Run::is_every_task_over) == Some(true) {
            self.end(id, RunState::Finished, None, now);
        }
    }

    /// Ends a run with work left.
    pub fn cut_short(&mut self, id: &RunId, state: RunState, reason: String, now: Time) {
        self.revoke(id, now, |_, _| Some(reason.clone()));
        let waiting = self.read(id, |run| {
            Vec::from_iter(
                (0..run.tasks().len()).filter(|&task| run.task(task).has_optional_work()),
            )
        });
        for task in waiting.unwrap_or_default() {
            self.record(id, Event::AuditsWaived { task }, now);
        }
        self.end(id, state, Some(reason), now);
    }

    fn end(&mut self, id: &RunId, state: RunState, reason: Option<String>, now: Time) {
        if self.is_open(id) {
            self.record(id, Event::Ended { state, reason }, now);
            self.changes.ended.extend(self.runs.get(id).and_then(|guarded| guarded.read(summary)));
        }
    }

    /// Takes in stored entries, of which the first has this position in the run's journal.
    pub fn restore(&mut self, id: &RunId, position: u32, entries: &[Entry]) {
        let mut entries = entries.iter();
        if position == 0 {
            let failure = OnceLock::new();
            let Some(first) = entries.next() else { return };
            match guard(&failure, || Run::begin(id.clone(), first).map_err(|it| it.to_string())) {
                Some(run) => self.insert(run),
                None => self.set_aside(id, failure.into_inner().unwrap_or_default()),
            }
        }
        let Some(guarded) = self.runs.get_mut(id) else { return };
        let expected = guarded.run.length();
        if position != 0 && position != expected {
            guarded.failure.get_or_init(|| missing_entries(expected));
        }
        for entry in entries {
            if guarded.failure.get().is_none() {
                guarded.apply(entry);
            }
        }
        self.may_have_orders = true;
    }

    /// For a run that is open in the store, whether or not it is in memory.
    pub fn set_aside(&mut self, id: &RunId, why: String) {
        match self.runs.get(id) {
            Some(guarded) => drop(guarded.failure.get_or_init(|| why)),
            None => self.changes.set_aside.push((id.clone(), why)),
        }
    }

    /// Drops the runs that another controller has set aside.
    pub fn keep_only(&mut self, open: &BTreeSet<RunId>) {
        self.runs.retain(|id, guarded| open.contains(id) || !guarded.is_open());
        self.may_have_orders = true;
    }

    pub fn note_possible_orders(&mut self) {
        self.may_have_orders = true;
    }

    /// Whether an agent that had nothing to do may have an order now.
    pub fn take_may_have_orders(&mut self) -> bool {
        std::mem::take(&mut self.may_have_orders)
    }

    /// Also lets go of the runs that are no longer open.
    pub fn take_changes(&mut self) -> RunChanges {
        let mut changes = std::mem::take(&mut self.changes);
        for (id, Guarded { run, failure }) in self.runs.extract_if(.., |_, it| !it.is_open()) {
            match failure.into_inner() {
                Some(why) => changes.set_aside.push((id, why)),
                None => changes.closed.push(run),
            }
        }
        changes
    }

    fn insert(&mut self, run: Run) {
        self.runs.insert(run.id().clone(), Guarded { run, failure: OnceLock::new() });
        self.may_have_orders = true;
    }
}

pub fn missing_entries(from: u32) -> String {
    format!("its journal lacks the entries from {from}")
}
