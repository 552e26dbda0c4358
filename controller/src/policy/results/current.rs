//! A run's results under today's rules.

use std::collections::BTreeMap;
use std::sync::Arc;

use gfxfarm_jobs::report::{self, Report, Status};
use gfxfarm_jobs::result::{CaseIndex, Outcome};
use roaring::RoaringBitmap;

use super::case::{AttemptResult, CaseResult};
use super::contents::Listings;
use super::judged::{Judged, PassedCheck, PoolRecord, RunOutline, ShardOutline, TaskOutline};
use super::verdict::{doubts, summary, target_reports, verdict};
use crate::policy::blame::Weight;
use crate::policy::model::{Subject, TaskIndex, Time};
use crate::policy::run::{
    Attempt, News, Run, Settled, Shard, Task, unconfirmed_owner, unconfirmed_owners,
};

impl Judged for Run {
    fn outline(&self, precedents: &[PoolRecord], now: Time) -> RunOutline {
        let (plan, summary) = (self.plan(), summary(self));
        let targets = target_reports(self, precedents);
        let mut reasons = self.ending().map_or(Vec::new(), |_| verdict(self, &targets).1);
        let excuses =
            self.shards().iter().filter_map(|it| Some((&it.grant().device, it.excuse()?)));
        let excuses = BTreeMap::from_iter(excuses);
        reasons.extend(excuses.into_iter().map(|(device, why)| format!("{device}: {why}")));
        reasons.extend(plan.notes.iter().cloned());
        let until = self.ending().map_or(now, |ending| ending.at);
        let report = Report {
            version: report::VERSION,
            run: summary.run.clone(),
            job: summary.job.clone(),
            tags: plan.tags.clone(),
            retry_of: self.retry_of().cloned(),
            state: summary.state,
            drill: plan.is_drill(),
            verdict: summary.verdict,
            reasons,
            seconds: until.since(self.submitted()).as_secs_f64(),
            counts: summary.counts,
            targets,
            cases: Vec::new(),
        };
        RunOutline {
            plan: Arc::clone(plan),
            summary,
            dated: self.dated(),
            report,
            doubts: (0..plan.targets.len()).map(|it| doubts(self, it, precedents)).collect(),
            tasks: (0..plan.tasks.len()).map(|task| task_outline(self, task)).collect(),
            shards: self.shards().iter().map(|shard| shard_outline(self, shard)).collect(),
        }
    }

    fn cases(&self, index: TaskIndex) -> Box<dyn Fn(CaseIndex) -> CaseResult + '_> {
        let (task, unconfirmed) = (self.task(index), unconfirmed_owners(self, index));
        let owner =
            |attempt: &Attempt| self.shard(attempt.shard)?.grant().profile.volunteer.as_deref();
        Box::new(move |case| {
            let attempts = task.cases().attempts(case);
            let mut owners = attempts.iter().map(owner);
            let doubted = owners.next().flatten().filter(|first| unconfirmed.contains(first));
            let is_sampled = doubted.is_some() && owners.all(|other| other == doubted);
            let has_volunteer = attempts.len() > 1 && attempts.iter().any(|it| owner(it).is_some());
            CaseResult {
                unconfirmed: is_sampled
                    || (has_volunteer && unconfirmed_owner(self, index, case).is_some()),
                attempts: attempt_results(self, index, Subject::Case(case)),
                ..without_attempts(settled(task, case))
            }
        })
    }

    fn notable(&self, task: TaskIndex) -> Box<dyn Iterator<Item = CaseIndex> + '_> {
        let (task, cases) = (self.task(task), self.task(task).cases());
        let is_simple =
            |it: &Attempt| matches!(it.execution.outcome(), Outcome::Passed | Outcome::Skipped);
        let is_notable = move |&case: &CaseIndex| {
            !cases.attempts(case).iter().all(is_simple)
                || task.timings().slow().contains(case)
                || (task.is_over() && cases.status(case).is_none())
        };
        // Only a case that was never attempted has to be looked for among all of them.
        if task.is_over() && task.counts().not_run > 0 {
            Box::new((0..cases.len()).filter(is_notable))
        } else {
            let candidates = RoaringBitmap::from_iter(cases.with_records()) | task.timings().slow();
            Box::new(candidates.into_iter().filter(is_notable))
        }
    }
}

