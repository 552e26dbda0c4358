//! Starts bisections and takes their steps. All of one is in the store, so it outlives a restart.

use std::time::Duration;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::{BisectionId, RunId};
use gfxfarm_jobs::report::{RunState, Status, Verdict};
use gfxfarm_jobs::wire::{Bisection, GateReport, NewBisection, Place, Publication};

use super::cases::Cases;
use super::experiments::{Experiments, Order};
use super::history::CaseFinder;
use super::journals::Journals;
use super::results::RunResults;
use super::run_ids::derived_run_id;
use crate::error::{Error, Result};
use crate::policy::bisect::{Next, Pending, Question, Record, Search, Sighting, cases_to_bisect};
use crate::policy::model::{Refused, TaskIndex, Time};
use crate::policy::results::{Score, Scorecard};
use crate::store::{Store, StoredBisection};
use crate::system::now;
use crate::writer::WriterHandle;

const MAX_BUILDS: u32 = 1000;
/// Of the line, in which to look for the case when it was well.
const MAX_RUNS: usize = 365;
/// Below any job that does not ask to come last.
const UNASKED_PRIORITY: i8 = -100;
/// For so long a schedule takes an intermittent failure for the one that it has traced before.
const SAME_INTERMITTENT_FAILURE: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Asker {
    Person,
    Schedule,
}

pub struct Bisections {
    store: Store,
    writer: WriterHandle,
    journals: Journals,
    results: RunResults,
    cases: Cases,
    experiments: Experiments,
}

impl Bisections {
    pub fn new(
        store: &Store,
        writer: &WriterHandle,
        journals: &Journals,
        results: &RunResults,
        cases: &Cases,
        experiments: &Experiments,
    ) -> Bisections {
        Bisections {
            store: store.clone(),
            writer: writer.clone(),
            journals: journals.clone(),
            results: results.clone(),
            cases: cases.clone(),
            experiments: experiments.clone(),
        }
    }

    /// Gives the bisection that is asking the same, or has answered it, if there is one.
    pub async fn start(&self, run: &RunId, new: NewBisection) -> Result<Bisection> {
        self.start_for(run, new, Asker::Person).await
    }

    /// Bisects one case of each of the decision's causes. One that cannot be is passed over.
    pub async fn start_unasked(&self, decision: &GateReport, budget_seconds: u64) -> Result<()> {
        for (place, case) in cases_to_bisect(decision) {
            let new = NewBisection { place: place.clone(), case: case.to_owned(), budget_seconds };
            match self.start_for(&decision.run, new, Asker::Schedule).await {
                Err(error) if error.is_refusal() || error.damage().is_some() => {
                    tracing::info!("{error}")
                }
                started => drop(started?),
            }
        }
        Ok(())
    }

    pub async fn cancel(&self, id: &BisectionId) -> Result<Bisection> {
        loop {
            let mut stored = self.store.bisection(id).await?;
            if stored.record.state != RunState::Running {
                return Ok(stored.record.report());
            }
            let step = stored.record.pending.take();
            stored.record.end(RunState::Cancelled, None);
            if self.store.update_bisection(&stored, now()).await?
                && let Some(Pending { run, .. }) = step
            {
                self.writer.call(move |farm, now| farm.cancel(&run, now)).await?;
            }
        }
    }

    /// Takes the next step of each that is not waiting for one to end.
    pub async fn advance_all(&self) -> Result<()> {
        for id in self.store.open_bisections().await? {
            let mut stored = match self.store.bisection(&id).await {
                Err(error) if error.damage().is_some() => {
                    tracing::error!("bisection {id} is dropped: {error}");
                    self.store.delete_bisection(&id).await?;
                    continue;
                }
                stored => stored?,
            };
            match self.advance(&mut stored).await {
                Err(error) if error.is_refusal() || error.damage().is_some() => {
                    let mut stored = self.store.bisection(&id).await?;
                    stored.record.end(RunState::Finished, Some(error.to_string()));
                    self.store.update_bisection(&stored, now()).await?;
                }
                advanced => advanced?,
            }
        }
        Ok(())
    }

