//! Opens, follows, cancels and retries runs.

use std::cmp::Reverse;
use std::time::Duration;

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::wire::{RunQuery, RunSelection, RunStatus, RunSummary, Submission};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use super::cases::Cases;
use super::journals::Journals;
use super::listings::ListingCache;
use super::results::RunResults;
use super::run_ids::{derived_run_id, new_run_id};
use super::submissions::Submissions;
use crate::error::{Error, Result};
use crate::policy::dispatch::work_status;
use crate::policy::farm::NewRun;
use crate::policy::model::{Refused, Submitter, Time};
use crate::policy::results::{render_news, summary};
use crate::store::{Part, Store};
use crate::system::{now, off_thread};
use crate::writer::WriterHandle;

pub struct Runs {
    store: Store,
    writer: WriterHandle,
    listings: ListingCache,
    journals: Journals,
    results: RunResults,
    cases: Cases,
    submissions: Submissions,
    /// Held from finding that a run does not exist until it does.
    opening: Mutex<()>,
}

impl Runs {
    pub fn new(
        store: &Store,
        writer: &WriterHandle,
        listings: &ListingCache,
        journals: &Journals,
        results: &RunResults,
        cases: &Cases,
        submissions: &Submissions,
    ) -> Runs {
        Runs {
            store: store.clone(),
            writer: writer.clone(),
            listings: listings.clone(),
            journals: journals.clone(),
            results: results.clone(),
            cases: cases.clone(),
            submissions: submissions.clone(),
            opening: Mutex::default(),
        }
    }

    pub async fn submit(&self, submission: Submission, submitter: Submitter) -> Result<RunSummary> {
        self.submissions
            .submit(new_run_id(now()), submission, submitter)
            .await?
            .ok_or_else(id_taken)
    }

    pub async fn check_access(&self, id: &RunId, submitter: &Submitter) -> Result<()> {
        if *submitter == Submitter::Trusted {
            return Ok(());
        }
        self.store.run(id).await?;
        if submitter.may_act_on(&*self.journals.plan(id).await?) {
            return Ok(());
        }
        Err(Refused::Forbidden(format!("run {id} was not submitted with this change token")).into())
    }

    pub async fn retry(&self, from: RunId) -> Result<RunSummary> {
        self.retry_as(from, new_run_id(now())).await?.ok_or_else(id_taken)
    }

    /// Gives the run's latest retry if it has one, so asking twice starts one run.
    pub async fn retry_once(&self, from: RunId) -> Result<RunId> {
        let _guard = self.opening.lock().await;
        if let Some(retry) = self.store.retries_of(&from).await?.pop() {
            return Ok(retry);
        }
        let id = derived_run_id(now(), &format!("retry of {from}"));
        self.retry_as(from, id.clone()).await.map(|_| id)
    }

    /// Runs part of a run again, as a side run. The same selection always gives the same run.
    pub async fn repeat(&self, from: &RunId, selection: RunSelection) -> Result<RunId> {
        let day = Time(self.store.summary(from).await?.submitted_at);
        let id = derived_run_id(day, &format!("{selection} of {from}"));
        let _guard = self.opening.lock().await;
        if self.store.find_run(&id).await?.is_none() {
            let plan =
                self.submissions.reselect(&*self.journals.plan(from).await?, selection).await?;
            self.submissions.open(id.clone(), plan).await?;
        }
        Ok(id)
    }

    /// All but the last step is done away from the writer, since it grows with the run.
    async fn retry_as(&self, from: RunId, id: RunId) -> Result<Option<RunSummary>> {
        let refuse = |why: &str| Err(Refused::Conflict(format!("run {from} {why}")).into());
        let stored = self.store.run(&from).await?;
        if stored.is_open {
            return refuse("is still running");
        }
        if let Some(set_aside) = stored.set_aside {
            return refuse(&format!("was set aside, since {}; submit it again", set_aside.why));
        }
        let RunSummary { counts, tags, .. } = self.store.summary(&from).await?;
        if tags.selection.is_some_and(|selection| selection.repeat.is_some()) {
            return refuse("counts failures, which a retry would hide; submit it again");
        }
        if counts.failed + counts.not_run == 0 {
            return refuse("has no case that failed or did not run");
        }
        let kept = self.cases.kept(&from).await?;
        let copy = self.journals.copy(&from, id).await;
        let copy = self.store.damage().check(from.as_str(), Part::Journal, copy)?;
        let run = off_thread(move || NewRun::retry(copy, from, kept, now())).await??;
        self.writer.call(|farm, now| farm.open(run, now)).await
    }

    pub async fn cancel(&self, id: &RunId) -> Result<RunSummary> {
        let cancelled = id.clone();
        self.writer.call(move |farm, now| farm.cancel(&cancelled, now)).await?;
        self.store.summary(id).await
    }

    /// Newest first: one page of ended runs, and with the first page every open one.
    pub async fn list(&self, query: &RunQuery) -> Result<Vec<RunSummary>> {
        let mut open = match query.before {
            None => self.writer.call(|farm, _| farm.read_runs(summary)).await?,
            Some(_) => Vec::new(),
        };
        let mut runs = self.store.ended_summaries(query).await?;
        open.retain(|open| query.admits(open) && runs.iter().all(|ended| ended.run != open.run));
        runs.append(&mut open);
        runs.sort_by_key(|run| Reverse(run.submitted_at));
        Ok(runs)
    }

    /// Waits up to `wait` for the run to end. `after` is how much of its news the caller has had.
    pub async fn status(&self, id: &RunId, after: usize, wait: Duration) -> Result<RunStatus> {
        let (deadline, mut endings) = (Instant::now() + wait, self.writer.endings());
        while Instant::now() < deadline && self.store.run(id).await?.is_open {
            let _ = timeout_at(deadline, endings.changed()).await;
        }
        if let Some(status) = self.status_if_open(id, after).await? {
            return Ok(status);
        }
        let (archive, summary) = (self.results.archive(id).await?, self.store.summary(id).await?);
        let news = archive.news.get(after..).unwrap_or_default().to_vec();
        Ok(RunStatus { summary, work: Vec::new(), news, news_end: archive.news.len() })
    }

    async fn status_if_open(&self, id: &RunId, after: usize) -> Result<Option<RunStatus>> {
        let look = self.results.if_open(id, move |run, farm, now| {
            let (work, news_end) = (work_status(run, farm.fleet(), now), run.news().len());
            let status = RunStatus { summary: summary(run), work, news: Vec::new(), news_end };
            (status, run.news().get(after..).unwrap_or_default().to_vec())
        });
        let Some((status, news)) = look.await? else { return Ok(None) };
        let wanted = news.iter().filter_map(|news| Some(news.case?.0)).collect();
        let listings = self.listings.get_all(wanted).await?;
        let news = news.iter().map(|news| render_news(news, &listings)).collect();
        Ok(Some(RunStatus { news, ..status }))
    }
}

fn id_taken() -> Error {
    Refused::Conflict("the run's id happens to be taken; try again".to_owned()).into()
}
