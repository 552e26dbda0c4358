//! The statuses and verdicts that the first release gave an ended run.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::report::{Counts, Report, RunState, Status, TargetReport, Verdict};
use gfxfarm_jobs::result::{CaseIndex, Outcome};
use gfxfarm_jobs::target::{Pool, Target};
use gfxfarm_jobs::text::{count, list};
use gfxfarm_jobs::wire::RunSummary;

use super::evidence::{Shard, Subject, Weight};
use super::judge::unanswered;
use super::run::Run;
use super::task::Ruling;
use crate::policy::model::{TaskIndex, Time};
use crate::policy::results::{
    AttemptResult, CaseResult, Judged, PassedCheck, PoolRecord, RunOutline, ShardOutline,
    TaskOutline,
};

const FLAKY_CASES: u64 = 5;
const FLAKY_ONE_IN: u64 = 1000;

/// Every task of an ended run is either done or halted.
pub struct EndedRun<R> {
    run: R,
    /// For each task.
    halt_reasons: Vec<Option<String>>,
}

impl<R: Borrow<Run>> EndedRun<R> {
    pub fn new(run: R) -> Self {
        let mut ended = EndedRun { run, halt_reasons: Vec::new() };
        for task in 0..ended.run().tasks().len() {
            let reason = ended.halt_reason(task);
            ended.halt_reasons.push(reason);
        }
        ended
    }

    fn run(&self) -> &Run {
        self.run.borrow()
    }

    /// Those of the tasks before it must be known.
    fn halt_reason(&self, index: TaskIndex) -> Option<String> {
        let (run, plans) = (self.run(), &self.run().plan().tasks);
        let (task, needs) = (&run.tasks()[index], &plans[index].needs);
        let own = plans[index].lacks.clone().or_else(|| task.own_halt_reason());
        if own.is_some() || task.is_done() {
            return own;
        }
        for suite in BTreeSet::from_iter(needs.iter().map(|&need| &plans[need].choice.suite)) {
            let parts = || needs.iter().copied().filter(|&need| plans[need].choice.suite == *suite);
            let counts = self.counts_of(parts());
            if counts.failed + counts.not_run > 0
                || !parts().any(|it| self.has_tested_something(it))
            {
                return Some(format!("needs the suite {suite}, which did not pass"));
            }
        }
        run.ending()?.2.clone()
    }

    fn counts_of(&self, tasks: impl IntoIterator<Item = TaskIndex>) -> Counts {
        let mut sum = Counts::default();
        for index in tasks {
            let task = &self.run().tasks()[index];
            let mut counts = task.counts();
            counts.not_run += counts.total - counts.settled();
            counts.add(Some(Status::Skipped), task.listing().map_or(0, |it| it.skipped.into()));
            if let Some((status, _)) = self.suite_case(index) {
                counts.add(status, 1);
            }
            sum += counts;
        }
        sum
    }

    fn has_tested_something(&self, task: TaskIndex) -> bool {
        self.run().tasks()[task].has_pass() || self.counts_of([task]).failed > 0
    }

    fn suite_case(&self, index: TaskIndex) -> Option<Ruling> {
        if let Some(lacks) = &self.run().plan().tasks[index].lacks {
            return Some((Some(Status::Failed), Some(lacks.clone())));
        }
        let task = &self.run().tasks()[index];
        let checks = task.checks().iter().enumerate();
        let shown =
            checks.filter(|&(at, it)| it.has_failure() || (at == 0 && task.listing().is_none()));
        let rulings = shown.map(|(_, check)| match (check.ruling(), &self.halt_reasons[index]) {
            ((None, _), Some(reason)) => (Some(Status::NotRun), Some(reason.clone())),
            (ruling, _) => ruling,
        });
        rulings
            .max_by_key(|&(status, _)| (status == Some(Status::Failed), status.is_none(), status))
    }

    fn unconfirmed(&self, task: TaskIndex) -> BTreeSet<&str> {
        let audited = self.run().tasks()[task].settled_audits();
        audited
            .filter_map(|case| unanswered(&self.run().evidence(task, Subject::Case(case))))
            .collect()
    }

