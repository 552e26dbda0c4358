//! Runs as they are read back, and what ended ones leave for later runs.

use futures_util::TryStreamExt;
use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::RunState;
use gfxfarm_jobs::wire::{Progress, RunSummary};
use sqlx::{query, query_as, query_scalar};

use super::{Store, from_json, listings, pack, parse, unpack};
use crate::error::Result;
use crate::policy::{Entry, History, PoolRecord, Refused, Run, Time};

const RUNS_LISTED: i64 = 200;

impl Store {
    /// The summary is current only for a run that has ended.
    pub async fn run(&self, id: &RunId) -> Result<(RunSummary, Option<Digest>)> {
        let row = query_as("SELECT summary, archive FROM runs WHERE id = $1").bind(id.as_str());
        let row: Option<(String, Option<String>)> = row.fetch_optional(&self.pool).await?;
        let (summary, archive) =
            row.ok_or_else(|| Refused::Unknown(format!("there is no run {id}")))?;
        Ok((from_json(&summary)?, archive.as_deref().map(parse).transpose()?))
    }

    /// `None` if there is no such run.
    pub async fn state_of(&self, id: &RunId) -> Result<Option<RunState>> {
        let row = query_scalar("SELECT summary FROM runs WHERE id = $1").bind(id.as_str());
        let summary: Option<String> = row.fetch_optional(&self.pool).await?;
        summary.map(|summary| Ok(from_json::<RunSummary>(&summary)?.state)).transpose()
    }

    pub async fn recent_runs(&self) -> Result<Vec<RunSummary>> {
        let rows = query_scalar("SELECT summary FROM runs ORDER BY submitted_at DESC LIMIT $1")
            .bind(RUNS_LISTED);
        rows.fetch_all(&self.pool)
            .await?
            .iter()
            .map(|summary: &String| from_json(summary))
            .collect()
    }

    pub async fn unarchived_runs(&self) -> Result<Vec<RunId>> {
        let rows = query_scalar(
            "SELECT id FROM runs WHERE archive IS NULL AND ended_at IS NOT NULL ORDER BY ended_at",
        );
        rows.fetch_all(&self.pool).await?.iter().map(|id: &String| parse(id)).collect()
    }

    /// Still packed, so that the caller can read it off the async threads and a row at a time.
    pub async fn journal(
        &self,
        id: &RunId,
    ) -> Result<impl Iterator<Item = Result<Vec<Entry>>> + Send + use<>> {
        Ok(self.packed_journal(id).await?.into_iter().map(|row| unpack(&row)))
    }

    pub async fn packed_journal(&self, id: &RunId) -> Result<Vec<Vec<u8>>> {
        let rows = query_scalar("SELECT entries FROM journal WHERE run = $1 ORDER BY position");
        Ok(rows.bind(id.as_str()).fetch_all(&self.pool).await?)
    }

    /// Does nothing if another controller has got there first.
    pub async fn archive(
        &self,
        run: &Run,
        archive: Digest,
        histories: Vec<(String, Vec<u8>)>,
        now: Time,
    ) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        let claim = query("UPDATE runs SET archive = $1 WHERE id = $2 AND archive IS NULL");
        if claim
            .bind(archive.to_string())
            .bind(run.id.as_str())
            .execute(&mut *transaction)
            .await?
            .rows_affected()
            == 0
        {
            return Ok(());
        }
        for (task, history) in histories {
            let upsert = "INSERT INTO histories (task, history) VALUES ($1, $2)
                ON CONFLICT (task) DO UPDATE SET history = excluded.history";
            query(upsert).bind(task).bind(history).execute(&mut *transaction).await?;
        }
        listings::record(run, &mut transaction).await?;
        for PoolRecord { pool, build, moved } in run.pool_records() {
            query("INSERT INTO pool_records (run, pool, build, moved, ended_at) VALUES ($1, $2, $3, $4, $5)")
                .bind(run.id.as_str())
                .bind(pool)
                .bind(build.map(|build| build.to_string()).unwrap_or_default())
                .bind(i64::from(moved))
                .bind(now.0 as i64)
                .execute(&mut *transaction)
                .await?;
        }
        Ok(transaction.commit().await?)
    }

    pub async fn history(&self, task: &str) -> Result<Option<History>> {
        let row = query_scalar("SELECT history FROM histories WHERE task = $1").bind(task);
        row.fetch_optional(&self.pool).await?.map(|history: Vec<u8>| unpack(&history)).transpose()
    }

    pub async fn pool_records(&self, since: Time) -> Result<Vec<PoolRecord>> {
        let rows = query_as("SELECT pool, build, moved FROM pool_records WHERE ended_at >= $1")
            .bind(since.0 as i64);
        let record = |(pool, build, moved): (String, String, i64)| PoolRecord {
            pool,
            build: build.parse().ok(),
            moved: moved as u32,
        };
        Ok(rows.fetch(&self.pool).map_ok(record).try_collect().await?)
    }

    pub async fn keep_late_report(&self, progress: &Progress) -> Result<()> {
        query("INSERT INTO late_reports (run, shard, sequence, report) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING")
            .bind(progress.lease.run.as_str())
            .bind(i64::from(progress.lease.number))
            .bind(i64::from(progress.sequence))
            .bind(pack(progress)?)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    pub async fn late_reports(&self, id: &RunId) -> Result<Vec<Progress>> {
        let rows = query_scalar("SELECT report FROM late_reports WHERE run = $1").bind(id.as_str());
        rows.fetch_all(&self.pool).await?.iter().map(|report: &Vec<u8>| unpack(report)).collect()
    }
}
