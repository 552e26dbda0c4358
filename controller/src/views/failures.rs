//! A run's failures, counted by what is to blame and by where they happened.

use std::collections::{BTreeMap, BTreeSet};

use gfxfarm_jobs::fault::Fault;
use gfxfarm_jobs::report::{Answer, AttemptReport, CaseReport, Status};
use gfxfarm_jobs::text::one_line;
use serde::{Deserialize, Serialize};

use crate::policy::model::ShardNumber;
use crate::policy::results::RunOutline;

const EXAMPLES: usize = 5;
/// Later shards have only a count.
const SHARDS_WITH_EXAMPLES: usize = 500;
const DETAIL_CHARS: usize = 600;

#[derive(Default, Serialize, Deserialize)]
pub struct Failures {
    /// The cases that are failed, flaky or not run.
    pub by_answer: BTreeMap<Answer, Tally>,
    /// The cases that failed there, whatever became of them.
    pub by_quarantined_device: BTreeMap<String, Tally>,
    pub by_shard: BTreeMap<ShardNumber, Tally>,
    /// The cases that failed on one of their devices, and are failed.
    pub by_volunteer: BTreeMap<String, Tally>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    pub cases: u64,
    pub examples: Vec<Example>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Example {
    pub name: String,
    pub origin: String,
    pub fault: Option<Fault>,
    /// Why the attempt failed, or what the answer rests on.
    pub detail: String,
}

impl Failures {
    pub fn new(outline: &RunOutline) -> Failures {
        let excused = outline.shards.iter().filter(|shard| shard.was_excused);
        let devices = excused.map(|shard| (shard.summary.device.to_string(), Tally::default()));
        Failures { by_quarantined_device: devices.collect(), ..Failures::default() }
    }

    pub fn add(&mut self, case: &CaseReport, outline: &RunOutline) {
        if let Some(blame) = case.blame.as_ref().filter(|_| case.status >= Some(Status::Flaky)) {
            let tally = self.by_answer.entry(blame.answer).or_default();
            tally.add(1, || Example::of(case, None, &blame.experiment));
        }
        // A case counts once in each tally, however often it failed there.
        let (mut shards, mut devices, mut volunteers) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for attempt in case.attempts.iter().filter(|attempt| attempt.outcome.is_failure()) {
            let Some(shard) = outline.shards.get(attempt.shard as usize) else { continue };
            let (shard, example) = (&shard.summary, || Example::of_attempt(case, attempt));
            if shards.insert(shard.number) {
                let room = if self.by_shard.len() < SHARDS_WITH_EXAMPLES { EXAMPLES } else { 0 };
                self.by_shard.entry(shard.number).or_default().add(room, example);
            }
            if let Some(tally) = self.by_quarantined_device.get_mut(&shard.device.to_string())
                && devices.insert(&shard.device)
            {
                tally.add(EXAMPLES, example);
            }
            if let Some(volunteer) = &shard.volunteer
                && case.status == Some(Status::Failed)
                && volunteers.insert(volunteer)
            {
                self.by_volunteer.entry(volunteer.clone()).or_default().add(EXAMPLES, example);
            }
        }
    }
}

impl Tally {
    /// How many cases are not among the examples.
    pub fn others(&self) -> u64 {
        self.cases.saturating_sub(self.examples.len() as u64)
    }

    fn add(&mut self, room: usize, example: impl FnOnce() -> Example) {
        self.cases += 1;
        self.examples.extend((self.examples.len() < room).then(example));
    }
}

impl Example {
    fn of(case: &CaseReport, fault: Option<Fault>, detail: &str) -> Example {
        let detail = one_line(detail, DETAIL_CHARS);
        Example { name: case.name.clone(), origin: case.origin(), fault, detail }
    }

    fn of_attempt(case: &CaseReport, attempt: &AttemptReport) -> Example {
        Example::of(case, attempt.fault, attempt.reason.as_deref().unwrap_or_default())
    }
}
