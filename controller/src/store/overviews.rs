//! What the dashboard and the metrics read of runs.

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::wire::RunSummary;
use sqlx::{query, query_as, query_scalar};

use super::gates::gate_verdict;
use super::{Store, from_json, pack, to_json, unpack};
use crate::error::Result;
use crate::policy::gate::SAMPLE_SUFFIX;
use crate::policy::{Headline, Overview, Time};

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
    pub async fn keep_overview(&self, headline: &Headline, overview: &Overview) -> Result<()> {
        query("UPDATE runs SET headline = $1, overview = $2 WHERE id = $3 AND archive IS NULL")
            .bind(to_json(headline)?)
            .bind(pack(overview)?)
            .bind(overview.report.run.as_str())
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    pub async fn overview(&self, id: &RunId) -> Result<Option<Overview>> {
        let row = query_scalar("SELECT overview FROM runs WHERE id = $1 AND overview IS NOT NULL");
        let row: Option<Vec<u8>> = row.bind(id.as_str()).fetch_optional(&self.pool).await?;
        row.as_deref().map(unpack).transpose()
    }

    pub async fn recent_jobs(&self, limit: u32) -> Result<Vec<String>> {
        let rows = query_scalar(
            "SELECT job FROM runs WHERE job NOT LIKE '%' || $1
             GROUP BY job ORDER BY MAX(submitted_at) DESC LIMIT $2",
        );
        Ok(rows.bind(SAMPLE_SUFFIX).bind(i64::from(limit)).fetch_all(&self.pool).await?)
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
                "SELECT summary, headline, verdict, reason FROM runs LEFT JOIN scorecards ON run = id
                 WHERE runs.job = $1 AND submitted_at < $2 ORDER BY submitted_at DESC LIMIT $3",
            )
            .bind(job),
            None => query_as(
                "SELECT summary, headline, verdict, reason FROM runs LEFT JOIN scorecards ON run = id
                 WHERE submitted_at < $1 ORDER BY submitted_at DESC LIMIT $2",
            ),
        };
        let rows = rows.bind(before.unwrap_or(i64::MAX)).bind(i64::from(limit));
        let read = |row: (String, Option<String>, Option<String>, Option<String>)| {
            let (summary, headline, verdict, reason) = row;
            Ok(RunEntry {
                summary: from_json(&summary)?,
                headline: headline.as_deref().map(from_json).transpose()?.unwrap_or_default(),
                gate: verdict.and_then(gate_verdict),
                gate_reason: reason.unwrap_or_default(),
            })
        };
        rows.fetch_all(&self.pool).await?.into_iter().map(read).collect()
    }

    /// The runs that have ended since then and each job's last few, oldest first.
    pub async fn ended_runs(&self, since: Time) -> Result<Vec<EndedRun>> {
        let rows = query_as(
            "SELECT summary, ended_at, verdict FROM runs JOIN (
                 SELECT id, ROW_NUMBER() OVER (PARTITION BY job ORDER BY ended_at DESC) AS age
                 FROM runs WHERE ended_at IS NOT NULL AND job NOT LIKE '%' || $1
             ) AS ranked USING (id) LEFT JOIN scorecards ON run = id
             WHERE age <= 10 OR ended_at >= $2 ORDER BY ended_at",
        );
        let rows = rows.bind(SAMPLE_SUFFIX).bind(since.0 as i64).fetch_all(&self.pool).await?;
        let read = |(summary, at, verdict): (String, i64, Option<String>)| {
            let (at, gate) = (Time(at as u64), verdict.and_then(gate_verdict));
            Ok(EndedRun { summary: from_json(&summary)?, at, gate })
        };
        rows.into_iter().map(read).collect()
    }
}
