//! A bisection as it is stored, from which any controller can take its next step.

use gfxfarm_jobs::id::{BisectionId, RunId};
use gfxfarm_jobs::report::RunState;
use gfxfarm_jobs::wire::{Bisection, BisectionStep};
use serde::{Deserialize, Serialize};

use super::question::Question;
use super::search::{Observation, Search, Step, Trial};

/// Stored as JSON, so a field may be added, with a default, but never renamed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub id: BisectionId,
    pub question: Question,
    pub search: Search,
    pub state: RunState,
    pub pending: Option<Pending>,
    /// Why it ended with no answer, or with a wider one than it might have had.
    shortfall: Option<String>,
}

/// A step that has been decided on. Its run may not exist yet.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pending {
    pub trial: Trial,
    pub run: RunId,
}

impl Record {
    pub fn new(id: BisectionId, question: Question, search: Search) -> Record {
        Record { id, question, search, state: RunState::Running, pending: None, shortfall: None }
    }

    pub fn finish_step(&mut self, seen: Observation) {
        let step = |Pending { trial, run }| Step { build: trial.build, run, seen };
        self.search.steps.extend(self.pending.take().map(step));
    }

    pub fn end(&mut self, state: RunState, shortfall: Option<String>) {
        (self.state, self.pending, self.shortfall) = (state, None, shortfall);
    }

    /// Whether this one is asking, or has answered, what `new` would ask about the same case. With
    /// `allows_luck`, an intermittent failure is the same one though it has passed since.
    pub fn covers(&self, new: &Record, allows_luck: bool) -> bool {
        let time_of =
            |record: &Record, build: usize| record.question.builds[build].publication.published_at;
        let bad = time_of(self, self.search.ends().1.unwrap_or(self.question.builds.len() - 1));
        let has_been_good_since =
            new.search.last_seen_good.is_some_and(|it| time_of(new, it) >= bad);
        self.question.has_symptom_of(&new.question)
            && bad <= time_of(new, new.question.builds.len() - 1)
            && (!has_been_good_since || (allows_luck && self.search.is_intermittent()))
    }

    pub fn report(&self) -> Bisection {
        let Question { place, case, device, builds, .. } = &self.question;
        let build = |index: usize| builds[index].publication.clone();
        let (good, bad) = match self.state {
            RunState::Running => (None, None),
            _ => self.search.ends(),
        };
        let bad = bad.filter(|_| good.is_some());
        let between = good.zip(bad).map_or(0..0, |(good, bad)| good + 1..bad);
        let done = self.search.steps.iter().map(|it| (it.build, &it.run, Some(it.seen.describe())));
        let steps = done.chain(self.pending.iter().map(|it| (it.trial.build, &it.run, None)));
        let steps = steps.map(|(index, run, finding)| BisectionStep {
            version: build(index).name(),
            run: run.clone(),
            finding,
        });
        let mut tested = Vec::from_iter(self.search.steps.iter().map(|step| step.build));
        tested.sort_unstable();
        tested.dedup();
        let grounds = self.search.grounds().filter(|_| good.is_some());
        Bisection {
            id: self.id.clone(),
            place: place.clone(),
            case: case.clone(),
            device: device.clone(),
            state: self.state,
            last_good: good.map(|it| build(it).name()),
            first_bad: bad.map(|it| build(it).name()),
            last_good_build: good.map(build),
            first_bad_build: bad.map(build),
            untested: between.map(|it| build(it).name()).collect(),
            builds_tested: tested.len(),
            notes: grounds.into_iter().chain(self.shortfall.clone()).collect(),
            steps: steps.collect(),
        }
    }
}
