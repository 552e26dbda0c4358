//! What the dashboard and the metrics read of runs.

use gfxfarm_jobs::wire::RunSummary;
use sqlx::query_as;

use super::{Store, from_json};
use crate::error::Result;
use crate::policy::Time;

impl Store {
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
