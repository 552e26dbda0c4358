//! Reads runs back from their journals, and upgrades those that the first release stored.

use std::sync::Arc;

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::job::{Job, JobSource};

use crate::error::{Error, Result};
use crate::first_release::{self, Upgrade};
use crate::policy::journal::{Entry, Event};
use crate::policy::model::Plan;
use crate::policy::plan::add_abilities;
use crate::policy::results::Judged;
use crate::policy::run::Run;
use crate::store::{Blobs, JournalRows, Store, StoredJournal};
use crate::system::{now, off_thread};

pub enum Replayed {
    Current(Box<Run>),
    /// Judged by the first release's rules, or set aside.
    Other(Box<dyn Judged>),
}

impl Replayed {
    pub fn judged(&self) -> &dyn Judged {
        match self {
            Replayed::Current(run) => &**run,
            Replayed::Other(run) => &**run,
        }
    }
}

#[derive(Clone)]
pub struct Journals {
    store: Store,
    blobs: Blobs,
}

impl Journals {
    pub fn new(store: &Store, blobs: &Blobs) -> Journals {
        Journals { store: store.clone(), blobs: blobs.clone() }
    }

    /// Takes time and memory in proportion to the run, but holds nothing else up.
    pub async fn replay(&self, id: &RunId) -> Result<Replayed> {
        let (id, journal) = (id.clone(), self.store.journal(id).await?);
        off_thread(move || {
            if journal.version() != first_release::JOURNAL_VERSION {
                return Ok(Replayed::Current(Box::new(apply(id, journal)?)));
            }
            let run = upgrade(id, journal, |_| Ok(()))?.into_ended_run().ok_or_else(no_end)?;
            Ok(Replayed::Other(Box::new(run)))
        })
        .await?
    }

    /// Applies a run's journal under a new id, for a retry. That run must be frozen, since its
    /// journal may be upgraded, and the first release's rules could then no longer judge it.
    pub async fn copy(&self, from: &RunId, id: RunId) -> Result<Run> {
        self.upgrade_stored(from).await?;
        let journal = self.store.journal(from).await?;
        off_thread(move || apply(id, journal)).await?
    }

    pub async fn plan(&self, id: &RunId) -> Result<Arc<Plan>> {
        let (id, start) = (id.clone(), self.store.start_of_journal(id).await?);
        if start.version() != first_release::JOURNAL_VERSION {
            return off_thread(move || Ok(Arc::clone(apply(id, start)?.plan()))).await?;
        }
        let mut plan = Plan::clone(&*off_thread(move || old_plan(id, start)).await??);
        // The first release did not say what each task asks of its agent.
        let source: JobSource = self.blobs.get_packed(plan.job).await.map_err(lost_job)?;
        let job = Job::parse(&source).and_then(|job| add_abilities(&mut plan, &job));
        job.map_err(|why| Error::damaged(format!("its job cannot be read: {why}")))?;
        Ok(Arc::new(plan))
    }

    /// Must come before the writer starts. These runs go on under today's rules.
    pub async fn upgrade_open_runs(&self) -> Result<()> {
        for id in self.store.open_runs_with_old_journals().await? {
            let Err(error) = self.upgrade_stored(&id).await else { continue };
            let Some(why) = error.damage() else { return Err(error) };
            self.store.set_aside(&id, why, now()).await?;
        }
        Ok(())
    }

    async fn upgrade_stored(&self, id: &RunId) -> Result<()> {
        let journal = self.store.journal(id).await?;
        if journal.version() != first_release::JOURNAL_VERSION {
            return Ok(());
        }
        let (run, plan) = (id.clone(), self.plan(id).await?);
        let rows = off_thread(move || {
            let mut rows = JournalRows::starting_at(0);
            upgrade(run, journal, |entry| match entry.event {
                Event::Submitted(_) => {
                    rows.push(&Entry { event: Event::Submitted(plan.clone()), ..entry })
                }
                _ => rows.push(&entry),
            })?;
            Ok::<_, Error>(rows)
        });
        self.store.replace_old_journal(id, rows.await??).await
    }
}

pub fn no_end() -> Error {
    Error::damaged("its journal lacks its end")
}

fn lost_job(error: Error) -> Error {
    if error.is_refusal() {
        Error::damaged(format!("its job cannot be read: {error}"))
    } else {
        error
    }
}

fn apply(id: RunId, journal: StoredJournal) -> Result<Run> {
    let mut run: Option<Run> = None;
    journal.for_each(|entry: Entry| {
        match &mut run {
            Some(run) => run.apply(&entry)?,
            None => run = Some(Run::begin(id.clone(), &entry)?),
        }
        Ok(())
    })?;
    run.ok_or_else(|| Error::damaged("its journal is empty"))
}

/// `take` gets each entry in today's form.
fn upgrade(
    id: RunId,
    journal: StoredJournal,
    mut take: impl FnMut(Entry) -> Result<()>,
) -> Result<Upgrade> {
    let mut upgrade = Upgrade::new(id);
    journal
        .for_each(|old: first_release::Entry| take(upgrade.next(old).map_err(Error::damaged)?))?;
    Ok(upgrade)
}

fn old_plan(id: RunId, start: StoredJournal) -> Result<Arc<Plan>> {
    upgrade(id, start, |_| Ok(()))?.plan().ok_or_else(|| Error::damaged("its journal is empty"))
}
