//! A run's leading causes, each with some of its cases.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use gfxfarm_jobs::report::causes::{Heading, answer_of, cause_of, without_values};
use gfxfarm_jobs::report::{Answer, Blame, CaseReport, Status};
use serde::{Deserialize, Serialize};

use crate::policy::model::fingerprint;

pub const MAX_FINDINGS: usize = 100;
const MAX_CAUSES: usize = 60;
/// Shown besides, so that one target's troubles never hide another's.
const CAUSES_OF_EACH_TARGET: usize = 3;
/// For each target a cause keeps the first number of cases, and up to the second while all causes
/// together have fewer than the third.
const FEW_CASES: u64 = 3;
const MANY_CASES: u64 = 100;
const CASES_IN_ALL: usize = 1000;

pub type CauseId = u64;

/// Cases with the same status and answer, for the same reason.
#[derive(Serialize, Deserialize)]
pub struct Cause {
    pub status: Status,
    /// That of its first case, like `blame`.
    text: String,
    /// The first release made none.
    #[serde(default)]
    heading: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blame: Option<Blame>,
    /// How many on each target.
    pub counts: BTreeMap<String, u64>,
    pub examples: Vec<CaseReport>,
}

/// The least is shown first: the worst status, the most cases, the earliest case.
type Rank = (Reverse<Status>, Reverse<u64>, usize);

impl Cause {
    pub fn id(&self) -> CauseId {
        cause_id(self.status, self.blame.as_ref().map(|blame| blame.answer), &self.text)
    }

    pub fn heading(&self) -> String {
        self.heading.clone().unwrap_or_else(|| {
            let mut heading = Heading::new(&self.text);
            self.examples.iter().filter_map(cause_of).for_each(|(_, text)| heading.add(&text));
            heading.to_string()
        })
    }
}

/// `None` unless the case is flaky, failed or not run.
pub fn identify_cause(case: &CaseReport) -> Option<(CauseId, Status, String)> {
    let (status, text) = cause_of(case)?;
    Some((cause_id(status, answer_of(case), &text), status, text))
}

fn cause_id(status: Status, answer: Option<Answer>, text: &str) -> CauseId {
    let answer = answer.map(|answer| answer.to_string()).unwrap_or_default();
    fingerprint(&format!("{status} {answer} {}", without_values(text)))
}

/// Takes the same cases twice, since every one of them may have a cause of its own.
pub fn causes(
    first_pass: impl Iterator<Item = CaseReport>,
    second_pass: impl Iterator<Item = CaseReport>,
) -> Vec<Cause> {
    let (ranks, mut causes) = (leading_causes(first_pass), BTreeMap::new());
    for case in second_pass {
        let Some((id, status, text)) = identify_cause(&case) else { continue };
        let Some(&rank) = ranks.get(&id) else { continue };
        let (cause, heading) = causes.entry(rank).or_insert_with(|| {
            let (blame, counts, examples) = (case.blame.clone(), BTreeMap::new(), Vec::new());
            let cause =
                Cause { status, text: text.clone(), heading: None, blame, counts, examples };
            (cause, Heading::new(&text))
        });
        heading.add(&text);
        let count = cause.counts.entry(case.target.clone()).or_default();
        *count += 1;
        if *count <= MANY_CASES {
            cause.examples.push(abridged(case));
        }
    }
    let headed =
        |(cause, heading): (Cause, Heading)| Cause { heading: Some(heading.to_string()), ..cause };
    let mut causes = Vec::from_iter(causes.into_values().map(headed));
    limit_examples(&mut causes);
    causes
}

fn leading_causes(cases: impl Iterator<Item = CaseReport>) -> BTreeMap<CauseId, Rank> {
    let (mut overall, mut by_target) = (BTreeMap::new(), BTreeMap::<String, BTreeMap<_, _>>::new());
    for (position, case) in cases.enumerate() {
        let Some((id, status, _)) = identify_cause(&case) else { continue };
        for ranks in [&mut overall, by_target.entry(case.target).or_default()] {
            let (_, Reverse(count), _): &mut Rank =
                ranks.entry(id).or_insert((Reverse(status), Reverse(0), position));
            *count += 1;
        }
    }
    let leading = |ranks: &BTreeMap<CauseId, Rank>, most| {
        let mut ranked = Vec::from_iter(ranks.iter().map(|(&id, &rank)| (rank, id)));
        ranked.sort_unstable();
        ranked.into_iter().take(most).map(|(_, id)| id)
    };
    let mut shown = BTreeSet::from_iter(leading(&overall, MAX_CAUSES));
    shown.extend(by_target.values().flat_map(|ranks| leading(ranks, CAUSES_OF_EACH_TARGET)));
    overall.retain(|id, _| shown.contains(id));
    overall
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

pub fn abridged(mut case: CaseReport) -> CaseReport {
    case.findings.truncate(MAX_FINDINGS);
    case
}