    fn attempts(&self, task: TaskIndex, subject: Subject) -> Vec<AttemptResult> {
        let attempts = self.run().tasks()[task].attempts(subject).iter();
        let results =
            attempts.zip(self.run().evidence(task, subject)).map(|(it, evidence)| AttemptResult {
                shard: it.shard,
                execution: it.execution.clone(),
                uncounted: !evidence.counts(),
                caveat: match evidence.weight {
                    Weight::Excused(why) => Some(format!("not counted, since {why}")),
                    Weight::Inherited => Some("from the run that this one retries".to_owned()),
                    Weight::Counts | Weight::Early => None,
                },
            });
        results.collect()
    }

    fn task_outline(&self, index: TaskIndex) -> TaskOutline {
        let task = &self.run().tasks()[index];
        let suite_case = self.suite_case(index).map(|(status, reason)| {
            let failed =
                (0..task.checks().len()).filter(|&check| task.checks()[check].has_failure());
            let attempts = failed.flat_map(|check| self.attempts(index, Subject::Check(check)));
            CaseResult { status, reason, attempts: attempts.collect(), ..CaseResult::default() }
        });
        let passed_checks = task.checks().iter().filter_map(|check| {
            let (status, reason) = check.ruling();
            Some(PassedCheck {
                check: check.key(),
                status: status.filter(|&it| it < Status::NotRun)?,
                reason,
            })
        });
        TaskOutline {
            budget_left: None,
            listing: task.listing().cloned(),
            counts: self.counts_of([index]),
            has_pass: task.has_pass(),
            suite_case,
            passed_checks: passed_checks.collect(),
        }
    }

    fn shard_outline(&self, Shard { grant, began, reported }: &Shard) -> ShardOutline {
        let run = self.run();
        let seconds = |time: Time| time.since(run.submitted()).as_secs_f64();
        let (listed, close) = (run.tasks()[grant.task].listing(), reported.close.as_ref());
        ShardOutline {
            results: reported.answered.len(),
            is_inherited: run.retry_of().is_some_and(|&(_, shards)| grant.shard < shards),
            was_excused: reported.excuse.is_some(),
            has_failure: reported.has_failure,
            has_hang: reported.has_hang,
            ..ShardOutline::new(
                run.plan(),
                grant,
                listed,
                close,
                (seconds(*began), reported.ended.map(seconds)),
            )
        }
    }

    fn target_reports(&self, precedents: &[PoolRecord]) -> Vec<TargetReport> {
        let mut reports = Vec::new();
        for (index, target) in self.run().plan().targets.iter().enumerate() {
            let tasks = Vec::from_iter(self.run().plan().tasks_of(index));
            let counts = self.counts_of(tasks.iter().copied());
            let runtimes = self
                .shards_of(index)
                .filter_map(|shard| shard.reported.close.as_ref()?.runtime.clone());
            let mut reasons = self.doubts(index, precedents);
            let verdict = match (counts.failed, reasons.is_empty()) {
                (0, true) => Verdict::Passed,
                (0, false) => Verdict::Inconclusive,
                (failed, _) => {
                    reasons.insert(0, format!("{} failed", count(failed, "case")));
                    Verdict::Failed
                }
            };
            let mut unconfirmed: BTreeSet<_> =
                tasks.iter().flat_map(|&task| self.unconfirmed(task)).collect();
            if !unconfirmed.is_empty() {
                let owners = list(&unconfirmed);
                reasons
                    .push(format!("no independent machine could repeat the results from {owners}"));
            }
            unconfirmed
                .retain(|owner| !self.run().plan().trust.iter().any(|trusted| trusted == owner));
            reports.push(TargetReport {
                target: target.devices.to_string(),
                required: target.required,
                build: target.build.as_ref().map(|build| build.digest()),
                runtimes: Vec::from_iter(runtimes.collect::<BTreeSet<_>>()),
                unconfirmed: unconfirmed.into_iter().map(String::from).collect(),
                verdict: Some(verdict),
                reasons,
                counts,
            });
        }
        reports
    }

