//! Bisections, and which runs each answers for.

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::{BisectionId, RunId};
use gfxfarm_jobs::report::RunState;
use gfxfarm_jobs::wire::{Announcement, Bisection};
use sqlx::{query, query_as, query_scalar};

use super::database::Store;
use super::encoding::{pack, parse, unpack};
use crate::error::Result;
use crate::policy::bisect::Record;
use crate::policy::model::{Refused, Time};

pub struct StoredBisection {
    pub record: Record,
    revision: i64,
}

impl Store {
    /// Does nothing if another controller has just added it.
    pub async fn add_bisection(&self, subject: Digest, record: &Record, now: Time) -> Result<()> {
        let insert = "INSERT INTO bisections (id, subject, run, started_at, revision, record)
            VALUES ($1, $2, $3, $4, 0, $5) ON CONFLICT DO NOTHING";
        let insert = query(insert).bind(record.id.as_str()).bind(subject.to_string());
        let insert =
            insert.bind(record.question.run.as_str()).bind(now.0 as i64).bind(pack(record)?);
        Ok(insert.execute(self.pool()).await.map(drop)?)
    }

    pub async fn link_bisection(&self, run: &RunId, id: &BisectionId) -> Result<()> {
        let insert = query(
            "INSERT INTO run_bisections (run, bisection) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        );
        Ok(insert.bind(run.as_str()).bind(id.as_str()).execute(self.pool()).await.map(drop)?)
    }

    pub async fn bisection(&self, id: &BisectionId) -> Result<StoredBisection> {
        let row =
            query_as("SELECT record, revision FROM bisections WHERE id = $1").bind(id.as_str());
        let row: Option<(Vec<u8>, i64)> = row.fetch_optional(self.pool()).await?;
        let (record, revision) =
            row.ok_or_else(|| Refused::Unknown(format!("there is no bisection {id}")))?;
        Ok(StoredBisection { record: unpack(&record)?, revision })
    }

    /// Returns false if it has changed since it was read. Its end is announced with it.
    pub async fn update_bisection(&self, stored: &StoredBisection, now: Time) -> Result<bool> {
        let StoredBisection { record, revision } = stored;
        let has_ended = record.state != RunState::Running;
        let mut transaction = self.pool().begin().await?;
        let update = "UPDATE bisections SET record = $1, ended_at = $2, revision = $3 + 1
            WHERE id = $4 AND revision = $3 AND ended_at IS NULL";
        let update = query(update).bind(pack(record)?).bind(has_ended.then_some(now.0 as i64));
        let update = update.bind(revision).bind(record.id.as_str());
        if update.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        if has_ended {
            let (run, job) = (record.question.run.clone(), record.question.job.clone());
            let ended =
                Announcement::BisectionEnded { run, job, bisection: Box::new(record.report()) };
            self.announce(&mut transaction, &ended, now).await?;
        }
        transaction.commit().await?;
        Ok(true)
    }

    /// For one whose record cannot be read.
    pub async fn delete_bisection(&self, id: &BisectionId) -> Result<()> {
        let delete = query("DELETE FROM bisections WHERE id = $1").bind(id.as_str());
        Ok(delete.execute(self.pool()).await.map(drop)?)
    }

    pub async fn open_bisections(&self) -> Result<Vec<BisectionId>> {
        let rows =
            query_scalar("SELECT id FROM bisections WHERE ended_at IS NULL ORDER BY started_at");
        rows.fetch_all(self.pool()).await?.iter().map(|id: &String| parse(id)).collect()
    }

    /// Newest first, each with when it began. One that cannot be read is left out.
    pub async fn bisections_about(&self, subject: Digest) -> Result<Vec<(Time, Record)>> {
        let rows = query_as(
            "SELECT started_at, record FROM bisections WHERE subject = $1 ORDER BY started_at DESC",
        );
        let rows: Vec<(i64, Vec<u8>)> =
            rows.bind(subject.to_string()).fetch_all(self.pool()).await?;
        Ok(rows.iter().filter_map(|(at, it)| Some((Time(*at as u64), unpack(it).ok()?))).collect())
    }

    /// Oldest first. One that cannot be read is left out.
    pub async fn bisections_of(&self, run: &RunId) -> Result<Vec<Bisection>> {
        let rows = query_scalar(
            "SELECT record FROM run_bisections JOIN bisections ON id = bisection
             WHERE run_bisections.run = $1 ORDER BY started_at, id",
        );
        let rows: Vec<Vec<u8>> = rows.bind(run.as_str()).fetch_all(self.pool()).await?;
        Ok(rows.iter().filter_map(|it| Some(unpack::<Record>(it).ok()?.report())).collect())
    }
}
