//! What the dashboard reads of runs.

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::wire::{Line, RunSummary};
use sqlx::{query_as, query_scalar};

use super::damage::Part;
use super::database::Store;
use super::encoding::{from_json, gate_verdict, line_order, to_json, unpack};
use crate::error::{Error, Result};
use crate::views::{Headline, Overview};

pub struct RunEntry {
    pub summary: RunSummary,
    /// Empty until the run is frozen.
    pub headline: Headline,
    pub gate: Option<Verdict>,
    /// The first, if the gate gave any.
    pub gate_reason: String,
}

type Row = (String, String, Option<String>, Option<String>, Option<String>);

impl Store {
    /// For a run that has a report.
    pub async fn overview(&self, id: &RunId) -> Result<Overview> {
        let row = query_scalar("SELECT overview FROM runs WHERE id = $1 AND overview IS NOT NULL");
        let row: Option<Vec<u8>> = row.bind(id.as_str()).fetch_optional(self.pool()).await?;
        let row = row.ok_or_else(|| Error::damaged("its overview is missing"));
        self.damage().check(id.as_str(), Part::Overview, row.and_then(|row| unpack(&row)))
    }

    /// In the order of the line, newest first.
    pub async fn line_headlines(
        &self,
        job: &str,
        line: &Line,
        limit: u32,
    ) -> Result<Vec<RunEntry>> {
        let rows = query_as(concat!(
            "SELECT id, summary, headline, verdict, reason FROM runs LEFT JOIN scorecards ON run = id
             WHERE runs.job = $1 AND line = $2 ORDER BY ",
            line_order!(),
            " LIMIT $3"
        ));
        let rows = rows.bind(job).bind(to_json(line)?).bind(i64::from(limit));
        Ok(self.read_entries(rows.fetch_all(self.pool()).await?))
    }

    /// Newest first.
    pub async fn headlines(
        &self,
        job: Option<&str>,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Vec<RunEntry>> {
        let rows = match job {
            Some(job) => query_as(
                "SELECT id, summary, headline, verdict, reason FROM runs LEFT JOIN scorecards ON run = id
                 WHERE runs.job = $1 AND submitted_at < $2 ORDER BY submitted_at DESC LIMIT $3",
            )
            .bind(job),
            None => query_as(
                "SELECT id, summary, headline, verdict, reason FROM runs LEFT JOIN scorecards ON run = id
                 WHERE submitted_at < $1 ORDER BY submitted_at DESC LIMIT $2",
            ),
        };
        let rows = rows.bind(before.unwrap_or(i64::MAX)).bind(i64::from(limit));
        Ok(self.read_entries(rows.fetch_all(self.pool()).await?))
    }

    fn read_entries(&self, rows: Vec<Row>) -> Vec<RunEntry> {
        let read = |(id, summary, headline, verdict, reason): Row| {
            let headline = headline.as_deref().map(from_json).transpose();
            let headline = self.damage().check(&id, Part::Headline, headline);
            Some(RunEntry {
                summary: self.read_summary(&id, &summary).ok()?,
                headline: headline.ok().flatten().unwrap_or_default(),
                gate: verdict.and_then(gate_verdict),
                gate_reason: reason.unwrap_or_default(),
            })
        };
        rows.into_iter().filter_map(read).collect()
    }
}
