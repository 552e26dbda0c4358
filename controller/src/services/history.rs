//! Reads cases' histories and trends from the scores of each line's runs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::SUITE_CASE;
use gfxfarm_jobs::target::Target;
use gfxfarm_jobs::text::list;
use gfxfarm_jobs::wire::{
    CaseHistory, HistoryQuery, Line, Occasion, Place, Publication, Trend, TrendPoint,
};

use super::freezer::Freezer;
use super::listings::ListingCache;
use crate::error::Result;
use crate::policy::model::{Refused, TaskIndex};
use crate::policy::results::{Past, Score, Scorecard, case_history, past_result};
use crate::store::Store;
use crate::system::off_thread;
use crate::views::NameSearch;

const DEFAULT_RUNS: u32 = 30;
const MAX_RUNS: u32 = 365;
const MAX_LINES: u32 = 200;
/// How far back the last pass of a failing case is looked for.
const MAX_RUNS_SEARCHED: u32 = 2000;

pub struct Histories {
    store: Store,
    listings: ListingCache,
    freezer: Freezer,
}

/// Finds one case in many runs, which mostly share their listings.
pub struct CaseFinder<'a> {
    store: &'a Store,
    name: &'a str,
    positions: HashMap<Digest, Vec<usize>>,
}

/// A query that has been checked.
struct Scope<'a> {
    query: &'a HistoryQuery,
    target: Option<Target>,
    runs: u32,
    /// Those with a channel first.
    lines: Vec<(String, Line)>,
}

impl<'a> CaseFinder<'a> {
    pub fn new(store: &'a Store, name: &'a str) -> CaseFinder<'a> {
        CaseFinder { store, name, positions: HashMap::new() }
    }

    /// The worst of its scores, where a run has it more than once.
    pub async fn score(&mut self, card: &Scorecard, task: TaskIndex) -> Result<Option<Score>> {
        let mut worst = card.tasks[task].own.clone().filter(|_| self.name == SUITE_CASE);
        let Some(listing) = card.tasks[task].listing else { return Ok(worst) };
        if !self.positions.contains_key(&listing) {
            let mut found = self.store.positions(listing, self.name).await?;
            if found.is_empty() {
                found = self.store.former_positions(listing, self.name).await?;
            }
            self.positions.insert(listing, found);
        }
        for &position in &self.positions[&listing] {
            let score = self.store.score(&card.summary.run, task, position).await?;
            worst = worst.into_iter().chain(score).max_by_key(|score| score.status);
        }
        Ok(worst)
    }
}

impl Histories {
    pub fn new(store: &Store, listings: &ListingCache, freezer: &Freezer) -> Histories {
        Histories { store: store.clone(), listings: listings.clone(), freezer: freezer.clone() }
    }

    /// The first so many names that match, in the newest listing of each line's suites.
    pub async fn names(
        &self,
        query: &HistoryQuery,
        search: &NameSearch,
        most: usize,
    ) -> Result<BTreeSet<String>> {
        let (scope, mut digests) = (self.scope(query).await?, BTreeSet::new());
        for line in &scope.lines {
            let cards = self.cards(line, 0..scope.runs, &mut BTreeSet::new()).await?;
            let tasks = cards.iter().flatten().rev().flat_map(|card| &card.tasks);
            let listed = tasks.filter_map(|task| Some(((&task.place, &task.part), task.listing?)));
            digests.extend(BTreeMap::from_iter(listed).into_values());
        }
        let mut names = BTreeSet::new();
        for digest in digests {
            let (listing, search) = (self.listings.get(digest).await?, search.clone());
            let find = move || {
                let found = listing.all_names().filter(|name| search.matches(name));
                Vec::from_iter(found.take(most).map(String::from))
            };
            names.extend(off_thread(find).await?);
        }
        Ok(names.into_iter().take(most).collect())
    }

    /// One for each line, suite and target that has had a case of this name.
    pub async fn of_case(&self, query: &HistoryQuery) -> Result<Vec<CaseHistory>> {
        let name = query.case.as_ref().ok_or_else(|| Refused::Invalid("name a case".into()))?;
        let (scope, mut histories) = (self.scope(query).await?, Vec::new());
        let mut finder = CaseFinder::new(&self.store, name);
        for line in &scope.lines {
            for (place, (mut results, in_view)) in self.results(&scope, line, &mut finder).await? {
                let older = results.len() - in_view;
                results.reverse();
                let mut history = case_history(line.clone(), place, name.clone(), results, older);
                history.untested_builds = self.untested_builds(&history).await?;
                histories.push(history);
            }
        }
        Ok(histories)
    }

    /// For each place: its results, newest first, and how many of them the query asks for. The
    /// rest reach back to its last pass.
    async fn results(
        &self,
        scope: &Scope<'_>,
        line: &(String, Line),
        finder: &mut CaseFinder<'_>,
    ) -> Result<BTreeMap<Place, (Vec<Past>, usize)>> {
        let mut places = BTreeMap::<_, (Vec<Past>, usize)>::new();
        let (mut page, mut retried) = (0..scope.runs, BTreeSet::new());
        while page.start < MAX_RUNS_SEARCHED {
            let Some(cards) = self.cards(line, page.clone(), &mut retried).await? else { break };
            let is_in_view = page.start == 0;
            for card in &cards {
                for (task, occasion) in self.occasions(scope, card).await? {
                    let place = &card.tasks[task].place;
                    let is_wanted = is_in_view || places.get(place).is_some_and(lacks_a_pass);
                    if !is_wanted {
                        continue;
                    }
                    let score = match finder.score(card, task).await {
                        Err(error) if error.damage().is_some() => None,
                        read => read?,
                    };
                    if let Some(score) = score {
                        let (results, in_view) = places.entry(place.clone()).or_default();
                        results.push(past_result(card, occasion, &score));
                        *in_view += usize::from(is_in_view);
                    }
                }
            }
            if !places.values().any(lacks_a_pass) {
                break;
            }
            page = page.end..page.end + DEFAULT_RUNS;
        }
        Ok(places)
    }

