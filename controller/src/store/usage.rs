//! Where the devices' time went.

use gfxfarm_jobs::wire::{Usage, UsageRow};
use sqlx::{AnyConnection, AssertSqlSafe, query, query_as};

use super::database::Store;
use crate::error::Result;
use crate::policy::model::Time;
use crate::views::RunUsage;

const ROWS_PER_STATEMENT: usize = 200;

pub(super) async fn insert_usage(usage: &RunUsage, into: &mut AnyConnection) -> Result<()> {
    for rows in Vec::from_iter(&usage.times).chunks(ROWS_PER_STATEMENT) {
        let places = (0..rows.len()).map(|row| {
            let [target, device, busy, queued, lost] =
                [3, 4, 5, 6, 7].map(|column| 5 * row + column);
            format!("($1, $2, ${target}, ${device}, ${busy}, ${queued}, ${lost})")
        });
        let insert = format!(
            "INSERT INTO device_time (job, ended_at, target, device, busy_ms, queued_ms, lost_ms) VALUES {}",
            Vec::from_iter(places).join(", ")
        );
        let mut insert = query(AssertSqlSafe(insert))
            .persistent(false)
            .bind(&usage.job)
            .bind(usage.ended.0 as i64);
        for ((target, device), time) in rows {
            let [busy, queued, lost] =
                [time.busy, time.queued, time.lost].map(|seconds| (seconds * 1e3) as i64);
            insert = insert.bind(target).bind(device).bind(busy).bind(queued).bind(lost);
        }
        insert.execute(&mut *into).await?;
    }
    Ok(())
}

impl Store {
    pub async fn usage(&self, since: Time) -> Result<Usage> {
        Ok(Usage {
            targets: self.usage_by("target", since).await?,
            jobs: self.usage_by("job", since).await?,
            devices: self.usage_by("device", since).await?,
        })
    }

    /// The busiest first.
    async fn usage_by(&self, column: &'static str, since: Time) -> Result<Vec<UsageRow>> {
        let rows = query_as(AssertSqlSafe(format!(
            "SELECT {column}, CAST(SUM(busy_ms) AS BIGINT), CAST(SUM(queued_ms) AS BIGINT), CAST(SUM(lost_ms) AS BIGINT)
             FROM device_time WHERE ended_at >= $1 AND {column} <> '' GROUP BY {column} ORDER BY 2 DESC, 1"
        )));
        let row = |(name, busy, queued, lost): (String, i64, i64, i64)| {
            let [busy_seconds, queued_seconds, lost_seconds] =
                [busy, queued, lost].map(|it| it as f64 / 1e3);
            UsageRow { name, busy_seconds, queued_seconds, lost_seconds }
        };
        Ok(rows.bind(since.0 as i64).fetch_all(self.pool()).await?.into_iter().map(row).collect())
    }
}
