//! The gate: whether a run is as good as its baseline, and has shown all that it must.

mod changes;
mod compare;
mod sample;
mod speed;
mod support;

use std::collections::BTreeMap;

use gfxfarm_jobs::job::{CasePattern, GateRules};
use gfxfarm_jobs::report::{Counts, SUITE_CASE, Verdict};
use gfxfarm_jobs::target::Target;
use gfxfarm_jobs::text::{count, list};
use gfxfarm_jobs::wire::{Change, GateReport, GateTarget, Place, RunSummary};

use self::changes::Tally;
pub use self::compare::compare;
pub use self::sample::{SAMPLE_SUFFIX, Sample};
pub use self::speed::{Again, Suspects, suspects};
pub use self::support::support_matrix;
use super::{Results, Scorecard, Time};

pub struct Gate<'a> {
    pub run: &'a Results,
    /// Its terms hold the rules that it was accepted under.
    pub baseline: Option<&'a Results>,
    pub rules: &'a GateRules,
    pub now: Time,
}

/// A report with no verdict and no findings.
pub fn undecided(summary: &RunSummary) -> GateReport {
    GateReport {
        run: summary.run.clone(),
        job: summary.job.clone(),
        baseline: None,
        verdict: None,
        reasons: Vec::new(),
        notes: Vec::new(),
        targets: Vec::new(),
        changes: BTreeMap::new(),
        known_issues: Vec::new(),
        measurements: Vec::new(),
        support: Vec::new(),
    }
}

fn requires(rules: &GateRules, card: &Scorecard, target: usize) -> bool {
    let (target, report) = &card.targets[target];
    report.required || rules.require.iter().any(|wanted| wanted.covers(target))
}

impl Gate<'_> {
    pub fn decide(&self, suspects: &[Suspects], again: &Again) -> GateReport {
        let card = &self.run.card;
        let mut tally = Tally::new(self);
        tally.count_cases();
        tally.count_slowdowns(suspects, again);

        let mut targets = Vec::new();
        for (index, (target, report)) in card.targets.iter().enumerate() {
            let required = requires(self.rules, card, index);
            let gated = tally.judge(index, target, required, self.doubts(index));
            targets.push(GateTarget { counts: report.counts, ..gated });
        }
        // The baseline's targets that this run lacks come after its own.
        for (index, (target, required)) in (targets.len()..).zip(&tally.lost_targets) {
            targets.push(tally.judge(index, target, *required, Vec::new()));
        }
        targets.extend(self.uncovered());

        let required = targets.iter().filter(|target| target.required);
        let mut verdict = required.map(|target| target.verdict).max();
        let (mut reasons, mut notes) = (Vec::new(), self.notes());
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
        for suite in self.unplaced_suites() {
            reasons.push(format!("the suite {suite} ran on no target"));
            verdict = verdict.max(Some(Verdict::Inconclusive));
        }
        notes.append(&mut tally.notes);
        GateReport {
            baseline: self.baseline.map(|baseline| baseline.card.summary.run.clone()),
            verdict,
            reasons,
            notes,
            support: support_matrix(card, self.rules, &targets),
            targets,
            known_issues: tally.issue_reports(),
            changes: tally.changes,
            ..undecided(&card.summary)
        }
    }

    /// What the target has not shown, whatever became of its failures.
    fn doubts(&self, index: usize) -> Vec<String> {
        let card = &self.run.card;
        let report = &card.targets[index].1;
        let mut doubts = card.doubts[index].clone();
        // Failing as it did in the baseline, or under a known issue, such a suite would look well.
        for sheet in card.sheets_of(index).filter(|it| it.listing.is_none() && it.counts.failed > 0)
        {
            doubts.push(format!("no case of {} ran", sheet.place.suite));
        }
        if card.drill {
            doubts.push("a drill is no evidence".to_owned());
        }
        if !report.unconfirmed.is_empty() {
            let volunteers = list(&report.unconfirmed);
            doubts.push(format!("no independent machine confirmed the results of {volunteers}"));
        }
        if doubts.is_empty() && !card.sheets_of(index).any(|sheet| sheet.has_pass) {
            doubts.push("no case passed".to_owned());
        }
        doubts
    }

    /// The required targets that the run has no work for, and so no word on.
    fn uncovered(&self) -> Vec<GateTarget> {
        let card = &self.run.card;
        let named = card.terms.named.iter().filter(|it| it.required).map(|it| &it.target);
        let mut missing = Vec::from_iter(named.chain(&self.rules.require).filter_map(|wanted| {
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
        };
        missing.into_iter().map(uncovered).collect()
    }

    fn unplaced_suites(&self) -> impl Iterator<Item = &String> {
        let card = &self.run.card;
        card.terms.needed.iter().filter(|&suite| {
            let nowhere =
                Place { suite: suite.clone(), variant: None, target: "any".into(), pool: None };
            let accepts = |it: &CasePattern| it.applies_to(&nowhere) && it.matches(SUITE_CASE);
            !card.sheets.iter().any(|sheet| sheet.place.suite == *suite)
                && !self.rules.accept_missing.iter().any(accepts)
        })
    }

    fn notes(&self) -> Vec<String> {
        let card = &self.run.card;
        let mut notes = card.notes.clone();
        match self.baseline.map(|baseline| &baseline.card) {
            None => notes.push("there is no baseline, so every failure is new".to_owned()),
            Some(other) if other.summary.job != card.summary.job || other.set != card.set => {
                notes.push("the baseline is of another job, or had other variables".to_owned());
            }
            Some(_) => {}
        }
        let mut arches = card.targets.iter().filter_map(|(target, _)| target.arch.as_ref());
        if arches.all(|arch| arch.is_cpu()) {
            notes.push("the run used no GPU, and so says nothing about one".to_owned());
        }
        notes
    }
}

impl Tally<'_> {
    fn judge(
        &self,
        index: usize,
        target: &Target,
        required: bool,
        mut doubts: Vec<String>,
    ) -> GateTarget {
        if self.unaccepted.contains(&index) {
            doubts.push("it fails as in the baseline, which did not require it".to_owned());
        }
        let changes = self.by_target.iter().filter(|((its, _), _)| *its == index);
        let changes = changes.map(|(&(_, change), &cases)| (change, cases));
        let grave = changes.filter(|(change, _)| change.verdict() != Verdict::Passed);
        let doubted = if doubts.is_empty() { Verdict::Passed } else { Verdict::Inconclusive };
        let describe = |(change, cases): (Change, u64)| {
            format!("{} {}", count(cases, "case"), change.describe())
        };
        GateTarget {
            target: target.to_string(),
            required,
            verdict: grave.clone().map(|(change, _)| change.verdict()).fold(doubted, Verdict::max),
            reasons: grave.map(describe).chain(doubts).collect(),
            counts: Counts::default(),
        }
    }
}
