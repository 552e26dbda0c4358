//! What the dashboard and the metrics read of runs.

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::wire::RunSummary;
use sqlx::{query, query_as, query_scalar};

use super::{Store, from_json, pack, to_json, unpack};
use crate::error::Result;
use crate::policy::{Headline, Overview, Time};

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
            "SELECT job FROM runs GROUP BY job ORDER BY MAX(submitted_at) DESC LIMIT $1",
        );
        Ok(rows.bind(i64::from(limit)).fetch_all(&self.pool).await?)
    }

    /// Newest first. A run has a headline once it is frozen.
    pub async fn headlines(
        &self,
        job: Option<&str>,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Vec<(RunSummary, Option<Headline>)>> {
        let rows = match job {
            Some(job) => query_as(
                "SELECT summary, headline FROM runs WHERE job = $1 AND submitted_at < $2
                 ORDER BY submitted_at DESC LIMIT $3",
            )
            .bind(job),
            None => query_as(
                "SELECT summary, headline FROM runs WHERE submitted_at < $1
                 ORDER BY submitted_at DESC LIMIT $2",
            ),
        };
        let rows = rows.bind(before.unwrap_or(i64::MAX)).bind(i64::from(limit));
        let read = |(summary, headline): &(String, Option<String>)| {
            Ok((from_json(summary)?, headline.as_deref().map(from_json).transpose()?))
        };
        rows.fetch_all(&self.pool).await?.iter().map(read).collect()
    }

    /// The runs that have ended since then and each job's last few, oldest first.
    pub async fn ended_runs(&self, since: Time) -> Result<Vec<(RunSummary, Time)>> {
        let rows = query_as(
            "SELECT summary, ended_at FROM runs JOIN (
                 SELECT id, ROW_NUMBER() OVER (PARTITION BY job ORDER BY ended_at DESC) AS age
                 FROM runs WHERE ended_at IS NOT NULL
             ) AS ranked USING (id) WHERE age <= 10 OR ended_at >= $1 ORDER BY ended_at",
        );
        let rows: Vec<(String, i64)> = rows.bind(since.0 as i64).fetch_all(&self.pool).await?;
        rows.iter().map(|(summary, ended)| Ok((from_json(summary)?, Time(*ended as u64)))).collect()
    }
}
