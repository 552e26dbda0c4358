//! Picks what the summary shows of the cases that went wrong. Every case may have a cause of its
//! own, so one pass counts the causes by their digests and a second collects the leading ones.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::report::causes::{Heading, answer_of, cause_of, telling_attempt, without_values};
use gfxfarm_jobs::report::{Answer, CaseReport, Status};

pub const MAX_GROUPS: usize = 8;
pub const MAX_EXAMPLES: usize = 3;

pub struct Causes {
    /// The worst status first, and within it the largest group.
    pub leading: Vec<Group>,
    /// How many cases the other groups have.
    pub other_cases: u64,
    /// The name of the first case of the best-ranked group whose first case failed an attempt.
    pub case_to_inspect: Option<String>,
    /// By link: the first case that failed under each, and how many did.
    pub known_issues: BTreeMap<String, (String, u64)>,
}

/// Cases with the same status and answer, for the same reason.
pub struct Group {
    pub status: Status,
    pub cause: Heading,
    pub size: u64,
    /// The first few, and at least one.
    pub examples: Vec<CaseReport>,
}

/// The least is shown first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    status: Reverse<Status>,
    size: Reverse<u64>,
    answer: Option<Answer>,
    pattern: String,
}

impl Causes {
    /// Each call of `cases` must give the same cases.
    pub fn find<I>(cases: impl Fn() -> io::Result<I>) -> io::Result<Causes>
    where
        I: Iterator<Item = io::Result<CaseReport>>,
    {
        let mut sizes: BTreeMap<(Status, Option<Answer>, Digest), u64> = BTreeMap::new();
        let mut known_issues = BTreeMap::new();
        for case in cases()? {
            let case = case?;
            if let Some(link) = &case.known_issue {
                known_issues.entry(link.clone()).or_insert_with(|| (case.name.clone(), 0)).1 += 1;
            }
            if let Some((status, cause)) = cause_of(&case) {
                let digest = Digest::of(without_values(&cause).as_bytes());
                *sizes.entry((status, answer_of(&case), digest)).or_default() += 1;
            }
        }
        let total: u64 = sizes.values().sum();

        let mut leading: BTreeMap<Rank, Group> = BTreeMap::new();
        let mut to_inspect: Option<(Rank, String)> = None;
        for case in cases()? {
            let case = case?;
            let Some((status, cause)) = cause_of(&case) else { continue };
            let (answer, pattern) = (answer_of(&case), without_values(&cause));
            // Only a group's first case finds its size still there.
            let Some(size) = sizes.remove(&(status, answer, Digest::of(pattern.as_bytes()))) else {
                let own = leading.iter_mut().find(|(rank, _)| rank.is_of(status, answer, &pattern));
                if let Some((_, group)) = own {
                    group.cause.add(&cause);
                    group.examples.extend((group.examples.len() < MAX_EXAMPLES).then_some(case));
                }
                continue;
            };
            let rank = Rank { status: Reverse(status), size: Reverse(size), answer, pattern };
            let is_best = to_inspect.as_ref().is_none_or(|(best, _)| rank < *best);
            if is_best && telling_attempt(&case).is_some() {
                to_inspect = Some((rank.clone(), case.name.clone()));
            }
            leading.insert(
                rank,
                Group { status, cause: Heading::new(&cause), size, examples: vec![case] },
            );
            if leading.len() > MAX_GROUPS {
                leading.pop_last();
            }
        }
        let leading = Vec::from_iter(leading.into_values());
        Ok(Causes {
            other_cases: total - leading.iter().map(|group| group.size).sum::<u64>(),
            case_to_inspect: to_inspect.map(|(_, name)| name),
            leading,
            known_issues,
        })
    }
}

impl Rank {
    fn is_of(&self, status: Status, answer: Option<Answer>, pattern: &str) -> bool {
        self.status.0 == status && self.answer == answer && self.pattern == pattern
    }
}

#[cfg(test)]
mod tests {
    use gfxfarm_jobs::report::causes::groups;
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{Rng, SeedableRng};
    use serde_json::json;

    use super::*;

    fn random_case(number: usize, random: &mut StdRng) -> CaseReport {
        let status = ["passed", "flaky", "not_run", "failed"].choose(random);
        let reason = format!("{} at {number}", random.random_range('a'..='l'));
        let attempt = json!({
            "agent": "a", "device": "cpu", "shard": 0, "seconds": 0, "outcome": "failed",
            "counted": true,
        });
        let attempts = if random.random_bool(0.1) { vec![attempt] } else { Vec::new() };
        let case = json!({
            "suite": "s", "target": "cpu", "name": number.to_string(), "status": status,
            "reason": reason, "findings": [], "attempts": attempts,
        });
        serde_json::from_value(case).unwrap()
    }

    #[test]
    fn two_passes_find_what_grouping_every_case_in_memory_does() {
        let mut random = StdRng::seed_from_u64(0);
        for count in 0..200 {
            let cases = Vec::from_iter((0..count).map(|number| random_case(number, &mut random)));
            let found = Causes::find(|| Ok(cases.iter().cloned().map(Ok))).unwrap();
            let groups = groups(&cases);
            let (leading, others) = groups.split_at(groups.len().min(MAX_GROUPS));

            let expected = leading.iter().map(|it| {
                let examples = &it.cases[..it.cases.len().min(MAX_EXAMPLES)];
                json!([it.status, it.cause, it.cases.len(), examples])
            });
            let shown = found
                .leading
                .iter()
                .map(|it| json!([it.status, it.cause.to_string(), it.size, it.examples]));
            assert_eq!(Vec::from_iter(shown), Vec::from_iter(expected));
            assert_eq!(
                found.other_cases,
                others.iter().map(|it| it.cases.len() as u64).sum::<u64>()
            );
            let mut firsts = groups.iter().map(|group| group.cases[0]);
            let tried = firsts.find(|case| telling_attempt(case).is_some());
            assert_eq!(found.case_to_inspect.as_ref(), tried.map(|case| &case.name));
        }
    }
}
