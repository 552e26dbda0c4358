//! When a known issue can be said to pass again.

use gfxfarm_jobs::wire::IssueReport;

/// How many of a line's earlier decisions [`review_issues`] can use.
pub const DECISIONS_REVIEWED: u32 = 30;
const PASSES_AFTER_STEADY_FAILURE: usize = 3;
/// A case that fails three times in ten passes this often in a row once in 200 times.
const PASSES_AFTER_INTERMITTENT_FAILURE: usize = 15;

/// `earlier` are the issues of the line's earlier decisions, newest first.
pub fn review_issues(issues: &mut [IssueReport], earlier: &[Vec<IssueReport>]) {
    for issue in issues.iter_mut().filter(|issue| issue.has_passed()) {
        let is_it = |other: &&IssueReport| other.case == issue.case && other.link == issue.link;
        let past = earlier.iter().filter_map(|issues| issues.iter().find(is_it));
        let mut past = past.filter(|it| it.has_passed() || it.counts.failed + it.counts.flaky > 0);
        let passes = 1 + past.clone().take_while(|it| it.has_passed()).count();
        let is_steady = past.clone().skip(passes - 1).all(|it| it.counts.failed > 0)
            && past.any(|it| it.counts.failed > 0);
        issue.now_passes = passes
            >= if is_steady {
                PASSES_AFTER_STEADY_FAILURE
            } else {
                PASSES_AFTER_INTERMITTENT_FAILURE
            };
    }
}

#[cfg(test)]
mod tests {
    use gfxfarm_jobs::report::{Counts, Status};

    use super::*;

    /// One letter a night, the latest last: passed, failed, or flaky.
    fn now_passes(nights: &str) -> bool {
        let mut nights = Vec::from_iter(nights.chars().rev().map(|letter| {
            let mut counts = Counts::default();
            let statuses = [('p', Status::Passed), ('f', Status::Failed), ('k', Status::Flaky)];
            counts.add(statuses.into_iter().find(|it| it.0 == letter).map(|it| it.1), 1);
            let (case, link, expires) = Default::default();
            vec![IssueReport { case, link, expires, expired: false, counts, now_passes: false }]
        }));
        let mut latest = nights.remove(0);
        review_issues(&mut latest, &nights);
        latest[0].now_passes
    }

    #[test]
    fn an_issue_passes_only_after_more_passes_than_luck_would_give() {
        for nights in ["p", "ffp", "ffpp", "pppp", "fpfppp", "kppp", "fffpppf"] {
            assert!(!now_passes(nights), "{nights}");
        }
        assert!(now_passes("ffppp"));
        assert!(now_passes(&format!("fpf{}", "p".repeat(15))));
    }
}
