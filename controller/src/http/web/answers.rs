//! "Build or machine?", by the gate's control run where there was one, and else by the run's own
//! attempts.

use std::collections::BTreeMap;

use gfxfarm_jobs::report::{Answer, Blame, CaseReport};
use gfxfarm_jobs::wire::{FailureCause, GateAnswers, GateReport};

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

pub fn blame_of(case: &CaseReport, gate: Option<&GateReport>) -> Option<Blame> {
    GateAnswers::new(gate).blame_of(case)
}
