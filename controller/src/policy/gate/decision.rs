//! The gate's verdict on each target and on the run, with its reasons.

use std::collections::{BTreeMap, BTreeSet};

use gfxfarm_jobs::job::CasePattern;
use gfxfarm_jobs::report::{Answer, Counts, SUITE_CASE, Verdict};
use gfxfarm_jobs::text::list;
use gfxfarm_jobs::wire::{FailureCause, GateReport, GateTarget, Place, RunSummary};

use super::causes::Cause;
use super::changes::Tally;
use super::control::Control;
use super::inputs::Gate;
use super::speed::{SecondTiming, Suspects};
use super::support::support_matrix;
use crate::policy::plan::no_case_matches;

const MAX_LISTED_CAUSES: usize = 100;

/// A report with no verdict and no findings.
pub fn undecided(summary: &RunSummary) -> GateReport {
    GateReport {
        run: summary.run.clone(),
        job: summary.job.clone(),
        tags: summary.tags.clone(),
        baseline: None,
        baseline_builds: Vec::new(),
        verdict: None,
        reasons: Vec::new(),
        notes: Vec::new(),
        targets: Vec::new(),
        changes: BTreeMap::new(),
        known_issues: Vec::new(),
        measurements: Vec::new(),
        listing: None,
        support: Vec::new(),
        causes: Vec::new(),
        controls: Vec::new(),
        awaits_control: false,
        bisections: Vec::new(),
    }
}

/// By cause, the largest first.
pub fn new_failures(gate: &Gate) -> Vec<Cause> {
    let mut tally = Tally::new(gate, BTreeSet::new());
    if gate.run.card.summary.counts.failed > 0 {
        tally.count_cases();
    }
    tally.into_causes()
}

pub fn decide(
    gate: &Gate,
    (causes, control): (&[Cause], &Control),
    (suspects, again): (&[Suspects], &SecondTiming),
) -> GateReport {
    let card = &gate.run.card;
    let answers = causes.iter().map(|it| (it, control.answer(it, gate.run, gate.baseline)));
    let answers = Vec::from_iter(answers);
    let machines = answers.iter().filter(|(_, blame)| blame.answer == Answer::Machine);
    let mut tally = Tally::new(gate, machines.map(|(cause, _)| &cause.key).collect());
    tally.count_cases();
    tally.count_slowdowns(suspects, again);

    let mut targets = Vec::new();
    for (index, (target, report)) in card.targets.iter().enumerate() {
        let gated = tally.judge(index, target, tally.requires(index), doubts(gate, index));
        targets.push(GateTarget { counts: report.counts, ..gated });
    }
    targets.extend(tally.judge_lost_targets());
    targets.extend(uncovered(gate));

    let required = targets.iter().filter(|target| target.required);
    let mut verdict = required.map(|target| target.verdict).max();
    let (mut reasons, mut notes) = (Vec::new(), notes(gate));
    for GateTarget { target, required, reasons: own, .. } in &targets {
        let (list, remark) =
            if *required { (&mut reasons, "") } else { (&mut notes, " (not required)") };
        list.extend(own.iter().map(|reason| format!("{target}{remark}: {reason}")));
    }
    let on_devices = card.targets.iter().zip(&targets).filter(|((it, _), _)| it.arch.is_some());
    if !on_devices.into_iter().any(|(_, gated)| gated.required) {
        reasons.push("no required target ran on a device".to_owned());
        verdict = verdict.max(Some(Verdict::Inconclusive));
    }
    for pattern in unmatched_patterns(gate) {
        reasons.push(no_case_matches(&pattern));
        verdict = verdict.max(Some(Verdict::Inconclusive));
    }
    for suite in unplaced_suites(gate) {
        reasons.push(format!("the suite {suite} ran on no target"));
        verdict = verdict.max(Some(Verdict::Inconclusive));
    }
    notes.extend_from_slice(tally.notes());
    let causes = answers.iter().take(MAX_LISTED_CAUSES).map(|(cause, blame)| FailureCause {
        place: card.tasks[cause.key.task].place.clone(),
        cause: cause.heading.to_string(),
        cases: cause.cases,
        example: cause.first_case.clone(),
        blame: blame.clone(),
    });
    GateReport {
        causes: causes.collect(),
        baseline: gate.baseline.map(|baseline| baseline.card.summary.run.clone()),
        baseline_builds: gate.baseline.map_or(Vec::new(), |it| it.card.summary.tags.builds.clone()),
        verdict,
        reasons,
        notes,
        support: support_matrix(card, gate.rules, &targets),
        targets,
        known_issues: tally.issue_reports(),
        changes: tally.into_changes(),
        ..undecided(&card.summary)
    }
}

