//! The gate's decisions, which make runs into baselines.

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::job::GateRules;
use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::wire::{Announcement, GateReport};
use sqlx::{query, query_scalar};

use super::damage::Part;
use super::database::Store;
use super::encoding::{line_order, pack, parse, text, unpack};
use crate::error::Result;
use crate::policy::model::Time;

/// The runs in any line that have the job and variables of the run `$1`, beside its own columns.
macro_rules! runs_like {
    () => {
        "SELECT id FROM runs JOIN scorecards ON run = id JOIN (
             SELECT runs.job AS own_job, variables AS own_variables, line AS own_line,
                 line_order AS own_order, dated AS own_dated, scheduled AS own_scheduled
             FROM runs JOIN scorecards ON run = id WHERE id = $1
         ) AS own ON runs.job = own_job AND variables = own_variables WHERE line IS NOT NULL"
    };
}

macro_rules! is_earlier_in_line {
    () => {
        "line = own_line AND (line_order, dated) < (own_order, own_dated)"
    };
}

impl Store {
    /// The latest decision on the run.
    pub async fn decision(&self, run: &RunId) -> Result<Option<GateReport>> {
        let row = query_scalar("SELECT gate FROM scorecards WHERE run = $1 AND gate IS NOT NULL");
        let row: Option<Vec<u8>> = row.bind(run.as_str()).fetch_optional(self.pool()).await?;
        self.damage().check(run.as_str(), Part::Decision, row.map(|it| unpack(&it)).transpose())
    }

    /// A run that was accepted once stays a baseline, whatever it is held against later. An
    /// `objection` from its own line keeps it from being accepted, and is what a channel shows.
    pub async fn keep_decision(
        &self,
        report: &GateReport,
        objection: Option<&GateReport>,
        rules: &GateRules,
        now: Time,
    ) -> Result<()> {
        let Some(verdict) = report.verdict else { return Ok(()) };
        let is_accepted = verdict == Verdict::Passed && objection.is_none();
        let shown = objection.filter(|it| !it.tags.builds.is_empty()).unwrap_or(report);
        let verdict = shown.verdict.unwrap_or(Verdict::Inconclusive);
        let mut transaction = self.pool().begin().await?;
        let change = query("UPDATE scorecards SET verdict = $1 WHERE run = $2 AND verdict <> $1");
        let change = change.bind(verdict.to_string()).bind(report.run.as_str());
        if change.execute(&mut *transaction).await?.rows_affected() > 0 {
            let GateReport { run, job, reasons, tags, .. } = shown.clone();
            tracing::info!(%run, job, %verdict, "the gate has decided");
            let decided = Announcement::GateDecided { run, job, verdict, reasons, tags };
            self.announce(&mut transaction, &decided, now).await?;
        }
        let update = "UPDATE scorecards
            SET gate = $1, reason = $2, baseline = $3, awaiting = NULL,
                accepted_under = COALESCE($4, accepted_under)
            WHERE run = $5";
        query(update)
            .bind(pack(report)?)
            .bind(text(shown.reasons.first().map_or("", String::as_str)))
            .bind(report.baseline.as_ref().map_or("", RunId::as_str))
            .bind(is_accepted.then(|| pack(rules)).transpose()?)
            .bind(report.run.as_str())
            .execute(&mut *transaction)
            .await?;
        Ok(transaction.commit().await?)
    }

    /// Until the next decision is kept, the last one no longer stands.
    pub async fn note_awaiting(&self, run: &RunId, what: &str) -> Result<()> {
        let update = query("UPDATE scorecards SET awaiting = $1 WHERE run = $2");
        Ok(update.bind(what).bind(run.as_str()).execute(self.pool()).await.map(drop)?)
    }

    pub async fn accepted_under(&self, run: &RunId) -> Result<Option<GateRules>> {
        let row = query_scalar(
            "SELECT accepted_under FROM scorecards WHERE run = $1 AND accepted_under IS NOT NULL",
        );
        let row: Option<Vec<u8>> = row.bind(run.as_str()).fetch_optional(self.pool()).await?;
        self.damage().check(run.as_str(), Part::Decision, row.map(|it| unpack(&it)).transpose())
    }

    /// The last run before this one in its line that the gate accepted. Failing that, unless it was
    /// scheduled, the last earlier one of its job and variables in any other line.
    pub async fn baseline(&self, run: &RunId) -> Result<Option<RunId>> {
        const IN_LINE: &str = concat!(
            runs_like!(),
            " AND accepted_under IS NOT NULL AND ",
            is_earlier_in_line!(),
            " ORDER BY ",
            line_order!(),
            " LIMIT 1"
        );
        const ELSEWHERE: &str = concat!(
            runs_like!(),
            " AND accepted_under IS NOT NULL AND own_scheduled = 0 AND dated < own_dated
              AND (own_line IS NULL OR line <> own_line) ORDER BY dated DESC LIMIT 1"
        );
        for statement in [IN_LINE, ELSEWHERE] {
            let row = query_scalar(statement).bind(run.as_str()).fetch_optional(self.pool());
            if let Some(baseline) = row.await? as Option<String> {
                return parse(&baseline).map(Some);
            }
        }
        Ok(None)
    }

    /// The runs before this one in its line on which the gate has decided, newest first.
    pub async fn decided_before(&self, run: &RunId, most: u32) -> Result<Vec<RunId>> {
        let rows = query_scalar(concat!(
            runs_like!(),
            " AND verdict <> '' AND ",
            is_earlier_in_line!(),
            " ORDER BY ",
            line_order!(),
            " LIMIT $2"
        ));
        let rows = rows.bind(run.as_str()).bind(i64::from(most)).fetch_all(self.pool()).await?;
        rows.iter().map(|run: &String| parse(run)).collect()
    }
}
