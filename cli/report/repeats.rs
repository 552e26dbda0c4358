//! For a run with `--repeat`: how often each case failed on each device.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use gfxfarm_jobs::result::Outcome;

use crate::client::Cases;
use crate::output::table;

const MAX_ROWS: usize = 100;

/// Every attempt counts, even one that was set aside. The most failures come first.
pub fn tally(cases: &Cases) -> io::Result<Vec<String>> {
    let mut tallies = BTreeMap::<_, (u64, u64)>::new();
    for case in cases.iter()? {
        let case = case?;
        for attempt in case
            .attempts
            .iter()
            .filter(|it| it.outcome.is_failure() || it.outcome == Outcome::Passed)
        {
            let device = format!("{}/{}", attempt.agent, attempt.device);
            let (failures, attempts) =
                tallies.entry((case.name.clone(), case.origin(), device)).or_default();
            *failures += u64::from(attempt.outcome.is_failure());
            *attempts += 1;
        }
    }
    let mut rows = Vec::from_iter(tallies);
    rows.sort_by_key(|(_, (failures, _))| Reverse(*failures));
    let rest = rows.len().saturating_sub(MAX_ROWS);
    let rows =
        rows.into_iter().take(MAX_ROWS).map(|((case, suite, device), (failures, attempts))| {
            [case, suite, device, format!("{failures} of {attempts}")]
        });
    let more =
        (rest > 0).then(|| format!("and {rest} more; --json with --all-cases lists every attempt"));
    Ok([table(["CASE", "SUITE", "DEVICE", "FAILED"], rows)].into_iter().chain(more).collect())
}