/// What the target has not shown, whatever became of its failures.
fn doubts(gate: &Gate, index: usize) -> Vec<String> {
    let card = &gate.run.card;
    let report = &card.targets[index].1;
    let mut doubts = card.doubts[index].clone();
    // Failing as it did in the baseline, or under a known issue, such a suite would look well.
    for task in card.tasks_of(index).filter(|it| it.listing.is_none() && it.counts.failed > 0) {
        doubts.push(format!("no case of {} ran", task.place.suite));
    }
    if card.drill {
        doubts.push("a drill is no evidence".to_owned());
    }
    if !report.unconfirmed.is_empty() {
        let volunteers = list(&report.unconfirmed);
        doubts.push(format!("no independent machine confirmed the results of {volunteers}"));
    }
    if doubts.is_empty() && !card.tasks_of(index).any(|task| task.has_pass) {
        doubts.push("no case passed".to_owned());
    }
    doubts
}

/// The required targets that the run has no work for, and so says nothing about.
fn uncovered(gate: &Gate) -> Vec<GateTarget> {
    let card = &gate.run.card;
    let named = card.gate.named.iter().filter(|it| it.required).map(|it| &it.target);
    let required = gate.rules.require.iter().filter(|_| gate.selection().is_none());
    let mut missing = Vec::from_iter(named.chain(required).filter_map(|wanted| {
        let is_covered = card.targets.iter().any(|(own, _)| wanted.covers(own));
        (!is_covered).then(|| wanted.to_string())
    }));
    missing.sort();
    missing.dedup();
    let uncovered = |target| GateTarget {
        target,
        required: true,
        verdict: Verdict::Inconclusive,
        reasons: vec!["nothing ran on such a device".to_owned()],
        counts: Counts::default(),
        excused: 0,
    };
    missing.into_iter().map(uncovered).collect()
}

fn unmatched_patterns(gate: &Gate) -> Vec<String> {
    let names = || (0..gate.run.scores.len()).flat_map(|task| gate.run.cases(task));
    let patterns = gate.selection().into_iter().flat_map(|selection| &selection.patterns);
    let unmatched = patterns.filter(|pattern| !names().any(|(name, _)| pattern.matches(name)));
    unmatched.map(ToString::to_string).collect()
}

fn unplaced_suites<'a>(gate: &Gate<'a>) -> impl Iterator<Item = &'a String> {
    let card = &gate.run.card;
    card.gate.needed.iter().filter(|&suite| {
        let nowhere =
            Place { suite: suite.clone(), variant: None, target: "any".into(), pool: None };
        let accepts = |it: &CasePattern| it.applies_to(&nowhere) && it.matches(SUITE_CASE);
        !card.tasks.iter().any(|task| task.place.suite == *suite)
            && !gate.rules.accept_missing.iter().any(accepts)
    })
}

fn notes(gate: &Gate) -> Vec<String> {
    let card = &gate.run.card;
    let mut notes = card.notes.clone();
    match gate.baseline.map(|baseline| &baseline.card) {
        None => notes.push("there is no baseline, so every failure is new".to_owned()),
        Some(other) if other.summary.job != card.summary.job || other.set != card.set => {
            notes.push("the baseline is of another job, or had other variables".to_owned());
        }
        Some(_) => {}
    }
    if let Some(suite) = gate.baseline.and_then(|it| card.suite_run_less_in(&it.card)) {
        notes.push(format!(
            "some of {suite} did not run in the baseline, and is compared with nothing"
        ));
    }
    let mut arches = card.targets.iter().filter_map(|(target, _)| target.arch.as_ref());
    if arches.all(|arch| arch.is_cpu()) {
        notes.push("the run used no GPU, and so says nothing about one".to_owned());
    }
    notes
}
