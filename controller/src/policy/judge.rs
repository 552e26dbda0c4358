//! What a case's attempts add up to: a status, or what its next attempt must be.

use std::collections::BTreeSet;

use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::job::Retry;
use gfxfarm_jobs::report::Status;
use gfxfarm_jobs::target::Pool;
use gfxfarm_jobs::text::{count, list};

use super::event::ShardNumber;

/// Fewer moved faults than this say nothing about their rate.
const FAULTS_FOR_A_RATE: u32 = 3;
/// The most often that a run may blame a case for faults that its pool deals out at random.
const FALSE_BLAME: f64 = 0.01;

/// An attempt, reduced to what the rules ask about it.
pub struct Trial<'a> {
    pub shard: ShardNumber,
    pub device: &'a DeviceName,
    pub pool: &'a Pool,
    /// The device's owner, unless it is the lab's.
    pub volunteer: Option<&'a str>,
    /// Drawn to be repeated on an independent machine.
    pub audited: bool,
    pub sign: Sign,
    pub weight: Weight<'a>,
    pub reason: &'a str,
    /// The device had just passed other cases.
    pub steady: bool,
    /// The device failed its check afterwards.
    pub broke: bool,
    /// It ran in a replay of the shard where it first failed.
    pub replayed: bool,
    /// Other cases ran before it in its shard.
    pub preceded: bool,
    /// How many runs in one process a pass stands for.
    pub repeats: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Pass,
    Skip,
    TooBig,
    /// A failed assertion or verification.
    Wrong,
    /// A failure that says nothing about the device.
    Crash,
    Fault,
    Hang,
    /// Interrupted, or lost for the first time.
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight<'a> {
    Counts,
    /// Stopped before its deadline, which alone never fails a case.
    Early,
    /// From the run that this one retries.
    Inherited,
    /// Set aside for this reason, which lies with its device.
    Excused(&'a str),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Open(Rerun),
    Settled(Status, Option<String>),
}

/// Where and how a case runs next. Cases with equal ones can share a shard.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rerun {
    pub attempt: u32,
    /// The shard to run again in the same order.
    pub replay: Option<ShardNumber>,
    pub pool: Option<Pool>,
    pub above_gib: u64,
    /// The volunteer whose machines may not take it.
    pub auditing: Option<String>,
    /// Keeps it off a card that drives a display.
    pub has_hung: bool,
    /// If there are any, no other device may take it.
    pub confined_to: BTreeSet<DeviceName>,
    pub failed_on: BTreeSet<DeviceName>,
    /// The further passes that would clear a wrong result.
    pub passes_wanted: u32,
}

pub static FIRST_RUN: Rerun = Rerun {
    attempt: 1,
    replay: None,
    pool: None,
    above_gib: 0,
    auditing: None,
    has_hung: false,
    confined_to: BTreeSet::new(),
    failed_on: BTreeSet::new(),
    passes_wanted: 0,
};

/// How a pool has behaved in one run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PoolHealth {
    pub passes: u64,
    /// GPU faults in cases that also passed there.
    pub moved: u32,
}

pub struct Rules<'a> {
    pub retry: Retry,
    pub retry_whole_shard: bool,
    pub largest_gib: u64,
    pub health: &'a dyn Fn(&Pool) -> PoolHealth,
}

impl Sign {
    pub fn is_failure(self) -> bool {
        matches!(self, Sign::Wrong | Sign::Crash) || self.is_fault()
    }

    pub fn is_fault(self) -> bool {
        matches!(self, Sign::Fault | Sign::Hang)
    }
}

impl Trial<'_> {
    pub fn counts(&self) -> bool {
        self.weight == Weight::Counts && self.sign != Sign::Nothing
    }

    pub fn is_pass(&self) -> bool {
        self.counts() && self.sign == Sign::Pass
    }

    /// Whether it stands against the case until a pass in its pool answers it.
    pub fn is_mark(&self) -> bool {
        self.sign.is_failure() && !matches!(self.weight, Weight::Excused(_))
    }

    pub fn is_recent(&self) -> bool {
        self.weight != Weight::Inherited
    }
}

impl PoolHealth {
    pub fn is_sick(self, retry: Retry) -> bool {
        self.moved > retry.fault_budget
    }

