//! What the dashboard reads of runs.

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::wire::{Line, RunSummary};
use sqlx::{query_as, query_scalar};

use super::damage::Part;
use super::database::Store;
use super::encoding::{from_json, gate_verdict, line_order, text, to_json, unpack};
use crate::error::{Error, Result};
use crate::views::{Headline, Overview};

pub struct RunEntry {
    pub summary: RunSummary,
    /// Empty until the run is frozen.
    pub headline: Headline,
    pub gate: GateState,
    pub retry_of: Option<RunId>,
    /// Runs of the same builds share it. It is 0 where there is no channel.
    pub line_order: i64,
}

pub enum GateState {
    NotAsked,
    /// In words, the experiment that it needed when it was last asked.
    Awaiting(String),
    /// With the first reason, if it gave any.
    Decided(Verdict, String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RunKind {
    Any,
    InLine,
    Side,
}

type Text = Option<String>;
type Row = (String, String, Text, Text, i64, Text, Text, Text);

macro_rules! entries {
    () => {
        "SELECT id, summary, headline, retry_of, line_order, verdict, reason, awaiting
         FROM runs LEFT JOIN scorecards ON run = id "
    };
}

impl GateState {
    pub fn verdict(&self) -> Option<Verdict> {
        if let GateState::Decided(verdict, _) = self { Some(*verdict) } else { None }
    }
}

impl Store {
    /// For a run that has a report.
    pub async fn overview(&self, id: &RunId) -> Result<Overview> {
        let row = query_scalar("SELECT overview FROM runs WHERE id = $1 AND overview IS NOT NULL");
        let row: Option<Vec<u8>> = row.bind(id.as_str()).fetch_optional(self.pool()).await?;
        let row = row.ok_or_else(|| Error::damaged("its overview is missing"));
        self.damage().check(id.as_str(), Part::Overview, row.and_then(|row| unpack(&row)))
    }

    /// In the order of the line, newest first.
    pub async fn line_headlines(
        &self,
        job: &str,
        line: &Line,
        limit: u32,
    ) -> Result<Vec<RunEntry>> {
        let rows = query_as(concat!(
            entries!(),
            "WHERE runs.job = $1 AND line = $2 ORDER BY ",
            line_order!(),
            " LIMIT $3"
        ));
        let rows = rows.bind(job).bind(to_json(line)?).bind(i64::from(limit));
        Ok(self.read_entries(rows.fetch_all(self.pool()).await?))
    }

    /// Newest first.
    pub async fn headlines(
        &self,
        job: Option<&str>,
        kind: RunKind,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Vec<RunEntry>> {
        let rows = match job {
            Some(job) => query_as(concat!(
                entries!(),
                "WHERE runs.job = $1 AND side <> $2 AND submitted_at < $3 ORDER BY submitted_at DESC LIMIT $4",
            ))
            .bind(text(job)),
            None => query_as(concat!(
                entries!(),
                "WHERE side <> $1 AND submitted_at < $2 ORDER BY submitted_at DESC LIMIT $3",
            )),
        };
        let unwanted_side: i64 = match kind {
            RunKind::Any => -1,
            RunKind::InLine => 1,
            RunKind::Side => 0,
        };
        let rows = rows.bind(unwanted_side).bind(before.unwrap_or(i64::MAX)).bind(i64::from(limit));
        Ok(self.read_entries(rows.fetch_all(self.pool()).await?))
    }

    pub async fn entry(&self, id: &RunId) -> Result<Option<RunEntry>> {
        let rows = query_as(concat!(entries!(), "WHERE id = $1")).bind(id.as_str());
        Ok(self.read_entries(rows.fetch_all(self.pool()).await?).pop())
    }

    fn read_entries(&self, rows: Vec<Row>) -> Vec<RunEntry> {
        let read =
            |(id, summary, headline, retry_of, line_order, verdict, reason, awaiting): Row| {
                let headline = headline.as_deref().map(from_json).transpose();
                let headline = self.damage().check(&id, Part::Headline, headline);
                let gate = match (awaiting, verdict.and_then(gate_verdict)) {
                    (Some(what), _) => GateState::Awaiting(what),
                    (None, Some(verdict)) => {
                        GateState::Decided(verdict, reason.unwrap_or_default())
                    }
                    (None, None) => GateState::NotAsked,
                };
                Some(RunEntry {
                    summary: self.read_summary(&id, &summary).ok()?,
                    headline: headline.ok().flatten().unwrap_or_default(),
                    gate,
                    retry_of: retry_of.and_then(|id| id.parse().ok()),
                    line_order,
                })
            };
        rows.into_iter().filter_map(read).collect()
    }
}
