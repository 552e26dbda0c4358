//! Which line each run is in, and each line's runs in the order of their builds.

use gfxfarm_jobs::id::{ChannelName, RunId};
use gfxfarm_jobs::wire::{Line, Publication};
use sqlx::{AnyConnection, query, query_as, query_scalar};

use super::database::Store;
use super::encoding::{from_json, gate_verdict, line_order, parse, to_json};
use crate::error::Result;
use crate::policy::model::{LinePlace, Plan, Submitter, Time};
use crate::policy::results::LineRun;

type Row = (String, String, String, i64, Option<i64>, Option<String>);

impl Store {
    /// The most recently used first.
    pub async fn lines(&self, job: Option<&str>, most: u32) -> Result<Vec<(String, Line)>> {
        let rows = query_as(
            "SELECT job, line FROM runs WHERE line IS NOT NULL AND (job = $1 OR $2 = 1)
             GROUP BY job, line ORDER BY MAX(submitted_at) DESC LIMIT $3",
        );
        let rows = rows.bind(job.unwrap_or_default()).bind(i64::from(job.is_none()));
        let rows: Vec<(String, String)> = rows.bind(i64::from(most)).fetch_all(self.pool()).await?;
        rows.into_iter().map(|(job, line)| Ok((job, from_json(&line)?))).collect()
    }

    /// Each line's newest runs that have ended, and any others that have ended since then. Each
    /// line's come together, newest first.
    pub async fn ended_in_lines(&self, of_each: u32, since: Time) -> Result<Vec<LineRun>> {
        let rows = query_as(concat!(
            "SELECT id, summary, line, scheduled, ended_at, verdict FROM (SELECT id, summary, runs.job, line, scheduled, ended_at, verdict,
                 ROW_NUMBER() OVER (PARTITION BY runs.job, line ORDER BY ",
            line_order!(),
            ") AS age FROM runs LEFT JOIN scorecards ON run = id
              WHERE ended_at IS NOT NULL AND line IS NOT NULL) AS ranked
             WHERE age <= $1 OR ended_at >= $2 ORDER BY job, line, age"
        ));
        let rows = rows.bind(i64::from(of_each)).bind(since.0 as i64);
        let rows = rows.fetch_all(self.pool()).await?;
        Ok(rows.into_iter().filter_map(|row| self.read_line_run(row)).collect())
    }

    /// The ended runs of the channel's builds, of one job or of all, newest first. Each comes with
    /// the moment at which its build was published.
    pub async fn ended_in_channel(
        &self,
        channel: &ChannelName,
        job: Option<&str>,
    ) -> Result<Vec<(u64, LineRun)>> {
        let rows = query_as(concat!(
            "SELECT published_at, id, summary, line, scheduled, ended_at, verdict
             FROM run_builds JOIN runs ON id = run_builds.run LEFT JOIN scorecards ON scorecards.run = id
             WHERE channel = $1 AND ended_at IS NOT NULL AND (runs.job = $2 OR $3 = 1)
             ORDER BY published_at DESC, ",
            line_order!()
        ));
        let rows = rows.bind(channel.as_str()).bind(job.unwrap_or_default());
        let rows = rows.bind(i64::from(job.is_none())).fetch_all(self.pool()).await?;
        let read = |(at, id, summary, line, scheduled, ended, gate): (i64, _, _, _, _, _, _)| {
            Some((at as u64, self.read_line_run((id, summary, line, scheduled, ended, gate))?))
        };
        Ok(rows.into_iter().filter_map(read).collect())
    }

    fn read_line_run(&self, (id, summary, line, scheduled, ended, gate): Row) -> Option<LineRun> {
        let summary = self.read_summary(&id, &summary).ok()?;
        let gate = gate.and_then(gate_verdict);
        let (line, ended_at) = (from_json(&line).ok()?, Time(ended? as u64));
        Some(LineRun { summary, line, is_scheduled: scheduled != 0, ended_at, gate })
    }

    /// The runs from before there were lines, oldest first.
    pub async fn unplaced_runs(&self) -> Result<Vec<RunId>> {
        let rows = query_scalar(
            "SELECT id FROM runs WHERE line IS NULL AND side = 0 ORDER BY submitted_at",
        );
        let rows: Vec<String> = rows.fetch_all(self.pool()).await?;
        rows.iter().map(|id| parse(id)).collect()
    }

    pub async fn place(
        &self,
        run: &RunId,
        place: &LinePlace,
        builds: &[Publication],
    ) -> Result<()> {
        let mut transaction = self.pool().begin().await?;
        place_run(run, place, builds, &mut transaction).await?;
        Ok(transaction.commit().await?)
    }
}

/// For a run whose row has just been made. A retry is where the run that it continues is.
pub(super) async fn place_new_run(
    run: &RunId,
    plan: &Plan,
    retry_of: Option<&RunId>,
    connection: &mut AnyConnection,
) -> Result<()> {
    if let Some(from) = retry_of {
        let copies = [
            "UPDATE runs SET (side, line, line_order, scheduled, retry_of, original_at) = (
                 SELECT side, line, line_order, scheduled, id, COALESCE(dated, original_at, submitted_at)
                 FROM runs LEFT JOIN scorecards ON run = id WHERE id = $2
             ) WHERE id = $1",
            "INSERT INTO run_builds (run, channel, published_at)
             SELECT $1, channel, published_at FROM run_builds WHERE run = $2",
        ];
        for copy in copies {
            query(copy).bind(run.as_str()).bind(from.as_str()).execute(&mut *connection).await?;
        }
        return Ok(());
    }
    let place = plan.line_place();
    query("UPDATE runs SET side = $1, scheduled = $2 WHERE id = $3")
        .bind(i64::from(place.is_none()))
        .bind(i64::from(plan.submitter == Submitter::Schedule))
        .bind(run.as_str())
        .execute(&mut *connection)
        .await?;
    match place {
        Some(place) => place_run(run, &place, &plan.tags.builds, connection).await,
        None => Ok(()),
    }
}

async fn place_run(
    run: &RunId,
    LinePlace { line, order }: &LinePlace,
    builds: &[Publication],
    connection: &mut AnyConnection,
) -> Result<()> {
    let update = query("UPDATE runs SET line = $1, line_order = $2 WHERE id = $3");
    update
        .bind(to_json(line)?)
        .bind(*order as i64)
        .bind(run.as_str())
        .execute(&mut *connection)
        .await?;
    for build in builds {
        query("INSERT INTO run_builds (run, channel, published_at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING")
            .bind(run.as_str())
            .bind(build.channel.as_str())
            .bind(build.published_at as i64)
            .execute(&mut *connection)
            .await?;
    }
    Ok(())
}
