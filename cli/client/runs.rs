//! Opening, listing, following and ending runs.

use std::collections::HashSet;

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::RunState;
use gfxfarm_jobs::wire::{RunStatus, RunSummary, Submission};

use super::{Client, http};
use crate::exit::Result;

impl Client {
    pub async fn submit(&self, submission: &Submission) -> Result<RunId> {
        let new: RunSummary = self.http.post("/v1/runs", submission).await?;
        Ok(new.run)
    }

    pub async fn retry(&self, run: &RunId) -> Result<RunId> {
        let new: RunSummary = self.http.post(&format!("/v1/runs/{run}/retry"), &()).await?;
        Ok(new.run)
    }

    pub async fn cancel(&self, run: &RunId) -> Result<RunSummary> {
        Ok(self.http.post(&format!("/v1/runs/{run}/cancel"), &()).await?)
    }

    pub async fn status(&self, run: &RunId) -> Result<RunStatus> {
        Ok(self.http.get(&format!("/v1/runs/{run}")).await?)
    }

    /// Waits up to a second for the run to end, and leaves out the first `news_seen` of its news.
    /// The error tells whether to try again.
    pub async fn poll_status(
        &self,
        run: &RunId,
        news_seen: usize,
    ) -> std::result::Result<RunStatus, http::Error> {
        self.http.query(&format!("/v1/runs/{run}"), &[("after", news_seen), ("wait", 1)]).await
    }

    /// Every open run and the newest ended ones, newest first.
    pub async fn recent_runs(&self) -> Result<Vec<RunSummary>> {
        Ok(self.http.get("/v1/runs").await?)
    }

    /// The pages that follow `recent`, which came from [`Client::recent_runs`].
    pub fn older_runs(&self, recent: &[RunSummary]) -> RunPages<'_> {
        let mut pages = RunPages { client: self, seen: HashSet::new(), oldest: None };
        pages.remember(recent);
        pages
    }
}

pub struct RunPages<'a> {
    client: &'a Client,
    /// The ended runs of the pages so far.
    seen: HashSet<RunId>,
    oldest: Option<RunId>,
}

impl RunPages<'_> {
    /// Never an empty page. It may repeat a run that an earlier page showed as open.
    pub async fn next(&mut self) -> Result<Option<Vec<RunSummary>>> {
        let Some(oldest) = &self.oldest else { return Ok(None) };
        let page: Vec<RunSummary> =
            self.client.http.query("/v1/runs", &[("before", oldest)]).await?;
        // The first release's controller ignores `before`, and gives the newest runs again.
        let is_repeat = page.iter().any(|summary| self.seen.contains(&summary.run));
        if is_repeat || ended(&page).next().is_none() {
            return Ok(None);
        }
        self.remember(&page);
        Ok(Some(page))
    }

    fn remember(&mut self, page: &[RunSummary]) {
        self.seen.extend(ended(page).cloned());
        self.oldest = ended(page).last().cloned();
    }
}

fn ended(page: &[RunSummary]) -> impl Iterator<Item = &RunId> {
    page.iter().filter(|summary| summary.state != RunState::Running).map(|summary| &summary.run)
}
