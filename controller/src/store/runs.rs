//! The table of runs, and the reports that arrive after a run has ended.

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::wire::{Damage, Progress, RunQuery, RunSummary, RunTags};
use sqlx::{AnyConnection, query, query_as, query_scalar};

use super::damage::Part;
use super::database::Store;
use super::encoding::{from_json, pack, parse, text, to_json, unpack};
use crate::error::{Error, Result};
use crate::policy::model::{Refused, Time};
use crate::policy::results::SetAside;

const RUNS_IN_PAGE: i64 = 200;

/// How far a run has come. The first release froze a run's report and its scores, each in its own
/// time, and never its cases.
pub struct StoredRun {
    pub is_open: bool,
    /// The blob that names its report.
    pub archive: Option<Digest>,
    pub is_scored: bool,
    /// All of its results are stored.
    pub is_frozen: bool,
    pub set_aside: Option<SetAside>,
}

impl Store {
    pub async fn run(&self, id: &RunId) -> Result<StoredRun> {
        self.find_run(id).await?.ok_or_else(|| unknown(id))
    }

    pub async fn find_run(&self, id: &RunId) -> Result<Option<StoredRun>> {
        let row = query_as(
            "SELECT job, submitted_at, ended_at, archive, scored, frozen, damage, summary FROM runs WHERE id = $1",
        );
        type Row = (String, i64, Option<i64>, Option<String>, i64, i64, Option<String>, String);
        let row: Option<Row> = row.bind(id.as_str()).fetch_optional(self.pool()).await?;
        let Some((job, submitted, ended, archive, scored, frozen, damage, summary)) = row else {
            return Ok(None);
        };
        let submitted = Time(submitted as u64);
        Ok(Some(StoredRun {
            is_open: ended.is_none(),
            archive: archive.as_deref().map(parse).transpose()?,
            is_scored: scored != 0,
            is_frozen: frozen != 0,
            set_aside: damage.map(|why| SetAside {
                run: id.clone(),
                job,
                tags: tags_in(&summary),
                submitted,
                why,
            }),
        }))
    }

    /// Current only for a run that has ended.
    pub async fn summary(&self, id: &RunId) -> Result<RunSummary> {
        let row = query_scalar("SELECT summary FROM runs WHERE id = $1").bind(id.as_str());
        let summary: Option<String> = row.fetch_optional(self.pool()).await?;
        self.read_summary(id.as_str(), &summary.ok_or_else(|| unknown(id))?)
    }

    /// For a run from before the table said so.
    pub async fn note_retry(&self, id: &RunId, of: &RunId) -> Result<()> {
        let update = query("UPDATE runs SET retry_of = $1 WHERE id = $2").bind(of.as_str());
        Ok(update.bind(id.as_str()).execute(self.pool()).await.map(drop)?)
    }

    /// Oldest first.
    pub async fn retries_of(&self, id: &RunId) -> Result<Vec<RunId>> {
        let rows = query_scalar("SELECT id FROM runs WHERE retry_of = $1 ORDER BY submitted_at");
        let rows: Vec<String> = rows.bind(id.as_str()).fetch_all(self.pool()).await?;
        rows.iter().map(|id| parse(id)).collect()
    }

    pub(super) fn read_summary(&self, id: &str, json: &str) -> Result<RunSummary> {
        self.damage().check(id, Part::Summary, from_json(json))
    }

    /// One page of them, newest first.
    pub async fn ended_summaries(&self, query: &RunQuery) -> Result<Vec<RunSummary>> {
        let RunQuery { before, job, part } = query;
        let mut submitted = i64::MAX;
        if let Some(id) = before {
            let row = query_scalar("SELECT submitted_at FROM runs WHERE id = $1").bind(id.as_str());
            submitted = row.fetch_optional(self.pool()).await?.ok_or_else(|| unknown(id))?;
        }
        let rows = query_as(
            "SELECT id, summary FROM runs
             WHERE ended_at IS NOT NULL AND submitted_at <= $1 AND (submitted_at < $1 OR id < $2)
                 AND (job = $4 OR $5 = 1) AND ($6 = '' OR REPLACE(id, $6, '') <> id)
             ORDER BY submitted_at DESC, id DESC LIMIT $3",
        );
        let rows =
            rows.bind(submitted).bind(before.as_ref().map_or("", RunId::as_str)).bind(RUNS_IN_PAGE);
        let rows =
            rows.bind(text(job.as_deref().unwrap_or_default())).bind(i64::from(job.is_none()));
        let rows = rows.bind(text(part.as_deref().unwrap_or_default()));
        let rows: Vec<(String, String)> = rows.fetch_all(self.pool()).await?;
        Ok(rows.iter().filter_map(|(id, json)| self.read_summary(id, json).ok()).collect())
    }