    fn verdict(&self, targets: &[TargetReport]) -> (Verdict, Vec<String>) {
        let required = targets.iter().filter(|target| target.required);
        let mut verdict =
            required.map(|target| target.verdict.unwrap_or(Verdict::Inconclusive)).max();
        let mut reasons = self.run().plan().gaps.clone();
        if !reasons.is_empty() {
            verdict = verdict.max(Some(Verdict::Inconclusive));
        } else if verdict.is_none() {
            reasons.push("there was no required target".to_owned());
        }
        for target in targets {
            let optional = if target.required { "" } else { " (not required)" };
            reasons.extend(
                target
                    .reasons
                    .iter()
                    .map(|reason| format!("{}{optional}: {reason}", target.target)),
            );
        }
        (verdict.unwrap_or(Verdict::Inconclusive), reasons)
    }

    fn doubts(&self, target: usize, precedents: &[PoolRecord]) -> Vec<String> {
        let build = self.run().plan().targets[target].build.as_ref().map(|build| build.digest());
        let sick = self
            .pools_of(target)
            .into_iter()
            .filter(|pool| self.run().health(pool).is_sick(self.run().plan().retry));
        let mut doubts =
            Vec::from_iter(sick.map(|pool| self.describe_sickness(pool, build, precedents)));

        let mut suites: BTreeMap<_, Vec<TaskIndex>> = BTreeMap::new();
        for task in self.run().plan().tasks_of(target) {
            let choice = &self.run().plan().tasks[task].choice;
            suites.entry((&choice.suite, &choice.variant)).or_default().push(task);
        }
        for ((suite, variant), parts) in suites {
            let name = variant
                .as_ref()
                .map_or_else(|| suite.clone(), |variant| format!("{suite}[{variant}]"));
            let counts = self.counts_of(parts.iter().copied());
            if counts.not_run > 0 {
                let halt = parts.iter().find_map(|&part| self.halt_reasons[part].as_ref());
                let halt = halt.map(|reason| format!(": {reason}"));
                doubts.push(format!(
                    "{} of {name} did not run{}",
                    count(counts.not_run, "case"),
                    halt.unwrap_or_default()
                ));
            } else if !parts.iter().any(|&it| self.has_tested_something(it)) {
                doubts.push(format!("{name} has neither a pass nor a failure"));
            }
        }

        let counts = self.counts_of(self.run().plan().tasks_of(target));
        let allowed = self
            .run()
            .plan()
            .retry
            .max_flaky
            .map_or(FLAKY_CASES.max(counts.total / FLAKY_ONE_IN), u64::from);
        if counts.flaky > allowed {
            doubts.push(format!(
                "{} flaky, more than the {allowed} allowed",
                count(counts.flaky, "case")
            ));
        }
        doubts
    }

    fn describe_sickness(
        &self,
        pool: &Pool,
        build: Option<Digest>,
        precedents: &[PoolRecord],
    ) -> String {
        let others =
            precedents.iter().filter(|it| it.pool == pool.to_string() && it.build != build);
        let (faulted, clean): (Vec<_>, Vec<_>) = others.partition(|record| record.moved > 0);
        let context = match (faulted.len(), clean.len()) {
            (0, 0) => {
                "no other build has run there recently, so an unstable build would look the same"
                    .to_owned()
            }
            (0, clean) => format!(
                "other builds recently ran clean there ({}), so this one may be unstable",
                count(clean, "run")
            ),
            (faulted, clean) => format!(
                "other builds recently faulted there too ({faulted} of {})",
                count(faulted + clean, "run")
            ),
        };
        let (moved, budget) = (self.run().health(pool).moved, self.run().plan().retry.fault_budget);
        format!(
            "the pool {pool} is sick: {} moved between cases, over the budget of {budget}; {context}",
            count(moved, "GPU fault")
        )
    }

    fn shards_of(&self, target: usize) -> impl Iterator<Item = &Shard> {
        self.run()
            .shards()
            .iter()
            .filter(move |shard| self.run().plan().tasks[shard.grant.task].target == target)
    }

