//! Scores runs once they have ended, and reads cases' histories and trends from the scores.

use std::collections::{BTreeMap, HashMap};

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::{RunState, SUITE_CASE};
use gfxfarm_jobs::target::Target;
use gfxfarm_jobs::wire::{CaseHistory, HistoryQuery, Occasion, Trend, TrendPoint};

use crate::error::Result;
use crate::policy::{Refused, Results, Scorecard, case_history};
use crate::{App, now, off_thread};

const DEFAULT_RUNS: u32 = 30;
const MAX_RUNS: u32 = 365;

/// A run that a query asks about, with those of its sheets that it asks about.
type Found = (Scorecard, Vec<(usize, Occasion)>);

impl App {
    pub async fn scorecard(&self, id: &RunId) -> Result<Scorecard> {
        loop {
            if let Some(card) = self.store.scorecard(id).await? {
                return Ok(card);
            }
            if self.store.run(id).await?.0.state == RunState::Running {
                return Err(Refused::Conflict(format!("run {id} is still running")).into());
            }
            let _one_at_a_time = self.scoring.lock().await;
            if self.store.scorecard(id).await?.is_none() {
                let run = self.replay(id).await?;
                let listings = self.listings(run.listings().collect()).await?;
                let results = off_thread(move || run.results(listings)).await?;
                self.store.keep_results(results, now()).await?;
            }
        }
    }

    pub(super) async fn results(&self, id: &RunId) -> Result<Results> {
        let card = self.scorecard(id).await?;
        let listings = card.listings().collect();
        let (listings, scores) = (self.listings(listings).await?, self.store.scores(&card).await?);
        Ok(Results { card, scores, listings })
    }

    /// One damaged run must not hide the others.
    pub(super) async fn score_ended_runs(&self) -> Result<()> {
        for id in self.store.unscored_runs().await? {
            if let Err(error) = self.scorecard(&id).await {
                tracing::error!("cannot score run {id}: {error}");
            }
        }
        Ok(())
    }

    /// One for each job, suite and target that has had a case of this name.
    pub async fn case_histories(&self, query: &HistoryQuery) -> Result<Vec<CaseHistory>> {
        let name = query.case.as_ref().ok_or_else(|| Refused::Invalid("name a case".into()))?;
        let mut positions: HashMap<Digest, Option<usize>> = HashMap::new();
        let mut results: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (card, sheets) in self.find(query).await? {
            for (index, occasion) in sheets {
                let sheet = &card.sheets[index];
                let mut score = sheet.own.clone().filter(|_| name == SUITE_CASE);
                if let Some(listing) = sheet.listing {
                    let position = match positions.get(&listing) {
                        Some(&known) => known,
                        None => self.store.position(listing, name).await?,
                    };
                    positions.insert(listing, position);
                    if let Some(position) = position {
                        score = self.store.score(&card.summary.run, index, position).await?;
                    }
                }
                if let Some(score) = score {
                    let key = (card.summary.job.clone(), sheet.place.clone());
                    results.entry(key).or_default().push(card.past_result(occasion, &score));
                }
            }
        }
        let history = |((job, place), results)| case_history(job, place, name.clone(), results);
        Ok(results.into_iter().map(history).collect())
    }

    pub async fn trends(&self, query: &HistoryQuery) -> Result<Vec<Trend>> {
        let mut trends: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (card, sheets) in self.find(query).await? {
            for (index, occasion) in sheets {
                let (job, sheet) = (&card.summary.job, &card.sheets[index]);
                for total in &sheet.totals {
                    let key = (
                        job.clone(),
                        sheet.place.clone(),
                        total.pool.to_string(),
                        total.model.clone(),
                    );
                    let (cases, kernel_ms, occasion) =
                        (total.cases, total.kernel_ms, occasion.clone());
                    trends.entry(key).or_default().push(TrendPoint { occasion, cases, kernel_ms });
                }
            }
        }
        let trend = |((job, place, device_model, model), points)| Trend {
            job,
            place,
            device_model,
            model,
            points,
        };
        Ok(trends.into_iter().map(trend).collect())
    }

    /// Oldest first within each job. A run that was retried is left to its retry, which has its attempts.
    async fn find(&self, query: &HistoryQuery) -> Result<Vec<Found>> {
        let target = query.target.as_deref().filter(|&target| target != "any");
        let target = target.map(str::parse::<Target>).transpose();
        let target = target.map_err(|why| Refused::Invalid(why.to_string()))?;
        let limit = query.runs.unwrap_or(DEFAULT_RUNS);
        if !(1..=MAX_RUNS).contains(&limit) {
            return Err(Refused::Invalid(format!("ask for 1 to {MAX_RUNS} runs")).into());
        }
        self.score_ended_runs().await?;
        let jobs = match &query.job {
            Some(job) => vec![job.clone()],
            None => self.store.scored_jobs().await?,
        };
        let mut versions: HashMap<Digest, Option<String>> = HashMap::new();
        let mut found = Vec::new();
        for job in jobs {
            let cards = self.store.scorecards(&job, limit).await?;
            let retried = Vec::from_iter(cards.iter().filter_map(|card| card.retry_of.clone()));
            for card in cards.into_iter().rev().filter(|it| !retried.contains(&it.summary.run)) {
                let mut sheets = Vec::new();
                for (index, sheet) in card.sheets.iter().enumerate() {
                    let is_on_target = match &target {
                        Some(target) => sheet.place.is_in(target),
                        None => query.target.as_ref().is_none_or(|any| *any == sheet.place.target),
                    };
                    if !is_on_target
                        || query.suite.as_ref().is_some_and(|it| *it != sheet.place.suite)
                    {
                        continue;
                    }
                    let build = card.targets[sheet.target].1.build;
                    if let Some(build) = build.filter(|build| !versions.contains_key(build)) {
                        versions.insert(build, self.store.version_of(build).await?);
                    }
                    let version = build.and_then(|build| versions[&build].clone());
                    let (run, submitted_at) = (card.summary.run.clone(), card.dated.0);
                    sheets.push((index, Occasion { run, submitted_at, build, version }));
                }
                found.push((card, sheets));
            }
        }
        Ok(found)
    }
}
