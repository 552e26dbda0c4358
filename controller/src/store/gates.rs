//! The gate's decisions, which make runs into baselines.

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::job::GateRules;
use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::wire::{Announcement, GateReport};
use sqlx::{query, query_scalar};

use super::damage::Part;
use super::database::Store;
use super::encoding::{pack, parse, text, to_json, unpack};
use crate::error::Result;
use crate::policy::model::Time;
use crate::policy::results::Scorecard;

impl Store {
    /// The latest decision on the run.
    pub async fn decision(&self, run: &RunId) -> Result<Option<GateReport>> {
        let row = query_scalar("SELECT gate FROM scorecards WHERE run = $1 AND gate IS NOT NULL");
        let row: Option<Vec<u8>> = row.bind(run.as_str()).fetch_optional(self.pool()).await?;
        self.damage().check(run.as_str(), Part::Decision, row.map(|it| unpack(&it)).transpose())
    }

    /// A run that was accepted once stays a baseline, whatever it is held against later.
    pub async fn keep_decision(
        &self,
        report: &GateReport,
        rules: &GateRules,
        now: Time,
    ) -> Result<()> {
        let Some(verdict) = report.verdict else { return Ok(()) };
        let mut transaction = self.pool().begin().await?;
        let change = query("UPDATE scorecards SET verdict = $1 WHERE run = $2 AND verdict <> $1");
        let change = change.bind(verdict.to_string()).bind(report.run.as_str());
        if change.execute(&mut *transaction).await?.rows_affected() > 0 {
            let GateReport { run, job, reasons, .. } = report.clone();
            let decided = Announcement::GateDecided { run, job, verdict, reasons };
            self.announce(&mut transaction, &decided, now).await?;
        }
        let update = "UPDATE scorecards
            SET gate = $1, reason = $2, baseline = $3, accepted_under = COALESCE($4, accepted_under)
            WHERE run = $5";
        query(update)
            .bind(pack(report)?)
            .bind(text(report.reasons.first().map_or("", String::as_str)))
            .bind(report.baseline.as_ref().map_or("", RunId::as_str))
            .bind((verdict == Verdict::Passed).then(|| pack(rules)).transpose()?)
            .bind(report.run.as_str())
            .execute(&mut *transaction)
            .await?;
        Ok(transaction.commit().await?)
    }

    pub async fn accepted_under(&self, run: &RunId) -> Result<Option<GateRules>> {
        let row = query_scalar(
            "SELECT accepted_under FROM scorecards WHERE run = $1 AND accepted_under IS NOT NULL",
        );
        let row: Option<Vec<u8>> = row.bind(run.as_str()).fetch_optional(self.pool()).await?;
        self.damage().check(run.as_str(), Part::Decision, row.map(|it| unpack(&it)).transpose())
    }

    /// The last run of the same job and variables, before this one, that the gate accepted.
    pub async fn baseline(&self, card: &Scorecard) -> Result<Option<RunId>> {
        let row = query_scalar(
            "SELECT run FROM scorecards
             WHERE job = $1 AND variables = $2 AND dated < $3 AND accepted_under IS NOT NULL
             ORDER BY dated DESC LIMIT 1",
        );
        let row = row.bind(&card.summary.job).bind(to_json(&card.set)?);
        let row = row.bind(card.dated.0 as i64).fetch_optional(self.pool()).await?;
        row.map(|run: String| parse(&run)).transpose()
    }
}

/// The column is empty until the gate has decided.
pub(super) fn gate_verdict(column: String) -> Option<Verdict> {
    serde_json::from_value(column.into()).ok()
}
