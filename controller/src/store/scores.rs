//! Scorecards, and their cases packed in pages so that one case is found without reading the rest.

use std::collections::HashMap;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::Status;
use gfxfarm_jobs::suite::Listing;
use gfxfarm_jobs::wire::Announcement;
use sqlx::{query, query_as, query_scalar};

use super::{Store, pack, parse, to_json, unpack};
use crate::error::Result;
use crate::off_thread;
use crate::policy::{Note, Results, Score, Scorecard, Time};

const PAGE_CASES: usize = 2048;

/// Like values side by side pack far smaller.
type Columns<N> = (Vec<Status>, Vec<Option<u32>>, Vec<f32>, Vec<N>);
/// Names in order, and the position of each in its listing.
type NamePage<N> = (Vec<N>, Vec<usize>);

impl Store {
    pub async fn unscored_runs(&self) -> Result<Vec<RunId>> {
        let rows = query_scalar(
            "SELECT id FROM runs WHERE scored = 0 AND ended_at IS NOT NULL ORDER BY ended_at",
        );
        rows.fetch_all(&self.pool).await?.iter().map(|id: &String| parse(id)).collect()
    }

    /// Does nothing if another controller has got there first.
    pub async fn keep_results(&self, results: Results, now: Time) -> Result<()> {
        let Results { card, scores, listings } = results;
        for (digest, listing) in listings.into_iter().filter(|_| !card.is_sample) {
            let any = query("SELECT page FROM name_pages WHERE listing = $1 AND page = 0");
            if any.bind(digest.to_string()).fetch_optional(&self.pool).await?.is_none() {
                self.keep_names(digest, off_thread(move || name_pages(&listing)).await??).await?;
            }
        }
        let pages = off_thread(move || scores.iter().map(|it| score_pages(it)).collect());
        let pages: Result<Vec<_>> = pages.await?;

        let run = card.summary.run.as_str();
        let mut transaction = self.pool.begin().await?;
        let claim = query("UPDATE runs SET scored = 1 WHERE id = $1 AND scored = 0").bind(run);
        if claim.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(());
        }
        let insert = "INSERT INTO scorecards (run, job, variables, dated, ordinary, card)
            VALUES ($1, $2, $3, $4, $5, $6)";
        query(insert)
            .bind(run)
            .bind(&card.summary.job)
            .bind(to_json(&card.set)?)
            .bind(card.dated.0 as i64)
            .bind(i64::from(!card.drill && !card.is_sample))
            .bind(pack(&card)?)
            .execute(&mut *transaction)
            .await?;
        for (sheet, pages) in (0i64..).zip(pages?) {
            for (page, scores) in (0i64..).zip(pages) {
                query("INSERT INTO score_pages (run, sheet, page, scores) VALUES ($1, $2, $3, $4)")
                    .bind(run)
                    .bind(sheet)
                    .bind(page)
                    .bind(scores)
                    .execute(&mut *transaction)
                    .await?;
            }
        }
        if !card.is_sample {
            let finished = Announcement::RunFinished(card.summary.clone());
            self.outbox.add(&mut transaction, &finished, now).await?;
        }
        Ok(transaction.commit().await?)
    }

    async fn keep_names(&self, listing: Digest, pages: Vec<(Vec<u8>, Vec<u8>)>) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        for (page, (first, names)) in (0i64..).zip(pages) {
            let insert = "INSERT INTO name_pages (listing, page, first_name, names)
                VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
            let insert = query(insert).bind(listing.to_string()).bind(page).bind(first).bind(names);
            insert.execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }

    pub async fn scorecard(&self, run: &RunId) -> Result<Option<Scorecard>> {
        let row = query_scalar("SELECT card FROM scorecards WHERE run = $1").bind(run.as_str());
        row.fetch_optional(&self.pool).await?.map(|card: Vec<u8>| unpack(&card)).transpose()
    }

    pub async fn scored_jobs(&self) -> Result<Vec<String>> {
        let jobs =
            query_scalar("SELECT DISTINCT job FROM scorecards WHERE ordinary = 1 ORDER BY job");
        Ok(jobs.fetch_all(&self.pool).await?)
    }

    /// Newest first, without drills.
    pub async fn scorecards(&self, job: &str, limit: u32) -> Result<Vec<Scorecard>> {
        let rows = query_scalar(
            "SELECT card FROM scorecards WHERE job = $1 AND ordinary = 1
             ORDER BY dated DESC LIMIT $2",
        );
        let rows: Vec<Vec<u8>> =
            rows.bind(job).bind(i64::from(limit)).fetch_all(&self.pool).await?;
        rows.iter().map(|card| unpack(card)).collect()
    }

    pub async fn scores(&self, card: &Scorecard) -> Result<Vec<Vec<Score>>> {
        let rows =
            query_as("SELECT sheet, scores FROM score_pages WHERE run = $1 ORDER BY sheet, page");
        let rows: Vec<(i64, Vec<u8>)> =
            rows.bind(card.summary.run.as_str()).fetch_all(&self.pool).await?;
        let totals = Vec::from_iter(
            card.sheets
                .iter()
                .map(|sheet| sheet.counts.total as usize - usize::from(sheet.own.is_some())),
        );
        off_thread(move || {
            let mut sheets: HashMap<_, Vec<_>> = HashMap::new();
            for (sheet, page) in rows {
                sheets.entry(sheet).or_default().extend(read_scores(&page)?);
            }
            // A run that is being pruned must not pass for one with fewer failures.
            let whole = (0..).zip(totals).map(|(sheet, total)| {
                Some(sheets.remove(&sheet).unwrap_or_default()).filter(|it| it.len() == total)
            });
            whole
                .collect::<Option<_>>()
                .ok_or_else(|| crate::Error::damaged("a run's results are incomplete"))
        })
        .await?
    }

    /// Where [`Store::score`] finds this case in any sheet with this listing.
    pub async fn position(&self, listing: Digest, name: &str) -> Result<Option<usize>> {
        let row = query_scalar(
            "SELECT names FROM name_pages WHERE listing = $1 AND first_name <= $2
             ORDER BY page DESC LIMIT 1",
        );
        let row = row.bind(listing.to_string()).bind(name.as_bytes().to_vec());
        let Some(page): Option<Vec<u8>> = row.fetch_optional(&self.pool).await? else {
            return Ok(None);
        };
        let (names, positions): NamePage<String> = unpack(&page)?;
        Ok(names.into_iter().zip(positions).find_map(|(own, at)| (own == name).then_some(at)))
    }

    pub async fn score(&self, run: &RunId, sheet: usize, position: usize) -> Result<Option<Score>> {
        let page: Option<Vec<u8>> = query_scalar(
            "SELECT scores FROM score_pages WHERE run = $1 AND sheet = $2 AND page = $3",
        )
        .bind(run.as_str())
        .bind(sheet as i64)
        .bind((position / PAGE_CASES) as i64)
        .fetch_optional(&self.pool)
        .await?;
        page.map_or(Ok(None), |page| Ok(read_scores(&page)?.nth(position % PAGE_CASES)))
    }
}

/// Each with its first name.
fn name_pages(listing: &Listing) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let mut names = Vec::from_iter(listing.all_names().zip(0..));
    names.sort_unstable();
    let page = |names: &[(&str, usize)]| {
        let columns: NamePage<&str> = names.iter().copied().collect();
        Ok((names[0].0.as_bytes().to_vec(), pack(&columns)?))
    };
    names.chunks(PAGE_CASES).map(page).collect()
}

fn score_pages(scores: &[Score]) -> Result<Vec<Vec<u8>>> {
    let page = |scores: &[Score]| {
        let rows = scores.iter().map(|it| (it.status, it.device, it.seconds, &it.note));
        pack(&rows.collect::<Columns<_>>())
    };
    scores.chunks(PAGE_CASES).map(page).collect()
}

fn read_scores(page: &[u8]) -> Result<impl Iterator<Item = Score> + use<>> {
    let (statuses, devices, seconds, notes): Columns<Option<Box<Note>>> = unpack(page)?;
    let rows = statuses.into_iter().zip(devices).zip(seconds).zip(notes);
    Ok(rows.map(|(((status, device), seconds), note)| Score { status, device, seconds, note }))
}
