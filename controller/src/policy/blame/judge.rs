//! What a case's attempts add up to: a status, or what its next attempt must be.

use std::collections::BTreeSet;

use gfxfarm_jobs::job::Retry;
use gfxfarm_jobs::report::Status;
use gfxfarm_jobs::target::Pool;
use gfxfarm_jobs::text::{count, list};

use super::evidence::{Evidence, OutcomeClass, Weight};
use super::pool::PoolHealth;
use super::state::{CaseState, Rerun, devices, rerun};

pub struct Rules<'a> {
    pub retry: Retry,
    pub retry_whole_shard: bool,
    pub largest_gib: u64,
    pub health: &'a dyn Fn(&Pool) -> PoolHealth,
}

pub fn judge(attempts: &[Evidence], rules: &Rules) -> CaseState {
    let broken = devices(attempts.iter().filter(|attempt| attempt.broke));
    if broken.len() >= 2 {
        return settled(Status::Failed, format!("was running when {} broke", list(broken)));
    }
    // A pass in another pool clears nothing, so each pool with a failure is judged by itself.
    let pools: BTreeSet<_> = attempts
        .iter()
        .filter(|attempt| attempt.is_unexcused_failure())
        .map(|attempt| attempt.pool)
        .collect();
    let states = pools.into_iter().map(|pool| PoolEvidence::new(attempts, pool, rules).state());
    let worst = states.max_by_key(|state| match state {
        CaseState::Settled(Status::Failed, _) => (2, None),
        CaseState::Open(_) => (1, None),
        CaseState::Settled(status, _) => (0, Some(*status)),
    });
    worst.unwrap_or_else(|| with_no_failure(attempts, rules))
}

fn with_no_failure(attempts: &[Evidence], rules: &Rules) -> CaseState {
    if attempts.iter().any(Evidence::is_pass) {
        if let Some(broke) = attempts.iter().find(|attempt| attempt.broke) {
            return settled(
                Status::Flaky,
                format!("was running when {} broke, then passed", broke.device),
            );
        }
        let excused = attempts.iter().find(|attempt| attempt.class.is_failure());
        let reason = excused
            .map(|attempt| format!("failed only on {}, which was quarantined", attempt.device));
        return CaseState::Settled(Status::Passed, reason);
    }
    let is_final_skip = |attempt: &&Evidence| match attempt.class {
        OutcomeClass::TooBig => attempt.pool.memory_gib >= rules.largest_gib,
        class => class == OutcomeClass::Skip,
    };
    match attempts.iter().filter(|attempt| attempt.counts()).find(is_final_skip) {
        Some(skip) => settled(Status::Skipped, skip.reason.to_owned()),
        None => CaseState::open(rerun(attempts, None)),
    }
}

/// The attempts in one pool, at least one of which is an unexcused failure.
struct PoolEvidence<'a> {
    all: &'a [Evidence<'a>],
    pool: &'a Pool,
    rules: &'a Rules<'a>,
    failures: Vec<&'a Evidence<'a>>,
    passes: usize,
    /// Attempts that count and did not pass.
    spent: usize,
}