    /// Each with whether it is scored. Those with no report come first, as someone may be waiting.
    pub async fn unfrozen_runs(&self) -> Result<Vec<(RunId, bool)>> {
        let rows = query_as(
            "SELECT id, scored FROM runs WHERE frozen = 0 AND ended_at IS NOT NULL
             ORDER BY archive IS NOT NULL, scored, ended_at",
        );
        let rows: Vec<(String, i64)> = rows.fetch_all(self.pool()).await?;
        Ok(rows.iter().filter_map(|(id, scored)| Some((id.parse().ok()?, *scored != 0))).collect())
    }

    /// Ends the run as inconclusive, unless it has a report already.
    pub async fn set_aside(&self, id: &RunId, why: &str, now: Time) -> Result<()> {
        let mut transaction = self.pool().begin().await?;
        set_aside(id, why, now, &mut transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// The runs that were ended without results, and whatever this controller has failed to read.
    pub async fn damaged(&self) -> Result<Vec<Damage>> {
        // Another controller may have served the list, and so been the one to notice.
        self.ended_summaries(&RunQuery::default()).await?;
        let rows = query_as("SELECT id, damage FROM runs WHERE damage IS NOT NULL ORDER BY id");
        let rows: Vec<(String, String)> = rows.fetch_all(self.pool()).await?;
        let runs = rows.into_iter().map(|(id, why)| Damage { what: format!("run {id}"), why });
        Ok(runs.chain(self.damage().list()).collect())
    }

    pub async fn keep_late_report(&self, progress: &Progress) -> Result<()> {
        query("INSERT INTO late_reports (run, shard, sequence, report) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING")
            .bind(progress.lease.run.as_str())
            .bind(i64::from(progress.lease.number))
            .bind(i64::from(progress.sequence))
            .bind(pack(progress)?)
            .execute(self.pool())
            .await?;
        Ok(())
    }

    /// Leaves out any that cannot be read, which costs only the link to a log.
    pub async fn late_reports(&self, id: &RunId) -> Result<Vec<Progress>> {
        let rows = query_scalar("SELECT report FROM late_reports WHERE run = $1").bind(id.as_str());
        let rows: Vec<Vec<u8>> = rows.fetch_all(self.pool()).await?;
        Ok(rows.iter().filter_map(|report| unpack(report).ok()).collect())
    }
}

/// Its journal stays as it is, for whoever looks into the damage.
pub(super) async fn set_aside(
    id: &RunId,
    why: &str,
    now: Time,
    connection: &mut AnyConnection,
) -> Result<()> {
    let mark = query_as(
        "UPDATE runs SET damage = $1, ended_at = COALESCE(ended_at, $2)
         WHERE id = $3 AND archive IS NULL AND scored = 0 AND damage IS NULL RETURNING job, submitted_at, summary",
    );
    let mark = mark.bind(text(why)).bind(now.0 as i64).bind(id.as_str());
    let marked: Vec<(String, i64, String)> = mark.fetch_all(&mut *connection).await?;
    for (job, submitted, summary) in marked {
        tracing::error!("run {id} is set aside: {why}");
        let (run, submitted, why) = (id.clone(), Time(submitted as u64), why.to_owned());
        let summary =
            to_json(&SetAside { run, job, tags: tags_in(&summary), submitted, why }.summary())?;
        let update = query("UPDATE runs SET summary = $1 WHERE id = $2").bind(summary);
        update.bind(id.as_str()).execute(&mut *connection).await?;
    }
    Ok(())
}

/// For a damaged run, whose summary may be what is damaged.
fn tags_in(summary: &str) -> RunTags {
    from_json(summary).unwrap_or_default()
}

fn unknown(id: &RunId) -> Error {
    Refused::Unknown(format!("there is no run {id}")).into()
}
