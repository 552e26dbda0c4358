//! The results of a run that was ended because its journal is damaged, or handling it failed.

use std::sync::Arc;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::{self, Counts, Report, RunState, Verdict};
use gfxfarm_jobs::result::CaseIndex;
use gfxfarm_jobs::wire::{RunSummary, RunTags};

use super::case::CaseResult;
use super::judged::{Judged, PoolRecord, RunOutline};
use crate::policy::model::{Plan, TaskIndex, Time};

/// It has no cases, since none of what it had recorded can be trusted to be whole.
pub struct SetAside {
    pub run: RunId,
    pub job: String,
    pub tags: RunTags,
    pub submitted: Time,
    pub why: String,
}

impl SetAside {
    pub fn summary(&self) -> RunSummary {
        RunSummary {
            run: self.run.clone(),
            job: self.job.clone(),
            tags: self.tags.clone(),
            state: RunState::Finished,
            verdict: Some(Verdict::Inconclusive),
            queued: false,
            submitted_at: self.submitted.0,
            counts: Counts::default(),
        }
    }

    pub fn reason(&self) -> String {
        format!("the run was set aside: {}", self.why)
    }
}

impl Judged for SetAside {
    fn outline(&self, _: &[PoolRecord], _: Time) -> RunOutline {
        let summary = self.summary();
        let report = Report {
            version: report::VERSION,
            run: self.run.clone(),
            job: self.job.clone(),
            tags: self.tags.clone(),
            retry_of: None,
            state: summary.state,
            drill: false,
            verdict: summary.verdict,
            reasons: vec![self.reason()],
            seconds: 0.0,
            counts: summary.counts,
            targets: Vec::new(),
            cases: Vec::new(),
        };
        let plan = Plan::empty(self.job.clone(), Digest::of(b""));
        RunOutline {
            plan: Arc::new(Plan { notes: vec![self.reason()], ..plan }),
            summary,
            dated: self.submitted,
            report,
            doubts: Vec::new(),
            tasks: Vec::new(),
            shards: Vec::new(),
        }
    }

    fn cases(&self, _: TaskIndex) -> Box<dyn Fn(CaseIndex) -> CaseResult + '_> {
        Box::new(|_| CaseResult::skipped(&self.reason()))
    }

    fn notable(&self, _: TaskIndex) -> Box<dyn Iterator<Item = CaseIndex> + '_> {
        Box::new(std::iter::empty())
    }
}
