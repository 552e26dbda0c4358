//! A run's report, cases and shards. Its cases are never all in memory.

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::Report;
use gfxfarm_jobs::wire::{CaseQuery, GateAnswers, GateReport, ShardSummary};

use super::split::{SplitError, split_report};
use super::spool::{Cases, Spool, SpoolWriter};
use super::{Client, http};
use crate::exit::{Failure, Result};

pub struct SpooledReport {
    /// With no `cases`.
    pub head: Report,
    /// Those that did more than simply pass or skip.
    pub cases: Cases,
}

impl Client {
    pub async fn report(&self, run: &RunId) -> Result<SpooledReport> {
        let json = spool(self.http.stream(&format!("/v1/runs/{run}/report"), &()).await?).await?;
        let mut cases = SpoolWriter::new()?;
        let head = split_report(json.reader()?, &mut cases).map_err(|error| match error {
            SplitError::Spool(error) => Failure::from(error),
            SplitError::Json(error) => {
                http::Error::Garbled { url: self.url().to_owned(), cause: error.to_string() }.into()
            }
        })?;
        Ok(SpooledReport { head, cases: Cases::new(cases.finish()?, self.answers(run).await?) })
    }

    /// The page shows a limited number of cases, so it fits in memory.
    pub async fn report_page(&self, run: &RunId) -> Result<Vec<u8>> {
        let mut body = self.http.stream(&format!("/v1/runs/{run}/report.html"), &()).await?;
        let mut page = Vec::new();
        while let Some(chunk) = body.chunk().await? {
            page.extend_from_slice(chunk.as_ref());
        }
        Ok(page)
    }

    /// Every case of a run, or those of one name.
    pub async fn cases(&self, run: &RunId, name: Option<&str>) -> Result<Cases> {
        let query = CaseQuery { name: name.map(str::to_owned) };
        let body = self.http.stream(&format!("/v1/runs/{run}/cases"), &query).await?;
        Ok(Cases::new(spool(body).await?, self.answers(run).await?))
    }

    async fn answers(&self, run: &RunId) -> Result<GateAnswers> {
        match self.http.get::<Option<GateReport>>(&format!("/v1/runs/{run}/decision")).await {
            // The first release's controller has none.
            Err(error) if error.status() == Some(404) => Ok(GateAnswers::default()),
            decision => Ok(GateAnswers::new(decision?.as_ref())),
        }
    }

    pub async fn shards(&self, run: &RunId) -> Result<Vec<ShardSummary>> {
        Ok(self.http.get(&format!("/v1/runs/{run}/shards")).await?)
    }
}

async fn spool(mut body: http::Body) -> Result<Spool> {
    let mut spool = SpoolWriter::new()?;
    while let Some(chunk) = body.chunk().await? {
        spool.append(chunk.as_ref())?;
    }
    Ok(spool.finish()?)
}
