//! Which cases a schedule bisects unasked.

use std::collections::BTreeSet;

use gfxfarm_jobs::report::causes::without_values;
use gfxfarm_jobs::report::{Answer, SUITE_CASE};
use gfxfarm_jobs::wire::{Change, GateReport, Place};

use crate::policy::blame::ORDER_DEPENDENT;

const MAX_FAILURES: usize = 5;
const MAX_SLOWDOWNS: usize = 2;
/// Most flaky cases met a one-off fault, and will not fail again.
const MAX_FLAKY: usize = 2;

/// One for each cause, whatever targets it showed on.
pub fn cases_to_bisect(decision: &GateReport) -> Vec<(&Place, &str)> {
    let causes = decision.causes.iter().filter(|cause| {
        cause.blame.answer != Answer::Machine
            && !cause.blame.experiment.starts_with(ORDER_DEPENDENT)
    });
    let causes = causes.map(|it| (&it.place, it.example.as_str(), without_values(&it.cause)));
    let changed = |change| {
        let cases = decision.changes.get(&change).into_iter().flat_map(|changed| &changed.cases);
        cases.map(|case| (&case.place, case.name.as_str(), String::new()))
    };
    [
        one_of_each(causes, MAX_FAILURES),
        one_of_each(changed(Change::Slower), MAX_SLOWDOWNS),
        one_of_each(changed(Change::Flaky), MAX_FLAKY),
    ]
    .concat()
}

/// The first case of each suite and cause.
fn one_of_each<'a>(
    cases: impl Iterator<Item = (&'a Place, &'a str, String)>,
    most: usize,
) -> Vec<(&'a Place, &'a str)> {
    let mut seen = BTreeSet::new();
    let firsts = cases.filter(|(place, case, cause)| {
        *case != SUITE_CASE && seen.insert((place.suite.clone(), cause.clone()))
    });
    firsts.map(|(place, case, _)| (place, case)).take(most).collect()
}
