//! The little of a run that its page shows. Its size has limits that do not depend on the run's.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use gfxfarm_jobs::job::Vars;
use gfxfarm_jobs::report::causes::{answer_of, cause_of, without_values};
use gfxfarm_jobs::report::{Blame, CaseReport, Report, Status};
use serde::{Deserialize, Serialize};

use super::timeline::Timeline;
use crate::policy::results::RunOutline;

pub const MAX_FINDINGS: usize = 100;
const MAX_CAUSES: usize = 60;
/// For each target a cause keeps the first number of cases, and up to the second while the
/// overview has fewer than the third.
const FEW_CASES: u64 = 3;
const MANY_CASES: u64 = 100;
const CASES_IN_ALL: usize = 1000;

#[derive(Serialize, Deserialize)]
pub struct Overview {
    /// Its `cases` are a few of those that have failed an attempt and are still undecided.
    pub report: Report,
    pub set: Vars,
    pub causes: Vec<Cause>,
    pub timeline: Timeline,
}

/// Cases with the same status and answer, for the same reason.
#[derive(Serialize, Deserialize)]
pub struct Cause {
    pub status: Status,
    pub text: String,
    /// That of its first case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blame: Option<Blame>,
    /// How many on each target.
    pub counts: BTreeMap<String, u64>,
    pub examples: Vec<CaseReport>,
}

impl Overview {
    /// `cases` gives the report's cases, or a sample of them. They may be too many to hold, so it
    /// is called once for each pass.
    pub fn of<I: Iterator<Item = CaseReport>>(
        outline: &RunOutline,
        cases: impl Fn() -> I,
    ) -> Overview {
        let mut report = outline.report.clone();
        if report.verdict.is_none() {
            let undecided = cases().filter(|case| case.status.is_none());
            report.cases = undecided.take(MANY_CASES as usize).map(abridged).collect();
        }
        let (set, timeline) = (outline.plan.set.clone(), Timeline::of(outline));
        Overview { report, set, causes: causes(cases), timeline }
    }
}

/// The worst status first, and within it the largest group.
fn causes<I: Iterator<Item = CaseReport>>(cases: impl Fn() -> I) -> Vec<Cause> {
    // Every case may have a cause of its own, so the first pass keeps only a hash of each.
    let hasher = RandomState::new();
    let key = |case: &CaseReport, status: Status, text: &str| {
        (status, hasher.hash_one((answer_of(case), without_values(text))))
    };
    let mut groups = BTreeMap::new();
    for (position, case) in cases().enumerate() {
        let Some((status, text)) = cause_of(&case) else { continue };
        let (count, _first) = groups.entry(key(&case, status, &text)).or_insert((0u64, position));
        *count += 1;
    }
    let mut ranked = Vec::from_iter(groups);
    ranked.sort_by_key(|&((status, _), (count, first))| (Reverse((status, count)), first));
    let shown = ranked.into_iter().take(MAX_CAUSES).enumerate();
    let ranks: BTreeMap<_, _> = shown.map(|(rank, (key, _))| (key, rank)).collect();

    let mut causes = BTreeMap::new();
    for case in cases() {
        let Some((status, text)) = cause_of(&case) else { continue };
        let Some(&rank) = ranks.get(&key(&case, status, &text)) else { continue };
        let cause = causes.entry(rank).or_insert_with(|| Cause {
            status,
            text,
            blame: case.blame.clone(),
            counts: BTreeMap::new(),
            examples: Vec::new(),
        });
        let count = cause.counts.entry(case.target.clone()).or_default();
        *count += 1;
        if *count <= MANY_CASES {
            cause.examples.push(abridged(case));
        }
    }
    let mut causes = Vec::from_iter(causes.into_values());
    limit_examples(&mut causes);
    causes
}

/// Applies [`CASES_IN_ALL`], of which earlier causes get their share first.
fn limit_examples(causes: &mut [Cause]) {
    let mut room = CASES_IN_ALL;
    for cause in causes {
        let mut seen: BTreeMap<String, u64> = BTreeMap::new();
        for case in std::mem::take(&mut cause.examples) {
            let count = seen.entry(case.target.clone()).or_default();
            *count += 1;
            if *count <= FEW_CASES || room > 0 {
                room = room.saturating_sub(1);
                cause.examples.push(case);
            }
        }
    }
}

fn abridged(mut case: CaseReport) -> CaseReport {
    case.findings.truncate(MAX_FINDINGS);
    case
}