    async fn untested_builds(&self, history: &CaseHistory) -> Result<Option<u64>> {
        let mut ends = Vec::new();
        for Occasion { run, build, .. } in history.last_passing.iter().chain(&history.first_failing)
        {
            let builds = self.store.builds_of_run(run).await?;
            ends.extend(builds.into_iter().find(|it| Some(it.build) == *build));
        }
        let [good, bad] = ends.as_slice() else { return Ok(None) };
        Ok(Some(self.store.count_published_between(good, bad).await?).filter(|&count| count > 0))
    }

    pub async fn trends(&self, query: &HistoryQuery) -> Result<Vec<Trend>> {
        let (scope, mut all) = (self.scope(query).await?, Vec::new());
        for line in &scope.lines {
            let cards = self.cards(line, 0..scope.runs, &mut BTreeSet::new()).await?;
            let mut trends: BTreeMap<_, Vec<_>> = BTreeMap::new();
            let is_timed = |card: &&Scorecard| card.tasks.iter().any(|it| !it.totals.is_empty());
            for card in cards.iter().flatten().rev().filter(is_timed) {
                for (index, occasion) in self.occasions(&scope, card).await? {
                    let task = &card.tasks[index];
                    for total in &task.totals {
                        let key = (task.place.clone(), total.pool.to_string(), total.model.clone());
                        let (cases, kernel_ms, occasion) =
                            (total.cases, total.kernel_ms, occasion.clone());
                        let case_set = match (total.case_set, task.listing) {
                            (Some(set), _) => format!("{set:016x}"),
                            (None, listing) => format!("{cases} of {}", list(listing)),
                        };
                        trends.entry(key).or_default().push(TrendPoint {
                            occasion,
                            cases,
                            case_set,
                            kernel_ms,
                        });
                    }
                }
            }
            all.extend(trends.into_iter().map(|((place, device_model, model), points)| {
                let (job, line) = line.clone();
                Trend { job, line, place, device_model, model, points }
            }));
        }
        Ok(all)
    }

    async fn scope<'a>(&self, query: &'a HistoryQuery) -> Result<Scope<'a>> {
        let target = query.target.as_deref().filter(|&target| target != "any");
        let target = target.map(str::parse::<Target>).transpose();
        let target = target.map_err(|why| Refused::Invalid(why.to_string()))?;
        let runs = query.runs.unwrap_or(DEFAULT_RUNS);
        if !(1..=MAX_RUNS).contains(&runs) {
            return Err(Refused::Invalid(format!("ask for 1 to {MAX_RUNS} runs")).into());
        }
        self.freezer.score_ended_runs().await?;
        let mut lines = self.store.lines(query.job.as_deref(), MAX_LINES).await?;
        lines.sort_by_cached_key(|(job, line)| {
            (job.clone(), line.channels.is_empty(), line.clone())
        });
        Ok(Scope { query, target, runs, lines })
    }

    /// Newest first, or `None` past the line's start. A run that was retried is left to its retry,
    /// which has its attempts.
    async fn cards(
        &self,
        (job, line): &(String, Line),
        page: Range<u32>,
        retried: &mut BTreeSet<RunId>,
    ) -> Result<Option<Vec<Scorecard>>> {
        let mut cards = self.store.scorecards(job, line, page).await?;
        if cards.is_empty() {
            return Ok(None);
        }
        retried.extend(cards.iter().filter_map(|card| card.retry_of.clone()));
        cards.retain(|card| !retried.contains(&card.summary.run));
        Ok(Some(cards))
    }

    /// For each of the run's tasks that the query asks about.
    async fn occasions(
        &self,
        scope: &Scope<'_>,
        card: &Scorecard,
    ) -> Result<Vec<(TaskIndex, Occasion)>> {
        let mut versions = HashMap::new();
        for build in BTreeSet::from_iter(card.targets.iter().filter_map(|(_, it)| it.build)) {
            let own = card.summary.tags.builds.iter().find(|it| it.build == build);
            let published = match own {
                Some(own) => Some(own.clone()),
                // It may have been published after it was run.
                None => self
                    .store
                    .publications_of(build)
                    .await?
                    .into_iter()
                    .map(|it| it.publication)
                    .next(),
            };
            versions.insert(build, published.and_then(|Publication { version, .. }| version));
        }
        let asked = card.tasks.iter().enumerate().filter(|(_, task)| scope.has(&task.place));
        let occasions = asked.map(|(index, task)| {
            let (run, build) = (card.summary.run.clone(), card.targets[task.target].1.build);
            let version = build.and_then(|build| versions[&build].clone());
            (index, Occasion { run, submitted_at: card.dated.0, build, version })
        });
        Ok(occasions.collect())
    }
}

impl Scope<'_> {
    fn has(&self, place: &Place) -> bool {
        let is_on_target = match &self.target {
            Some(target) => place.is_in(target),
            None => self.query.target.as_ref().is_none_or(|any| *any == place.target),
        };
        is_on_target && self.query.suite.as_ref().is_none_or(|suite| *suite == place.suite)
    }
}

fn lacks_a_pass((results, _): &(Vec<Past>, usize)) -> bool {
    results.iter().any(Past::is_failure) && !results.iter().any(Past::is_pass)
}
