//! "Build or machine?", by the gate's control run where there was one, and else by the run's own
//! attempts.

use std::collections::BTreeMap;

use gfxfarm_jobs::report::causes::{answer_of, cause_of, without_values};
use gfxfarm_jobs::report::{Answer, Blame, CaseReport, Status};
use gfxfarm_jobs::wire::{FailureCause, GateReport};

use crate::views::Overview;

/// Some cases with one answer.
pub struct Finding {
    pub answer: Answer,
    pub cases: u64,
    /// One of them, by name and origin, and what its answer rests on.
    pub name: String,
    pub origin: String,
    pub experiment: String,
}

/// The build's come first. With new failures on record, they alone are counted.
pub fn findings(overview: &Overview, gate: Option<&GateReport>) -> Vec<Finding> {
    let mut findings = BTreeMap::new();
    for FailureCause { place, cases, example, blame, .. } in gate.iter().flat_map(|it| &it.causes) {
        let Blame { answer, experiment } = blame.clone();
        let first = Finding {
            answer,
            cases: 0,
            name: example.clone(),
            origin: place.to_string(),
            experiment,
        };
        findings.entry(answer).or_insert(first).cases += cases;
    }
    if !findings.is_empty() {
        return findings.into_values().collect();
    }
    let own = overview.failures.by_answer.iter().filter_map(|(&answer, tally)| {
        let first = tally.examples.first()?.clone();
        Some(Finding {
            answer,
            cases: tally.cases,
            name: first.name,
            origin: first.origin,
            experiment: first.detail,
        })
    });
    own.collect()
}

/// The gate's answer for the case's cause, since its control came later, or else the case's own.
pub fn blame_of<'a>(case: &'a CaseReport, gate: Option<&'a GateReport>) -> Option<&'a Blame> {
    let by_gate = || {
        let (_, cause) = cause_of(case).filter(|(status, _)| *status == Status::Failed)?;
        let (origin, pattern) = (case.origin(), without_values(&cause));
        let here = gate?.causes.iter().filter(|it| it.place.to_string() == origin);
        // The gate has only the start of a long reason.
        let alike = here.filter(|it| pattern.starts_with(&without_values(&it.cause)));
        alike.max_by_key(|it| {
            (without_values(&it.cause).len(), Some(it.blame.answer) == answer_of(case))
        })
    };
    by_gate().map(|cause| &cause.blame).or(case.blame.as_ref())
}