    fn pools_of(&self, target: usize) -> BTreeSet<&Pool> {
        let uses_gpus = self.run().plan().targets[target].devices != Target::default();
        self.shards_of(target)
            .filter(|_| uses_gpus)
            .map(|shard| &shard.grant.profile.pool)
            .collect()
    }
}

impl<R: Borrow<Run> + Send + Sync> Judged for EndedRun<R> {
    fn outline(&self, precedents: &[PoolRecord], now: Time) -> RunOutline {
        let (run, plan, targets) = (self.run(), self.run().plan(), self.target_reports(precedents));
        let (ended, state) = run.ending().map_or((now, RunState::Running), |it| (it.0, it.1));
        let ((verdict, mut reasons), counts) =
            (self.verdict(&targets), self.counts_of(0..plan.tasks.len()));
        let excuses = run
            .shards()
            .iter()
            .filter_map(|it| Some((&it.grant.device, it.reported.excuse.as_ref()?)));
        reasons.extend(
            BTreeMap::from_iter(excuses).iter().map(|(device, why)| format!("{device}: {why}")),
        );
        reasons.extend(plan.notes.iter().cloned());
        let (id, job, verdict) = (run.id().clone(), plan.name.clone(), Some(verdict));
        let submitted_at = run.submitted().0;
        RunOutline {
            plan: Arc::clone(plan),
            summary: RunSummary {
                queued: false,
                tags: plan.tags.clone(),
                run: id.clone(),
                job: job.clone(),
                state,
                verdict,
                submitted_at,
                counts,
            },
            dated: run.dated(),
            report: Report {
                tags: plan.tags.clone(),
                version: 1,
                run: id,
                job,
                retry_of: run.retry_of().map(|(from, _)| from.clone()),
                state,
                drill: plan.is_drill(),
                verdict,
                reasons,
                seconds: ended.since(run.submitted()).as_secs_f64(),
                counts,
                targets,
                cases: Vec::new(),
            },
            doubts: (0..plan.targets.len()).map(|target| self.doubts(target, precedents)).collect(),
            tasks: (0..plan.tasks.len()).map(|task| self.task_outline(task)).collect(),
            shards: run.shards().iter().map(|shard| self.shard_outline(shard)).collect(),
        }
    }

    fn cases(&self, index: TaskIndex) -> Box<dyn Fn(CaseIndex) -> CaseResult + '_> {
        let (task, unconfirmed) = (&self.run().tasks()[index], self.unconfirmed(index));
        let owner = |it: &AttemptResult| {
            self.run().shards()[it.shard as usize].grant.profile.volunteer.as_deref()
        };
        Box::new(move |case| {
            let attempts = self.attempts(index, Subject::Case(case));
            let (status, reason) = match task.ruling(case) {
                (None, _) => {
                    let halt = self.halt_reasons[index].as_deref().unwrap_or("it was never run");
                    let why = task.why_given_up(case).unwrap_or(halt);
                    let failure = attempts.iter().rfind(|it| it.execution.outcome().is_failure());
                    let failure = failure.and_then(|failure| failure.execution.reason());
                    let reason =
                        failure.map_or(why.to_owned(), |it| format!("{it} (not judged: {why})"));
                    (Some(Status::NotRun), Some(reason))
                }
                ruling => ruling,
            };
            let doubted =
                attempts.first().and_then(owner).filter(|first| unconfirmed.contains(first));
            let unconfirmed = doubted.is_some() && attempts.iter().all(|it| owner(it) == doubted);
            CaseResult { status, reason, unconfirmed, attempts, ..CaseResult::default() }
        })
    }

    fn notable(&self, task: TaskIndex) -> Box<dyn Iterator<Item = CaseIndex> + '_> {
        let task = &self.run().tasks()[task];
        Box::new((0..task.listing().map_or(0, |listed| listed.cases)).filter(|&case| {
            let mut outcomes =
                task.attempts(Subject::Case(case)).iter().map(|it| it.execution.outcome());
            !outcomes.all(|it| matches!(it, Outcome::Passed | Outcome::Skipped))
                || task.ruling(case).0.is_none()
        }))
    }
}