    /// Whether some case in the pool would be expected to fault this often by bad luck alone.
    fn explains(self, faults: usize) -> bool {
        let executions = self.passes as f64 + f64::from(self.moved);
        let rate = f64::from(self.moved) / executions;
        self.moved >= FAULTS_FOR_A_RATE && executions * rate.powf(faults as f64) > FALSE_BLAME
    }
}

pub fn judge(trials: &[Trial], rules: &Rules) -> Standing {
    let broken = devices(trials.iter().filter(|trial| trial.broke));
    if broken.len() >= 2 {
        return settled(Status::Failed, format!("was running when {} broke", list(broken)));
    }
    // A pass in another pool clears nothing, so each pool with a mark is heard by itself.
    let pools: BTreeSet<_> =
        trials.iter().filter(|trial| trial.is_mark()).map(|trial| trial.pool).collect();
    let standings = pools.into_iter().map(|pool| Hearing::new(trials, pool, rules).standing());
    let gravest = standings.max_by_key(|standing| match standing {
        Standing::Settled(Status::Failed, _) => (2, None),
        Standing::Open(_) => (1, None),
        Standing::Settled(status, _) => (0, Some(*status)),
    });
    gravest.unwrap_or_else(|| unmarked(trials, rules))
}

fn unmarked(trials: &[Trial], rules: &Rules) -> Standing {
    if trials.iter().any(Trial::is_pass) {
        if let Some(broke) = trials.iter().find(|trial| trial.broke) {
            return settled(
                Status::Flaky,
                format!("was running when {} broke, then passed", broke.device),
            );
        }
        let excused = trials.iter().find(|trial| trial.sign.is_failure());
        let reason =
            excused.map(|trial| format!("failed only on {}, which was quarantined", trial.device));
        return Standing::Settled(Status::Passed, reason);
    }
    let is_final_skip = |trial: &&Trial| match trial.sign {
        Sign::TooBig => trial.pool.memory_gib >= rules.largest_gib,
        sign => sign == Sign::Skip,
    };
    match trials.iter().filter(|trial| trial.counts()).find(is_final_skip) {
        Some(skip) => settled(Status::Skipped, skip.reason.to_owned()),
        None => Standing::Open(rerun(trials, None)),
    }
}

/// The attempts in one pool, at least one of which is a mark.
struct Hearing<'a> {
    all: &'a [Trial<'a>],
    pool: &'a Pool,
    rules: &'a Rules<'a>,
    marks: Vec<&'a Trial<'a>>,
    passes: usize,
    /// Attempts that count and did not pass.
    spent: usize,
}

