//! The little of a run that its page shows. It does not grow with the number of cases.

use gfxfarm_jobs::job::Vars;
use gfxfarm_jobs::report::{CaseReport, Report};
use serde::{Deserialize, Serialize};

use super::causes::{Cause, abridged, causes};
use super::failures::Failures;
use super::timeline::Timeline;
use crate::policy::results::RunOutline;

const UNDECIDED_CASES: usize = 100;

#[derive(Serialize, Deserialize)]
pub struct Overview {
    /// Its `cases` are a few of those that have failed an attempt and are still undecided.
    pub report: Report,
    pub set: Vars,
    pub causes: Vec<Cause>,
    /// Empty if the first release froze the run.
    #[serde(default)]
    pub failures: Failures,
    pub timeline: Timeline,
}

impl Overview {
    /// `cases` gives the report's cases, or a sample of them. They may be too many to hold, so it
    /// is called once for each pass.
    pub fn of<I: Iterator<Item = CaseReport>>(
        outline: &RunOutline,
        cases: impl Fn() -> I,
    ) -> Overview {
        let (mut report, mut failures) = (outline.report.clone(), Failures::new(outline));
        let first_pass = cases().inspect(|case| {
            failures.add(case, outline);
            if case.status.is_none() && report.cases.len() < UNDECIDED_CASES {
                report.cases.push(abridged(case.clone()));
            }
        });
        let causes = causes(first_pass, cases());
        let (set, timeline) = (outline.plan.set.clone(), Timeline::of(outline));
        Overview { report, set, causes, failures, timeline }
    }
}