    async fn advance(&self, stored: &mut StoredBisection) -> Result<()> {
        if let Some(step) = stored.record.pending.clone() {
            match self.store.find_run(&step.run).await? {
                None => return self.open(&stored.record).await,
                Some(run) if run.is_open => return Ok(()),
                Some(_) => self.take_result(&mut stored.record, step).await?,
            }
        }
        let record = &mut stored.record;
        match (record.state, record.search.next()) {
            (RunState::Running, Next::Try(trial)) => {
                let seed = format!("{} {}", record.id, record.search.steps.len());
                record.pending = Some(Pending { trial, run: derived_run_id(now(), &seed) });
            }
            (RunState::Running, Next::Stop(shortfall)) => record.end(RunState::Finished, shortfall),
            _ => {}
        }
        let is_ours = self.store.update_bisection(stored, now()).await?;
        if is_ours { self.open(&stored.record).await } else { Ok(()) }
    }

    /// Opens the run of its pending step, if it has one.
    async fn open(&self, Record { question, pending, .. }: &Record) -> Result<()> {
        let Some(Pending { trial, run }) = pending else { return Ok(()) };
        let plan = question.plan(&*self.journals.plan(&question.run).await?, *trial);
        let plan = plan.ok_or_else(|| Error::damaged("it chose a build that is gone"))?;
        self.experiments.start(vec![(run.clone(), plan)], Order::Together).await
    }

    async fn take_result(
        &self,
        record: &mut Record,
        Pending { trial, run }: Pending,
    ) -> Result<()> {
        let results = self.results.scores(&run).await?;
        if results.card.summary.state == RunState::Cancelled {
            record.end(RunState::Cancelled, None);
            return Ok(());
        }
        let shards = self.results.shards(&run).await?;
        let seconds = shards.iter().map(|it| it.ended.unwrap_or(it.began) - it.began).sum();
        record.finish_step(record.question.observe(trial, &results, seconds));
        // Otherwise every build in turn would wait for the device, and seem unable to run.
        if shards.is_empty() {
            let why = format!("{} took no work; ask again to start afresh", record.question.device);
            record.end(RunState::Finished, Some(why));
        }
        Ok(())
    }

    async fn start_for(&self, run: &RunId, new: NewBisection, asker: Asker) -> Result<Bisection> {
        let (subject, question, search) = self.prepare(run, &new, asker).await?;
        let earlier = self.store.bisections_about(subject).await?;
        // Every controller derives the same id, so two that start it at once make one.
        let seed = Digest::of(format!("{subject} {run} {}", earlier.len()).as_bytes());
        let mut record =
            Record::new(seed.hex()[..12].parse().map_err(Error::damaged)?, question, search);
        let is_reusable = |(began, old): &&(Time, Record)| match asker {
            Asker::Person => {
                old.covers(&record, false)
                    && (old.state == RunState::Running || old.report().culprit().is_some())
            }
            Asker::Schedule => old.covers(&record, now().since(*began) < SAME_INTERMITTENT_FAILURE),
        };
        match earlier.iter().find(is_reusable) {
            Some((_, old)) => record = old.clone(),
            None => self.store.add_bisection(subject, &record, now()).await?,
        }
        self.store.link_bisection(run, &record.id).await?;
        Ok(record.report())
    }

