//! Scorecards, and their scores packed in pages so that one is found without reading the rest.

use std::collections::HashMap;
use std::ops::Range;

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::Status;
use gfxfarm_jobs::wire::{Announcement, Line, RunSummary};
use sqlx::{Any, Transaction, query, query_as, query_scalar};

use super::damage::Part;
use super::database::Store;
use super::encoding::{line_order, pack, to_json, unpack};
use super::writes::Writes;
use crate::error::{Error, Result};
use crate::policy::model::Time;
use crate::policy::results::{Judged, Listings, Note, RunOutline, Score, Scorecard, score};
use crate::system::off_thread;

const PAGE_CASES: usize = 2048;

/// Like values side by side pack far smaller.
type Columns<N> = (Vec<Status>, Vec<Option<u32>>, Vec<f32>, Vec<N>);

/// A run's scorecard and scores on their way into the store.
pub struct ScorePages {
    summary: RunSummary,
    variables: String,
    dated: Time,
    is_drill: bool,
    is_experiment: bool,
    card: Vec<u8>,
    /// For each task.
    pages: Vec<Vec<Vec<u8>>>,
}

impl ScorePages {
    /// Packs each page as it fills, so that the scores are never all in memory.
    pub fn pack(run: &dyn Judged, outline: &RunOutline, listings: &Listings) -> Result<ScorePages> {
        let mut pages = Vec::from_iter(outline.tasks.iter().map(|_| Vec::new()));
        let (mut page, mut page_task) = (Vec::new(), 0);
        let card = score(run, outline, listings, |task, score| {
            if !page.is_empty() && (task != page_task || page.len() == PAGE_CASES) {
                pages[page_task].push(pack_scores(&page));
                page.clear();
            }
            page_task = task;
            page.push(score);
        });
        if !page.is_empty() {
            pages[page_task].push(pack_scores(&page));
        }
        Ok(ScorePages {
            variables: to_json(&card.set)?,
            dated: card.dated,
            is_drill: card.drill,
            is_experiment: card.is_experiment,
            card: pack(&card)?,
            pages: pages.into_iter().map(Result::from_iter).collect::<Result<_>>()?,
            summary: card.summary,
        })
    }

    pub(super) async fn write_pages(&self, writes: &mut Writes<'_>) -> Result<()> {
        for (task, pages) in (0i64..).zip(&self.pages) {
            for (page, scores) in (0i64..).zip(pages) {
                let insert =
                    "INSERT INTO score_pages (run, sheet, page, scores) VALUES ($1, $2, $3, $4)
                    ON CONFLICT DO NOTHING";
                let insert = query(insert).bind(self.summary.run.as_str()).bind(task).bind(page);
                writes.add(insert.bind(scores), scores.len()).await?;
            }
        }
        Ok(())
    }

    /// Also announces that the run has finished, so this must be done only once.
    pub(super) async fn write_card(
        &self,
        store: &Store,
        transaction: &mut Transaction<'static, Any>,
        now: Time,
    ) -> Result<()> {
        let insert = "INSERT INTO scorecards (run, job, variables, dated, ordinary, card)
            VALUES ($1, $2, $3, $4, $5, $6)";
        query(insert)
            .bind(self.summary.run.as_str())
            .bind(&self.summary.job)
            .bind(&self.variables)
            .bind(self.dated.0 as i64)
            .bind(i64::from(!self.is_drill && !self.is_experiment))
            .bind(&self.card)
            .execute(&mut **transaction)
            .await?;
        if self.is_experiment {
            return Ok(());
        }
        store.announce(transaction, &Announcement::RunFinished(self.summary.clone()), now).await
    }
}

impl Store {
    /// For a run that has been scored.
    pub async fn scorecard(&self, run: &RunId) -> Result<Scorecard> {
        let row = query_scalar("SELECT card FROM scorecards WHERE run = $1").bind(run.as_str());
        let card: Option<Vec<u8>> = row.fetch_optional(self.pool()).await?;
        let card = card.ok_or_else(|| Error::damaged("they are missing"));
        self.damage().check(run.as_str(), Part::Scores, card.and_then(|card| unpack(&card)))
    }

    /// A page of the line's runs, newest first, without drills.
    pub async fn scorecards(
        &self,
        job: &str,
        line: &Line,
        page: Range<u32>,
    ) -> Result<Vec<Scorecard>> {
        let rows = query_as(concat!(
            "SELECT run, card FROM runs JOIN scorecards ON run = id
             WHERE runs.job = $1 AND line = $2 AND ordinary = 1 ORDER BY ",
            line_order!(),
            " LIMIT $3 OFFSET $4"
        ));
        let rows = rows.bind(job).bind(to_json(line)?).bind(page.len() as i64);
        let rows: Vec<(String, Vec<u8>)> =
            rows.bind(i64::from(page.start)).fetch_all(self.pool()).await?;
        let read = |(run, card): &(String, Vec<u8>)| {
            self.damage().check(run, Part::Scores, unpack(card)).ok()
        };
        Ok(rows.iter().filter_map(read).collect())
    }

    pub async fn scores(&self, card: &Scorecard) -> Result<Vec<Vec<Score>>> {
        let rows =
            query_as("SELECT sheet, scores FROM score_pages WHERE run = $1 ORDER BY sheet, page");
        let rows: Vec<(i64, Vec<u8>)> =
            rows.bind(card.summary.run.as_str()).fetch_all(self.pool()).await?;
        let totals = Vec::from_iter(
            card.tasks
                .iter()
                .map(|task| task.counts.total as usize - usize::from(task.own.is_some())),
        );
        let read = off_thread(move || {
            let mut tasks: HashMap<_, Vec<_>> = HashMap::new();
            for (task, page) in rows {
                tasks.entry(task).or_default().extend(read_scores(&page)?);
            }
            // A run that is being pruned must not pass for one with fewer failures.
            let whole = (0..).zip(totals).map(|(task, total)| {
                Some(tasks.remove(&task).unwrap_or_default()).filter(|it| it.len() == total)
            });
            whole.collect::<Option<_>>().ok_or_else(|| Error::damaged("some are missing"))
        });
        self.damage().check(card.summary.run.as_str(), Part::Scores, read.await?)
    }

    pub async fn score(&self, run: &RunId, task: usize, position: usize) -> Result<Option<Score>> {
        let page: Option<Vec<u8>> = query_scalar(
            "SELECT scores FROM score_pages WHERE run = $1 AND sheet = $2 AND page = $3",
        )
        .bind(run.as_str())
        .bind(task as i64)
        .bind((position / PAGE_CASES) as i64)
        .fetch_optional(self.pool())
        .await?;
        let read = page.map_or(Ok(None), |page| Ok(read_scores(&page)?.nth(position % PAGE_CASES)));
        self.damage().check(run.as_str(), Part::Scores, read)
    }
}

fn pack_scores(scores: &[Score]) -> Result<Vec<u8>> {
    let rows = scores.iter().map(|it| (it.status, it.device, it.seconds, &it.note));
    pack(&rows.collect::<Columns<_>>())
}

fn read_scores(page: &[u8]) -> Result<impl Iterator<Item = Score> + use<>> {
    let (statuses, devices, seconds, notes): Columns<Option<Box<Note>>> = unpack(page)?;
    let rows = statuses.into_iter().zip(devices).zip(seconds).zip(notes);
    Ok(rows.map(|(((status, device), seconds), note)| Score { status, device, seconds, note }))
}
