//! Deletes old runs, and keeps the list of blobs that nothing needs.

use std::collections::HashMap;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::RunId;
use sqlx::{query, query_as, query_scalar};

use super::damage::Part;
use super::database::Store;
use super::encoding::{from_json, pack, parse, unpack};
use crate::error::Result;
use crate::policy::fleet::Host;
use crate::policy::model::Time;

const RUN_ROWS: [&str; 8] = [
    "DELETE FROM run_bisections WHERE run = $1",
    "DELETE FROM run_builds WHERE run = $1",
    "DELETE FROM case_pages WHERE run = $1",
    "DELETE FROM listings WHERE run = $1",
    "DELETE FROM journal WHERE run = $1",
    "DELETE FROM late_reports WHERE run = $1",
    "DELETE FROM score_pages WHERE run = $1",
    "DELETE FROM scorecards WHERE run = $1",
];
const OLD_ROWS: [&str; 5] = [
    "DELETE FROM device_time WHERE ended_at < $1",
    "DELETE FROM bisections WHERE ended_at < $1 AND id NOT IN (SELECT bisection FROM run_bisections)",
    "DELETE FROM slots WHERE slot_at < $1 AND submission = '' AND run NOT IN (SELECT id FROM runs)",
    "DELETE FROM pool_records WHERE ended_at < $1",
    "DELETE FROM histories WHERE updated_at < $1",
];

impl Store {
    pub async fn pin(&self, run: &RunId, pinned: bool) -> Result<()> {
        let update = query("UPDATE runs SET pinned = $1 WHERE id = $2").bind(i64::from(pinned));
        update.bind(run.as_str()).execute(self.pool()).await?;
        self.run(run).await.map(drop)
    }