    /// Also gives what it has in common with every bisection of the same case in the same line.
    async fn prepare(
        &self,
        run: &RunId,
        new: &NewBisection,
        asker: Asker,
    ) -> Result<(Digest, Question, Search)> {
        let NewBisection { place, case, budget_seconds } = new.clone();
        let refuse =
            |why: &str| Refused::Invalid(format!("cannot bisect {case} of run {run}: {why}"));
        let card = self.results.scorecard(run).await?;
        let (task, score) = self
            .find(&card, &place, &case)
            .await?
            .ok_or_else(|| refuse("there is no such case"))?;
        let unpublished = || refuse("its build did not come from a channel");
        let build = self.publication(&card, task).await?.ok_or_else(unpublished)?;
        let subject = (&card.summary.job, &card.set, &build.channel, &place, &case);
        let subject = Digest::of(&serde_json::to_vec(&subject).map_err(Error::damaged)?);

        let earlier = self.sightings(&card, task, &case, &build).await?;
        let builds = self.store.published(&build.channel, build.published_at, MAX_BUILDS).await?;
        let plan = self.journals.plan(run).await?;
        let priority = if asker == Asker::Person {
            plan.priority
        } else {
            UNASKED_PRIORITY.min(plan.priority)
        };
        let own = Sighting {
            card,
            published_at: build.published_at,
            is_accepted: false,
            score: Some(score),
        };
        let (name, limits) = (case.clone(), (Duration::from_secs(budget_seconds), priority));
        let asked = self.writer.call(move |farm, _| {
            Question::new((&plan, task, &name), (&own, &earlier), builds, farm.fleet(), limits)
        });
        let (question, search) = asked.await?.map_err(|why| refuse(&why))?;
        Ok((subject, question, search))
    }

    /// With the kinds of its failure, even if the first release scored it.
    async fn find(
        &self,
        card: &Scorecard,
        place: &Place,
        case: &str,
    ) -> Result<Option<(TaskIndex, Score)>> {
        let results =
            self.cases.add_failure_kinds(self.results.scores(&card.summary.run).await?).await?;
        let tasks = (0..card.tasks.len()).filter(|&task| card.tasks[task].place == *place);
        let cases = tasks.flat_map(|task| results.cases(task).map(move |case| (task, case)));
        let named = cases.filter(|(_, (name, _))| *name == case);
        let worst = named.max_by_key(|(_, (_, score))| score.status);
        Ok(worst.map(|(task, (_, score))| (task, score.clone())))
    }

    async fn publication(&self, card: &Scorecard, task: TaskIndex) -> Result<Option<Publication>> {
        let Some(digest) = card.targets[card.tasks[task].target].1.build else { return Ok(None) };
        let mut known = card.summary.tags.builds.clone();
        known.extend(self.store.builds_of_run(&card.summary.run).await?);
        known
            .extend(self.store.publications_of(digest).await?.into_iter().map(|it| it.publication));
        Ok(known.into_iter().find(|it| it.build == digest))
    }

    /// The case in the line's runs of older builds, newest first.
    async fn sightings(
        &self,
        own: &Scorecard,
        task: TaskIndex,
        case: &str,
        build: &Publication,
    ) -> Result<Vec<Sighting>> {
        let runs = self.store.ended_in_channel(&build.channel, Some(&own.summary.job)).await?;
        let older =
            runs.into_iter().filter(|(at, it)| *at < build.published_at && it.line.set == own.set);
        let (mut finder, mut sightings) = (CaseFinder::new(&self.store, case), Vec::new());
        for (published_at, run) in older.take(MAX_RUNS) {
            let read = async {
                let card = self.results.scorecard(&run.summary.run).await?;
                let task =
                    own.counterpart(task, &card).filter(|&it| card.tasks[it].listing.is_some());
                let Some(task) = task else { return Ok(None) };
                let (mut score, is_accepted) =
                    (finder.score(&card, task).await?, run.gate == Some(Verdict::Passed));
                let is_unsorted = |it: &Score| it.status == Status::Failed && it.kinds().is_empty();
                if is_accepted && score.as_ref().is_some_and(is_unsorted) {
                    let found = self.find(&card, &card.tasks[task].place, case).await?;
                    score = found.map(|(_, score)| score);
                }
                Ok::<_, Error>(Some(Sighting { card, published_at, is_accepted, score }))
            };
            match read.await {
                Err(error) if error.damage().is_some() => {}
                sighting => sightings.extend(sighting?),
            }
        }
        Ok(sightings)
    }
}
