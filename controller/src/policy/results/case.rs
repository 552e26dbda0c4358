//! One case's result with all of its attempts. This is what is frozen, as JSON, so a field may be
//! added, with a default, but never renamed.

use gfxfarm_jobs::report::{Blame, Status};
use gfxfarm_jobs::result::CaseIndex;
use gfxfarm_jobs::suite::Listing;
use serde::{Deserialize, Serialize};

use crate::policy::blame::CULPRIT;
use crate::policy::journal::Execution;
use crate::policy::model::ShardNumber;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CaseResult {
    /// `None` while the case is undecided.
    pub status: Option<Status>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blame: Option<Blame>,
    /// The case whose name [`CaseResult::named`] has yet to put in `reason` and `blame`.
    #[serde(skip)]
    pub culprit: Option<CaseIndex>,
    /// It rests on one volunteer, whose results nobody else could repeat.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unconfirmed: bool,
    pub attempts: Vec<AttemptResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AttemptResult {
    pub shard: ShardNumber,
    pub execution: Execution,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uncounted: bool,
    /// Why it was not counted, where its outcome does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caveat: Option<String>,
}

impl CaseResult {
    /// A case that passed at its only attempt, with nothing more to say, as nearly all do.
    pub fn simple_pass(shard: ShardNumber, seconds: f32) -> CaseResult {
        let execution = Execution::passed(seconds);
        let attempts = vec![AttemptResult { shard, execution, uncounted: false, caveat: None }];
        CaseResult { status: Some(Status::Passed), attempts, ..CaseResult::default() }
    }

    /// What [`CaseResult::simple_pass`] would make this from, if anything.
    pub fn as_simple_pass(&self) -> Option<(ShardNumber, f32)> {
        let CaseResult {
            status: Some(Status::Passed),
            reason: None,
            unconfirmed: false,
            attempts,
            ..
        } = self
        else {
            return None;
        };
        let [AttemptResult { shard, execution, uncounted: false, caveat: None }] = &**attempts
        else {
            return None;
        };
        let seconds = execution.seconds();
        (*execution == Execution::passed(seconds)).then_some((*shard, seconds))
    }

    /// For a case that its listing says cannot run.
    pub fn skipped(reason: &str) -> CaseResult {
        let (status, reason) = (Some(Status::Skipped), Some(reason.to_owned()));
        CaseResult { status, reason, ..CaseResult::default() }
    }

    /// Takes its task's listing.
    pub fn named(mut self, listing: Option<&Listing>) -> CaseResult {
        let Some(culprit) = self.culprit.take() else { return self };
        let name = listing.and_then(|listing| listing.names.get(culprit as usize));
        let experiment = self.blame.as_mut().map(|blame| &mut blame.experiment);
        for text in self.reason.as_mut().into_iter().chain(experiment) {
            // The last, since a failure's own words come first.
            if let Some(at) = text.rfind(CULPRIT) {
                text.replace_range(at..at + CULPRIT.len(), name.map_or("another case", |it| it));
            }
        }
        self
    }
}