pub fn render_news(News { case, text }: &News, listings: &Listings) -> String {
    match case.and_then(|(listing, case)| listings.get(&listing)?.names.get(case as usize)) {
        Some(name) => format!("{name} {text}"),
        None => text.clone(),
    }
}

fn task_outline(run: &Run, index: TaskIndex) -> TaskOutline {
    let task = run.task(index);
    let suite_case = task.suite_case().map(|settled| {
        let failed = task.checks().filter(|(_, check)| check.has_failure());
        let attempts = failed.flat_map(|(key, _)| attempt_results(run, index, Subject::Suite(key)));
        CaseResult { attempts: attempts.collect(), ..without_attempts(settled) }
    });
    let passed_checks = task.checks().filter_map(|(check, state)| {
        let Settled { status, reason, .. } =
            state.settled().filter(|it| it.status < Status::NotRun)?;
        Some(PassedCheck { check, status, reason: reason.map(String::from) })
    });
    TaskOutline {
        listing: task.listing().cloned(),
        counts: task.counts(),
        has_pass: task.cases().has_pass(),
        suite_case,
        budget_left: Some(task.budget_left()),
        passed_checks: passed_checks.collect(),
    }
}

fn shard_outline(run: &Run, shard: &Shard) -> ShardOutline {
    let (grant, seconds) = (shard.grant(), |time: Time| time.since(run.submitted()).as_secs_f64());
    let times = (seconds(shard.began()), shard.ended().map(seconds));
    ShardOutline {
        results: shard.answered().len(),
        is_inherited: grant.shard < run.first_own_shard(),
        was_excused: shard.excuse().is_some(),
        has_failure: shard.has_failure(),
        has_hang: shard.has_hang(),
        fault_seconds: shard.fault_seconds(),
        ..ShardOutline::new(run.plan(), grant, run.task(grant.task).listing(), shard.close(), times)
    }
}

fn without_attempts(settled: Option<Settled>) -> CaseResult {
    let Some(Settled { status, reason, blame, culprit }) = settled else {
        return CaseResult::default();
    };
    let (status, reason, blame) = (Some(status), reason.map(String::from), blame.cloned());
    CaseResult { status, reason, blame, culprit, ..CaseResult::default() }
}

fn slowness(task: &Task, case: CaseIndex) -> Option<String> {
    let forecast = task.timings().forecast().filter(|_| task.timings().slow().contains(case))?;
    let durations = task.cases().attempts(case).iter().map(|it| it.execution.seconds());
    let (took, usual) = (durations.fold(0.0, f32::max), forecast.seconds(case));
    Some(format!("slow: it took {took:.0}s, and usually takes {usual:.3}s"))
}

fn settled(task: &Task, case: CaseIndex) -> Option<Settled<'_>> {
    if let Some(mut settled) = task.cases().settled(case) {
        settled.reason = settled.reason.or_else(|| slowness(task, case).map(Into::into));
        return Some(settled);
    }
    if !task.is_over() {
        return None;
    }
    let why = task.cases().why_given_up(case).or(task.halt_reason()).unwrap_or("it was never run");
    let mut executions = task.cases().attempts(case).iter().map(|attempt| &attempt.execution);
    let reason = match executions.rfind(|it| it.outcome().is_failure()).and_then(|it| it.reason()) {
        Some(failure) => format!("{failure} (not judged: {why})"),
        None => why.to_owned(),
    };
    Some(Settled::plain(Status::NotRun, Some(reason)))
}

fn attempt_results(run: &Run, task: TaskIndex, subject: Subject) -> Vec<AttemptResult> {
    let attempts = run.task(task).attempts(subject).iter().zip(run.evidence(task, subject));
    let results = attempts.map(|(attempt, evidence)| AttemptResult {
        shard: attempt.shard,
        execution: attempt.execution.clone(),
        uncounted: !evidence.counts(),
        caveat: match evidence.weight {
            Weight::Inherited => Some("from the run that this one retries".to_owned()),
            _ if attempt.execution.why_unsupported().is_some() => None,
            weight => weight.excuse().map(|why| format!("not counted, since {why}")),
        },
    });
    results.collect()
}
