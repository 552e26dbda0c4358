//! Opening, listing, following and ending runs.

use std::collections::HashSet;

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::RunState;
use gfxfarm_jobs::wire::{RunQuery, RunStatus, RunSummary, Submission};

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

    pub fn runs(&self, query: RunQuery) -> RunPages<'_> {
        RunPages { client: self, query: Some(query), seen: HashSet::new() }
    }
}

/// Newest first. The first page has every open run too, however old.
pub struct RunPages<'a> {
    client: &'a Client,
    /// `None` after the last page.
    query: Option<RunQuery>,
    seen: HashSet<RunId>,
}

impl RunPages<'_> {
    /// Never an empty page.
    pub async fn next(&mut self) -> Result<Option<Vec<RunSummary>>> {
        let Some(query) = self.query.take() else { return Ok(None) };
        let mut page: Vec<RunSummary> = self.client.http.query("/v1/runs", &query).await?;
        let oldest = page.iter().rfind(|it| it.state != RunState::Running).map(|it| it.run.clone());
        // The first release's controller ignores the query, and gives the newest runs again.
        page.retain(|summary| query.admits(summary) && self.seen.insert(summary.run.clone()));
        if page.is_empty() {
            return Ok(None);
        }
        self.query = oldest.map(|oldest| RunQuery { before: Some(oldest), ..query });
        Ok(Some(page))
    }
}