impl<'a> PoolEvidence<'a> {
    fn new(all: &'a [Evidence<'a>], pool: &'a Pool, rules: &'a Rules<'a>) -> Self {
        let here = || all.iter().filter(|attempt| attempt.pool == pool);
        let passes = here().filter(|attempt| attempt.is_pass()).map(|it| it.repeats as usize).sum();
        let spent = here().filter(|attempt| attempt.counts() && !attempt.is_pass()).count();
        PoolEvidence {
            all,
            pool,
            rules,
            failures: here().filter(|attempt| attempt.is_unexcused_failure()).collect(),
            passes,
            spent,
        }
    }

    fn state(&self) -> CaseState {
        if self.passes > 0 {
            return self.after_a_pass();
        }
        let recent: Vec<_> =
            self.failures.iter().copied().filter(|failure| failure.is_from_this_run()).collect();
        if self.failures.iter().all(|failure| failure.class.is_fault()) {
            let (pool, health) = (self.pool, (self.rules.health)(self.pool));
            if health.is_sick(self.rules.retry) && !recent.is_empty() {
                return self
                    .settle(Status::NotRun, format!("not judged, since the pool {pool} is sick"));
            }
            let faulted_again_when_steady = recent.iter().skip(1).any(|failure| failure.steady);
            if health.moved > 0 && (!faulted_again_when_steady || health.explains(recent.len())) {
                return self.again_or(
                    Status::NotRun,
                    format!("not judged, since faults move between cases on {pool}"),
                );
            }
        }
        match hosts(&recent) {
            hosts @ 2.. => self.settle(Status::Failed, format!("on {hosts} hosts")),
            _ if self.failures.iter().all(|failure| failure.weight == Weight::Early) => {
                self.again_or(Status::NotRun, "then skipped".to_owned())
            }
            _ => self.again_or(
                Status::Failed,
                format!("{}{}", count(self.spent, "attempt"), self.one_host()),
            ),
        }
    }

    fn after_a_pass(&self) -> CaseState {
        let failures_that = |test: fn(&Evidence) -> bool| {
            self.failures.iter().copied().filter(move |failure| test(failure))
        };
        let wrong = failures_that(|failure| failure.class == OutcomeClass::Wrong).count();
        if self.rules.retry_whole_shard
            && failures_that(|failure| failure.replayed && failure.counts()).next().is_some()
        {
            let why = "order-dependent: it passes alone and fails after the others in its shard";
            return self.settle(Status::Failed, why.to_owned());
        }
        if wrong >= 2
            && failures_that(|failure| failure.class == OutcomeClass::Wrong).any(Evidence::counts)
        {
            let runs = self.failures.len() + self.passes;
            return self.settle(
                Status::Failed,
                format!("wrong in {wrong} of {runs} attempts{}", self.one_host()),
            );
        }
        if let hosts @ 2.. = hosts(&Vec::from_iter(failures_that(|failure| {
            failure.counts() && !failure.class.is_fault()
        }))) {
            return self.settle(Status::Failed, format!("on {hosts} hosts"));
        }
        let first = self.failures[0];
        let was_replayed = self.all.iter().any(|attempt| attempt.replayed && attempt.is_pass());
        if self.rules.retry_whole_shard && first.preceded && !was_replayed && !self.is_spent(1) {
            return CaseState::open(Rerun {
                replay: Some(first.shard),
                ..rerun(self.all, Some(self.pool))
            });
        }
        if wrong > 0 && self.passes <= self.rules.retry.confirm as usize {
            return match self.is_spent(self.rules.retry.confirm as usize) {
                true => {
                    self.settle(Status::NotRun, "a later pass could not be confirmed".to_owned())
                }
                false => CaseState::open(Rerun {
                    passes_wanted: self.rules.retry.confirm + 1 - self.passes as u32,
                    ..rerun(self.all, Some(self.pool))
                }),
            };
        }
        self.settle(Status::Flaky, format!("then passed {}", count(self.passes, "time")))
    }

    /// `extra` allows for the runs that a pass calls for, which can fault like any other.
    fn is_spent(&self, extra: usize) -> bool {
        self.spent >= self.rules.retry.attempts as usize + extra
    }

    fn again_or(&self, status: Status, why: String) -> CaseState {
        match self.is_spent(0) {
            true => self.settle(status, why),
            false => CaseState::open(rerun(self.all, Some(self.pool))),
        }
    }

    fn settle(&self, status: Status, why: String) -> CaseState {
        let worst = self
            .failures
            .iter()
            .max_by_key(|failure| (failure.class == OutcomeClass::Wrong, failure.counts()));
        settled(status, format!("{} ({why})", worst.map_or("", |failure| failure.reason)))
    }

    fn one_host(&self) -> String {
        match hosts(&self.failures) {
            1 => format!(", seen on only one host: {}", self.failures[0].device.agent),
            _ => String::new(),
        }
    }
}

fn settled(status: Status, reason: String) -> CaseState {
    CaseState::Settled(status, Some(reason))
}

fn hosts(attempts: &[&Evidence]) -> usize {
    attempts.iter().map(|attempt| &attempt.device.agent).collect::<BTreeSet<_>>().len()
}