impl<'a> Hearing<'a> {
    fn new(all: &'a [Trial<'a>], pool: &'a Pool, rules: &'a Rules<'a>) -> Self {
        let here = || all.iter().filter(|trial| trial.pool == pool);
        let passes = here().filter(|trial| trial.is_pass()).map(|it| it.repeats as usize).sum();
        let spent = here().filter(|trial| trial.counts() && !trial.is_pass()).count();
        Hearing {
            all,
            pool,
            rules,
            marks: here().filter(|trial| trial.is_mark()).collect(),
            passes,
            spent,
        }
    }

    fn standing(&self) -> Standing {
        if self.passes > 0 {
            return self.after_a_pass();
        }
        let recent: Vec<_> = self.marks.iter().copied().filter(|mark| mark.is_recent()).collect();
        if self.marks.iter().all(|mark| mark.sign.is_fault()) {
            let (pool, health) = (self.pool, (self.rules.health)(self.pool));
            if health.is_sick(self.rules.retry) && !recent.is_empty() {
                return self
                    .ruling(Status::NotRun, format!("not judged, since the pool {pool} is sick"));
            }
            let faulted_again_when_steady = recent.iter().skip(1).any(|mark| mark.steady);
            if health.moved > 0 && (!faulted_again_when_steady || health.explains(recent.len())) {
                return self.again_or(
                    Status::NotRun,
                    format!("not judged, since faults move between cases on {pool}"),
                );
            }
        }
        match hosts(&recent) {
            hosts @ 2.. => self.ruling(Status::Failed, format!("on {hosts} hosts")),
            _ if self.marks.iter().all(|mark| mark.weight == Weight::Early) => {
                self.again_or(Status::NotRun, "then skipped".to_owned())
            }
            _ => self.again_or(
                Status::Failed,
                format!("{}{}", count(self.spent, "attempt"), self.one_host()),
            ),
        }
    }

    fn after_a_pass(&self) -> Standing {
        let marks_that =
            |test: fn(&Trial) -> bool| self.marks.iter().copied().filter(move |mark| test(mark));
        let wrong = marks_that(|mark| mark.sign == Sign::Wrong).count();
        if self.rules.retry_whole_shard
            && marks_that(|mark| mark.replayed && mark.counts()).next().is_some()
        {
            let why = "order-dependent: it passes alone and fails after the others in its shard";
            return self.ruling(Status::Failed, why.to_owned());
        }
        if wrong >= 2 && marks_that(|mark| mark.sign == Sign::Wrong).any(Trial::counts) {
            let runs = self.marks.len() + self.passes;
            return self.ruling(
                Status::Failed,
                format!("wrong in {wrong} of {runs} attempts{}", self.one_host()),
            );
        }
        if let hosts @ 2.. =
            hosts(&Vec::from_iter(marks_that(|mark| mark.counts() && !mark.sign.is_fault())))
        {
            return self.ruling(Status::Failed, format!("on {hosts} hosts"));
        }
        let first = self.marks[0];
        let was_replayed = self.all.iter().any(|trial| trial.replayed && trial.is_pass());
        if self.rules.retry_whole_shard && first.preceded && !was_replayed && !self.is_spent(1) {
            return Standing::Open(Rerun {
                replay: Some(first.shard),
                ..rerun(self.all, Some(self.pool))
            });
        }
        if wrong > 0 && self.passes <= self.rules.retry.confirm as usize {
            return match self.is_spent(self.rules.retry.confirm as usize) {
                true => {
                    self.ruling(Status::NotRun, "a later pass could not be confirmed".to_owned())
                }
                false => Standing::Open(Rerun {
                    passes_wanted: self.rules.retry.confirm + 1 - self.passes as u32,
                    ..rerun(self.all, Some(self.pool))
                }),
            };
        }
        self.ruling(Status::Flaky, format!("then passed {}", count(self.passes, "time")))
    }

    /// `extra` allows for the runs that a pass calls for, which can fault like any other.
    fn is_spent(&self, extra: usize) -> bool {
        self.spent >= self.rules.retry.attempts as usize + extra
    }

    fn again_or(&self, status: Status, why: String) -> Standing {
        match self.is_spent(0) {
            true => self.ruling(status, why),
            false => Standing::Open(rerun(self.all, Some(self.pool))),
        }
    }

    fn ruling(&self, status: Status, why: String) -> Standing {
        let gravest =
            self.marks.iter().max_by_key(|mark| (mark.sign == Sign::Wrong, mark.counts()));
        settled(status, format!("{} ({why})", gravest.map_or("", |mark| mark.reason)))
    }

    fn one_host(&self) -> String {
        match hosts(&self.marks) {
            1 => format!(", seen on only one host: {}", self.marks[0].device.agent),
            _ => String::new(),
        }
    }
}

pub fn rerun(trials: &[Trial], pool: Option<&Pool>) -> Rerun {
    let recent = || trials.iter().filter(|trial| trial.is_recent());
    let hung = devices(
        recent().filter(|trial| trial.broke || (trial.sign == Sign::Hang && trial.is_mark())),
    );
    let too_small = trials
        .iter()
        .filter(|trial| trial.sign == Sign::TooBig && trial.counts() && pool.is_none());
    let tried = trials.iter().filter(|trial| !matches!(trial.sign, Sign::Nothing | Sign::TooBig));
    Rerun {
        attempt: 1 + tried.count() as u32,
        replay: None,
        pool: pool.cloned(),
        above_gib: too_small.map(|trial| trial.pool.memory_gib).max().unwrap_or(0),
        auditing: None,
        has_hung: trials.iter().any(|trial| trial.broke || trial.sign == Sign::Hang),
        confined_to: if hung.len() >= 2 { hung } else { BTreeSet::new() },
        failed_on: devices(
            recent().filter(|trial| trial.sign.is_failure() || trial.sign == Sign::Nothing),
        ),
        passes_wanted: 0,
    }
}

fn settled(status: Status, reason: String) -> Standing {
    Standing::Settled(status, Some(reason))
}

fn devices<'a>(trials: impl Iterator<Item = &'a Trial<'a>>) -> BTreeSet<DeviceName> {
    trials.map(|trial| trial.device.clone()).collect()
}

fn hosts(trials: &[&Trial]) -> usize {
    trials.iter().map(|trial| &trial.device.agent).collect::<BTreeSet<_>>().len()
}