    /// Each with whether it is spared: for being pinned, the latest baseline of its line and
    /// variables, the baseline of a run that is pinned or recent, or used by an open bisection.
    pub async fn runs_ended_before(&self, cutoff: Time) -> Result<Vec<(RunId, bool)>> {
        let rows = query_as(
            "SELECT id, CAST(CASE WHEN accepted_under IS NOT NULL AND line IS NOT NULL AND NOT EXISTS (
                SELECT 1 FROM scorecards later JOIN runs its ON its.id = later.run
                WHERE later.job = own.job AND later.variables = own.variables AND its.line = runs.line
                    AND (its.line_order, later.dated) > (runs.line_order, own.dated)
                    AND later.accepted_under IS NOT NULL
             ) OR id IN (SELECT run FROM bisections WHERE bisections.ended_at IS NULL) OR EXISTS (
                SELECT 1 FROM scorecards gated JOIN runs kept ON kept.id = gated.run
                WHERE gated.baseline = own.run AND (kept.pinned = 1 OR kept.ended_at >= $1)
             ) THEN 1 ELSE pinned END AS BIGINT)
             FROM runs JOIN scorecards own ON own.run = id
             WHERE ended_at < $1 AND archive IS NOT NULL ORDER BY ended_at",
        );
        let rows: Vec<(String, i64)> = rows.bind(cutoff.0 as i64).fetch_all(self.pool()).await?;
        rows.into_iter().map(|(id, is_spared)| Ok((parse(&id)?, is_spared == 1))).collect()
    }

    /// Returns false if it has been pinned meanwhile, or is gone.
    pub async fn delete_run(&self, run: &RunId) -> Result<bool> {
        let mut transaction = self.pool().begin().await?;
        let delete = query("DELETE FROM runs WHERE id = $1 AND pinned = 0").bind(run.as_str());
        if delete.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        for delete in RUN_ROWS {
            query(delete).bind(run.as_str()).execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
        self.damage().clear_run(run.as_str());
        Ok(true)
    }

    /// Deletes the hosts that could not be read, unless their agents have registered again.
    pub async fn delete_damaged_hosts(&self) -> Result<()> {
        for name in self.damage().damaged_hosts() {
            let row = query_scalar("SELECT state FROM hosts WHERE name = $1").bind(&name);
            let state: Option<String> = row.fetch_optional(self.pool()).await?;
            if let Some(state) = state.filter(|state| from_json::<Host>(state).is_err()) {
                let delete = query("DELETE FROM hosts WHERE name = $1 AND state = $2");
                delete.bind(&name).bind(state).execute(self.pool()).await?;
            }
            self.damage().clear(&name, Part::Host);
        }
        Ok(())
    }

    /// Lets go of the files of old builds, and keeps their versions for the sake of histories. A
    /// channel keeps its newest build, those that a run still holds, and those that `is_needed`.
    pub async fn release_builds_before(
        &self,
        cutoff: Time,
        is_needed: impl Fn(&str, u64) -> bool,
    ) -> Result<()> {
        let rows = query_as(
            "SELECT channel, published_at FROM publications own WHERE published_at < $1 AND build <> ''
             AND EXISTS (SELECT 1 FROM publications WHERE channel = own.channel AND published_at > own.published_at)
             AND NOT EXISTS (SELECT 1 FROM run_builds WHERE channel = own.channel AND published_at = own.published_at)",
        );
        let rows: Vec<(String, i64)> = rows.bind(cutoff.0 as i64).fetch_all(self.pool()).await?;
        for (channel, at) in rows.iter().filter(|(channel, at)| !is_needed(channel, *at as u64)) {
            let update = query(
                "UPDATE publications SET build = '' WHERE channel = $1 AND published_at = $2",
            );
            update.bind(channel).bind(at).execute(self.pool()).await?;
        }
        Ok(())
    }

    pub async fn forget_before(&self, cutoff: Time) -> Result<()> {
        for statement in OLD_ROWS {
            query(statement).bind(cutoff.0 as i64).execute(self.pool()).await?;
        }
        Ok(())
    }

    pub async fn all_runs(&self) -> Result<Vec<RunId>> {
        let ids: Vec<String> = query_scalar("SELECT id FROM runs").fetch_all(self.pool()).await?;
        ids.iter().map(|id| parse(id)).collect()
    }

    /// The blobs that an archived run needs, if they have been worked out.
    pub async fn blobs_of_run(&self, run: &RunId) -> Result<Option<Vec<Digest>>> {
        let row =
            query_scalar("SELECT holdings FROM scorecards WHERE run = $1 AND holdings IS NOT NULL");
        let row: Option<Vec<u8>> = row.bind(run.as_str()).fetch_optional(self.pool()).await?;
        Ok(row.and_then(|blobs| unpack(&blobs).ok()))
    }

    pub async fn keep_blobs_of_run(&self, run: &RunId, blobs: &[Digest]) -> Result<()> {
        let update =
            query("UPDATE scorecards SET holdings = $1 WHERE run = $2").bind(pack(&blobs)?);
        Ok(update.bind(run.as_str()).execute(self.pool()).await.map(drop)?)
    }

    /// All that can name a blob outside runs' journals: as JSON, and packed.
    pub async fn other_mentions(&self) -> Result<(Vec<String>, Vec<Vec<u8>>)> {
        let texts = query_scalar(
            "SELECT build FROM publications WHERE build <> ''
             UNION ALL SELECT schedule FROM schedules
             UNION ALL SELECT signed FROM agent_releases
             UNION ALL SELECT submission FROM slots WHERE submission <> ''",
        );
        let packed = query_scalar(
            "SELECT history FROM histories UNION ALL SELECT report FROM late_reports
             UNION ALL SELECT record FROM bisections WHERE ended_at IS NULL",
        );
        Ok((texts.fetch_all(self.pool()).await?, packed.fetch_all(self.pool()).await?))
    }

    /// With the time since when nothing has needed each.
    pub async fn unused_blobs(&self) -> Result<HashMap<Digest, Time>> {
        let rows: Vec<(String, i64)> =
            query_as("SELECT digest, since FROM unused_blobs").fetch_all(self.pool()).await?;
        rows.iter().map(|(digest, since)| Ok((parse(digest)?, Time(*since as u64)))).collect()
    }

    pub async fn note_unused(&self, blobs: &[Digest], now: Time) -> Result<()> {
        let mut transaction = self.pool().begin().await?;
        for blob in blobs {
            let insert = query(
                "INSERT INTO unused_blobs (digest, since) VALUES ($1, $2) ON CONFLICT DO NOTHING",
            );
            insert.bind(blob.to_string()).bind(now.0 as i64).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Comes before storing a blob or saying that it is there. If [`Store::delete_unused`] has got
    /// to it first, this waits until it is gone.
    pub async fn note_wanted(&self, blob: Digest) -> Result<()> {
        let noted =
            query("SELECT since FROM unused_blobs WHERE digest = $1").bind(blob.to_string());
        if noted.fetch_optional(self.pool()).await?.is_some() {
            let delete = query("DELETE FROM unused_blobs WHERE digest = $1").bind(blob.to_string());
            delete.execute(self.pool()).await?;
        }
        Ok(())
    }

    /// Deletes the blob with its row locked, unless it has been wanted since `since`.
    pub async fn delete_unused(
        &self,
        blob: Digest,
        since: Time,
        delete: impl Future<Output = Result<()>>,
    ) -> Result<bool> {
        let mut transaction = self.pool().begin().await?;
        let claim = query("DELETE FROM unused_blobs WHERE digest = $1 AND since = $2");
        let claim = claim.bind(blob.to_string()).bind(since.0 as i64);
        if claim.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        let names = query("DELETE FROM name_pages WHERE listing = $1").bind(blob.to_string());
        names.execute(&mut *transaction).await?;
        delete.await?;
        transaction.commit().await?;
        Ok(true)
    }
}
