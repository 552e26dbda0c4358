//! Reads cases' histories and trends from the scores of ended runs.

use std::collections::{BTreeMap, HashMap};

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::report::SUITE_CASE;
use gfxfarm_jobs::target::Target;
use gfxfarm_jobs::wire::{CaseHistory, HistoryQuery, Occasion, Trend, TrendPoint};

use super::freezer::Freezer;
use crate::error::Result;
use crate::policy::model::Refused;
use crate::policy::results::{Scorecard, case_history, past_result};
use crate::store::Store;

const DEFAULT_RUNS: u32 = 30;
const MAX_RUNS: u32 = 365;

/// A run that a query asks about, with those of its tasks that it asks about.
type Found = (Scorecard, Vec<(usize, Occasion)>);

pub struct Histories {
    store: Store,
    freezer: Freezer,
}

impl Histories {
    pub fn new(store: &Store, freezer: &Freezer) -> Histories {
        Histories { store: store.clone(), freezer: freezer.clone() }
    }

    /// One for each job, suite and target that has had a case of this name.
    pub async fn of_case(&self, query: &HistoryQuery) -> Result<Vec<CaseHistory>> {
        let name = query.case.as_ref().ok_or_else(|| Refused::Invalid("name a case".into()))?;
        let mut positions: HashMap<Digest, Option<usize>> = HashMap::new();
        let mut results: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (card, tasks) in self.find(query).await? {
            for (index, occasion) in tasks {
                let task = &card.tasks[index];
                let mut score = task.own.clone().filter(|_| name == SUITE_CASE);
                if let Some(listing) = task.listing {
                    let position = match positions.get(&listing) {
                        Some(&known) => known,
                        None => self.store.positions(listing, name).await?.first().copied(),
                    };
                    positions.insert(listing, position);
                    if let Some(position) = position {
                        score = match self.store.score(&card.summary.run, index, position).await {
                            Err(error) if error.damage().is_some() => None,
                            read => read?,
                        };
                    }
                }
                if let Some(score) = score {
                    let key = (card.summary.job.clone(), task.place.clone());
                    results.entry(key).or_default().push(past_result(&card, occasion, &score));
                }
            }
        }
        let history = |((job, place), results)| case_history(job, place, name.clone(), results);
        Ok(results.into_iter().map(history).collect())
    }

    pub async fn trends(&self, query: &HistoryQuery) -> Result<Vec<Trend>> {
        let mut trends: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (card, tasks) in self.find(query).await? {
            for (index, occasion) in tasks {
                let (job, task) = (&card.summary.job, &card.tasks[index]);
                for total in &task.totals {
                    let key = (
                        job.clone(),
                        task.place.clone(),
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
        self.freezer.score_ended_runs().await?;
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
                let mut tasks = Vec::new();
                for (index, task) in card.tasks.iter().enumerate() {
                    let is_on_target = match &target {
                        Some(target) => task.place.is_in(target),
                        None => query.target.as_ref().is_none_or(|any| *any == task.place.target),
                    };
                    if !is_on_target
                        || query.suite.as_ref().is_some_and(|it| *it != task.place.suite)
                    {
                        continue;
                    }
                    let build = card.targets[task.target].1.build;
                    if let Some(build) = build.filter(|build| !versions.contains_key(build)) {
                        versions.insert(build, self.store.version_of(build).await?);
                    }
                    let version = build.and_then(|build| versions[&build].clone());
                    let (run, submitted_at) = (card.summary.run.clone(), card.dated.0);
                    tasks.push((index, Occasion { run, submitted_at, build, version }));
                }
                found.push((card, tasks));
            }
        }
        Ok(found)
    }
}
