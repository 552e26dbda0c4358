//! What the dashboard and the metrics read of runs.

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::wire::RunSummary;
use sqlx::{query_as, query_scalar};

use super::damage::Part;
use super::database::Store;
use super::encoding::{from_json, unpack};
use super::gates::gate_verdict;
use crate::error::{Error, Result};
use crate::policy::model::Time;
use crate::policy::plan::{CONTROL_SUFFIX, TIMING_SUFFIX};
use crate::views::{Headline, Overview};

pub struct RunEntry {
    pub summary: RunSummary,
    /// Empty until the run is frozen.
    pub headline: Headline,
    pub gate: Option<Verdict>,
    /// The first, if the gate gave any.
    pub gate_reason: String,
}

pub struct EndedRun {
    pub summary: RunSummary,
    pub at: Time,
    pub gate: Option<Verdict>,
}

impl Store {
    /// For a run that has a report.
    pub async fn overview(&self, id: &RunId) -> Result<Overview> {
        let row = query_scalar("SELECT overview FROM runs WHERE id = $1 AND overview IS NOT NULL");
        let row: Option<Vec<u8>> = row.bind(id.as_str()).fetch_optional(self.pool()).await?;
        let row = row.ok_or_else(|| Error::damaged("its overview is missing"));
        self.damage().check(id.as_str(), Part::Overview, row.and_then(|row| unpack(&row)))
    }

    pub async fn recent_jobs(&self, limit: u32) -> Result<Vec<String>> {
        let rows = query_scalar(
            "SELECT job FROM runs WHERE job NOT LIKE '%' || $1 AND job NOT LIKE '%' || $2
             GROUP BY job ORDER BY MAX(submitted_at) DESC LIMIT $3",
        );
        let rows = rows.bind(TIMING_SUFFIX).bind(CONTROL_SUFFIX);
        Ok(rows.bind(i64::from(limit)).fetch_all(self.pool()).await?)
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
        type Row = (String, String, Option<String>, Option<String>, Option<String>);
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
        Ok(rows.fetch_all(self.pool()).await?.into_iter().filter_map(read).collect())
    }

    /// The runs that have ended since then and each job's last few, oldest first.
    pub async fn ended_runs(&self, since: Time) -> Result<Vec<EndedRun>> {
        let rows = query_as(
            "SELECT id, summary, ended_at, verdict FROM runs JOIN (
                 SELECT id, ROW_NUMBER() OVER (PARTITION BY job ORDER BY ended_at DESC) AS age
                 FROM runs
                 WHERE ended_at IS NOT NULL AND job NOT LIKE '%' || $1 AND job NOT LIKE '%' || $2
             ) AS ranked USING (id) LEFT JOIN scorecards ON run = id
             WHERE age <= 10 OR ended_at >= $3 ORDER BY ended_at",
        );
        let rows = rows.bind(TIMING_SUFFIX).bind(CONTROL_SUFFIX);
        let rows = rows.bind(since.0 as i64).fetch_all(self.pool()).await?;
        let read = |(id, summary, at, verdict): (String, String, i64, Option<String>)| {
            let (at, gate) = (Time(at as u64), verdict.and_then(gate_verdict));
            Some(EndedRun { summary: self.read_summary(&id, &summary).ok()?, at, gate })
        };
        Ok(rows.into_iter().filter_map(read).collect())
    }
}
