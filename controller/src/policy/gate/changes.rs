//! Sorts each case by how it differs from the baseline.

use std::collections::{BTreeMap, BTreeSet};
use std::time::UNIX_EPOCH;

use gfxfarm_jobs::job::CasePattern;
use gfxfarm_jobs::report::{Counts, SUITE_CASE, Status, Verdict};
use gfxfarm_jobs::target::Target;
use gfxfarm_jobs::text::{count, list};
use gfxfarm_jobs::wire::{Change, Changed, ChangedCase, GateTarget, IssueReport, Place};

use super::causes::{Cause, CauseKey, Causes};
use super::inputs::{Gate, requires};
use super::speed::{SecondTiming, Suspects, describe};
use crate::policy::model::Time;
use crate::policy::results::{Pair, Results, Score, paired};

const MAX_LISTED: usize = 1000;

pub struct Tally<'a> {
    gate: &'a Gate<'a>,
    issues: Vec<(CasePattern, IssueReport)>,
    changes: BTreeMap<Change, Changed>,
    /// Counts by position among the run's targets and then `lost_targets`.
    by_target: BTreeMap<(usize, Change), u64>,
    /// The baseline's targets that the run lacks, and whether each was required.
    lost_targets: Vec<(Target, bool)>,
    /// For each target, see [`GateTarget::excused`].
    excused: BTreeMap<usize, u64>,
    /// Optional targets with old failures, which nobody has had to accept.
    unaccepted: BTreeSet<usize>,
    /// The targets at which cases that the baseline required have vanished.
    depleted: BTreeSet<usize>,
    notes: Vec<String>,
    /// Cases that were timed on another kind of device than in the baseline.
    incomparable: u64,
    causes: Causes,
    /// The causes that a control has laid to a machine.
    machines: BTreeSet<&'a CauseKey>,
}

/// A task of the run, of the baseline or of both.
struct Pairing<'a> {
    place: &'a Place,
    target: usize,
    required: bool,
    was_required: bool,
    before: Option<(&'a Results, usize)>,
    after: Option<(&'a Results, usize)>,
    /// The known issues that the baseline had here.
    old_issues: Vec<CasePattern>,
}

impl Pairing<'_> {
    /// Whether failing in the baseline excuses a case. Nobody accepted an optional target's
    /// failures, and a known issue's were accepted only for as long as it stood.
    fn has_precedent(&self, name: &str) -> bool {
        (self.was_required || !self.required) && !self.old_issues.iter().any(|it| it.matches(name))
    }
}

impl<'a> Tally<'a> {
    pub fn new(gate: &'a Gate<'a>, machines: BTreeSet<&'a CauseKey>) -> Self {
        let now = UNIX_EPOCH + gate.now.since(Time(0));
        let issues = gate.rules.known_issues.iter().map(|issue| {
            let report = IssueReport {
                case: issue.case.to_string(),
                link: issue.link.to_string(),
                expires: issue.expires.to_string(),
                expired: issue.expires.is_past(now),
                counts: Counts::default(),
                now_passes: false,
            };
            (issue.pattern(), report)
        });
        Tally {
            gate,
            issues: issues.collect(),
            changes: BTreeMap::new(),
            by_target: BTreeMap::new(),
            lost_targets: Vec::new(),
            excused: BTreeMap::new(),
            unaccepted: BTreeSet::new(),
            depleted: BTreeSet::new(),
            notes: Vec::new(),
            incomparable: 0,
            causes: Causes::default(),
            machines,
        }
    }

    pub fn issue_reports(&self) -> Vec<IssueReport> {
        self.issues.iter().map(|(_, report)| report.clone()).collect()
    }

    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub fn into_causes(self) -> Vec<Cause> {
        self.causes.largest_first()
    }

    pub fn into_changes(self) -> BTreeMap<Change, Changed> {
        self.changes
    }

    /// A target on which a selection finds nothing is optional, unless that is because its cases
    /// have vanished.
    pub fn requires(&self, target: usize) -> bool {
        let (Gate { run, rules, .. }, has_selection) = (self.gate, self.gate.selection().is_some());
        let is_empty = has_selection && run.card.targets[target].1.counts.total == 0;
        requires(rules, &run.card, target) || (is_empty && self.depleted.contains(&target))
    }

    /// `index` is the target's position in the run, and `doubts` what it has failed to show.
    pub fn judge(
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
        let adverse = changes.filter(|(change, _)| change.verdict() != Verdict::Passed);
        let doubted = if doubts.is_empty() { Verdict::Passed } else { Verdict::Inconclusive };
        let describe = |(change, cases): (Change, u64)| {
            format!("{} {}", count(cases, "case"), change.describe())
        };
        GateTarget {
            target: target.to_string(),
            required,
            verdict: adverse
                .clone()
                .map(|(change, _)| change.verdict())
                .fold(doubted, Verdict::max),
            reasons: adverse.map(describe).chain(doubts).collect(),
            counts: Counts::default(),
            excused: self.excused.get(&index).copied().unwrap_or(0),
        }
    }

    /// The baseline's targets that the run lacks.
    pub fn judge_lost_targets(&self) -> impl Iterator<Item = GateTarget> {
        let lost = (self.gate.run.card.targets.len()..).zip(&self.lost_targets);
        lost.map(|(index, (target, required))| self.judge(index, target, *required, Vec::new()))
    }

    pub fn count_cases(&mut self) {
        let mut pairings = self.pairings();
        pairings.sort_by_key(|pairing| !pairing.required);
        for pairing in pairings {
            let applies = |pattern: &CasePattern| pattern.applies_to(pairing.place);
            let issues = (0..self.issues.len()).filter(|&issue| applies(&self.issues[issue].0));
            let issues = Vec::from_iter(issues);
            let accepted = self.gate.rules.accept_missing.iter().filter(|pattern| applies(pattern));
            let accepted = Vec::from_iter(accepted);
            let gate = self.gate;
            let relisted =
                gate.relisting.zip(pairing.after).and_then(|(it, (_, task))| it.cases_of(task));
            let is_asked_for =
                |name| gate.asks_for(name) && relisted.as_ref().is_none_or(|it| it.contains(name));
            let pairs = paired(pairing.before, pairing.after).into_iter();
            for pair in pairs.filter(|&(name, _, after)| after.is_some() || is_asked_for(name)) {
                let issue = self.count_under_issues(&issues, pair);
                let changes = [classify(&pairing, pair, issue), self.solver_change(pair)];
                self.count_case(&pairing, pair, changes, &accepted);
            }
        }
        if self.incomparable > 0 {
            self.notes.push(format!(
                "no times were compared for {} that ran on another kind of device than in the baseline",
                count(self.incomparable, "case")
            ));
        }
    }

    fn count_case(
        &mut self,
        pairing: &Pairing,
        pair @ (name, _, after): Pair,
        changes: [Option<(Change, Option<String>)>; 2],
        accepted: &[&CasePattern],
    ) {
        let is_missing = after.is_none_or(|score| score.status == Status::Skipped);
        let is_accepted = is_missing && accepted.iter().any(|pattern| pattern.matches(name));
        let mut is_excused = is_accepted;
        for (change, detail) in changes.into_iter().flatten() {
            let change = match change {
                Change::Vanished | Change::NewlySkipped if is_accepted => Change::AcceptedMissing,
                Change::NewFailure | Change::ChangedFailure => {
                    let is_machines = self.count_under_cause(pairing, pair);
                    if is_machines { Change::MachineFailure } else { change }
                }
                change => change,
            };
            if change == Change::OldFailure && !pairing.was_required {
                self.unaccepted.insert(pairing.target);
            }
            if change == Change::Vanished && pairing.was_required {
                self.depleted.insert(pairing.target);
            }
            is_excused |= matches!(change, Change::OldFailure | Change::KnownFailure);
            self.add(pairing.target, pairing.place, name, change, detail);
        }
        if is_excused {
            *self.excused.entry(pairing.target).or_default() += 1;
        }
    }

    pub fn count_slowdowns(&mut self, suspects: &[Suspects], again: &SecondTiming) {
        for (position, group) in suspects.iter().enumerate() {
            let task = &self.gate.run.card.tasks[group.tasks[1]];
            for (name, change, detail) in group.judge(position, again, &self.gate.rules.performance)
            {
                self.add(task.target, &task.place, name, change, Some(detail));
            }
            if group.left_out > 0 {
                let (worst, rest) = (group.cases.len(), group.left_out);
                self.notes.push(format!(
                    "{}: the {worst} worst suspected slowdowns stand for {rest} lesser ones",
                    task.place
                ));
            }
        }
    }

    fn pairings(&mut self) -> Vec<Pairing<'a>> {
        let Gate { run, baseline, rules, .. } = self.gate;
        let mut pairings = Vec::new();
        for (index, task) in run.card.tasks.iter().enumerate() {
            let before = baseline.and_then(|it| Some((it, run.card.counterpart(index, &it.card)?)));
            let was_required = before.is_some_and(|(Results { card, .. }, task)| {
                requires(&card.gate.rules, card, card.tasks[task].target)
            });
            let old_issues = baseline.iter().flat_map(|it| &it.card.gate.rules.known_issues);
            let old_issues = old_issues.map(|issue| issue.pattern());
            pairings.push(Pairing {
                place: &task.place,
                target: task.target,
                required: requires(rules, &run.card, task.target),
                was_required,
                before,
                after: Some((run, index)),
                old_issues: old_issues.filter(|it| it.applies_to(&task.place)).collect(),
            });
        }
        let Some(baseline) = baseline else { return pairings };
        for (index, task) in baseline.card.tasks.iter().enumerate() {
            let old_target = &baseline.card.targets[task.target].0;
            // Work that waited in vain for a device did not run, which is said elsewhere.
            let never_ran = run.card.tasks.iter().any(|own| {
                let is_awaited = run.card.targets[own.target].0.covers(old_target);
                own.listing.is_none() && own.place.suite == task.place.suite && is_awaited
            });
            let is_paired = baseline.card.counterpart(index, &run.card).is_some();
            if never_ran || is_paired || !self.gate.asks_for_task(baseline, index) {
                continue;
            }
            let own = run.card.targets.iter().position(|(_, it)| it.target == task.place.target);
            let required = match own {
                Some(own) => requires(rules, &run.card, own),
                None => requires(rules, &baseline.card, task.target),
            };
            pairings.push(Pairing {
                place: &task.place,
                target: own.unwrap_or_else(|| self.add_lost_target(old_target, required)),
                required,
                was_required: requires(rules, &baseline.card, task.target),
                before: Some((baseline, index)),
                after: None,
                old_issues: Vec::new(),
            });
        }
        pairings
    }

    fn add_lost_target(&mut self, target: &Target, required: bool) -> usize {
        let known = self.lost_targets.iter().position(|(lost, _)| lost == target);
        let position = known.unwrap_or(self.lost_targets.len());
        if known.is_none() {
            self.lost_targets.push((target.clone(), required));
        }
        self.gate.run.card.targets.len() + position
    }

    /// Counts the case under each of these issues that it matches, and gives the most lenient.
    fn count_under_issues(
        &mut self,
        issues: &[usize],
        (name, _, after): Pair,
    ) -> Option<&IssueReport> {
        let status = after?.status;
        let mut matching = issues.to_vec();
        matching.retain(|&issue| self.issues[issue].0.matches(name));
        matching.iter().for_each(|&issue| self.issues[issue].1.counts.add(Some(status), 1));
        matching.into_iter().map(|issue| &self.issues[issue].1).min_by_key(|issue| issue.expired)
    }

    /// Takes a new failure, and tells whether a control has laid it to a machine.
    fn count_under_cause(&mut self, pairing: &Pairing, (name, before, after): Pair) -> bool {
        let note = after.and_then(|score| score.note.as_ref());
        let Some(((_, task), note)) = pairing.after.zip(note) else { return false };
        let Some(failure) = &note.failure else { return false };
        let key = CauseKey::of(task, pairing.before.map(|(_, task)| task).zip(before), failure);
        let is_machines = self.machines.contains(&key);
        self.causes.add(key, name, failure, &note.failed_on);
        is_machines
    }

    fn solver_change(&mut self, (_, before, after): Pair) -> Option<(Change, Option<String>)> {
        let (pool, before) = self.gate.baseline?.card.timed(before?)?;
        let (other_pool, after) = self.gate.run.card.timed(after?)?;
        self.incomparable += u64::from(pool != other_pool);
        let (old, new) = (before.solver.as_ref()?, after.solver.as_ref()?);
        (pool == other_pool && old != new).then(|| {
            let times = describe([before.kernel_ms, after.kernel_ms]);
            (Change::SolverChanged, Some(format!("{old} became {new}; {times}")))
        })
    }

    fn add(
        &mut self,
        target: usize,
        place: &Place,
        name: &str,
        change: Change,
        detail: Option<String>,
    ) {
        *self.by_target.entry((target, change)).or_default() += 1;
        let changed = self.changes.entry(change).or_default();
        changed.count += 1;
        if changed.cases.len() < MAX_LISTED {
            changed.cases.push(ChangedCase { place: place.clone(), name: name.to_owned(), detail });
        }
    }
}

fn classify(
    pairing: &Pairing,
    (name, before, after): Pair,
    issue: Option<&IssueReport>,
) -> Option<(Change, Option<String>)> {
    let was = before.map(|score| score.status);
    let reason = after.and_then(Score::reason).map(String::from);
    let was_listed = pairing.after.map(|(run, task)| run.card.tasks[task].listing.is_some());
    let change = match (was, after.map(|score| score.status), issue) {
        (_, Some(Status::Failed), Some(issue)) => {
            let change = if issue.expired { Change::ExpiredIssue } else { Change::KnownFailure };
            return Some((change, Some(format!("{}, until {}", issue.link, issue.expires))));
        }
        (Some(Status::Failed), Some(Status::Failed), _) if pairing.has_precedent(name) => {
            let changed = before.zip(after).filter(|(old, new)| new.fails_otherwise_than(old));
            let Some((old, new)) = changed else { return Some((Change::OldFailure, reason)) };
            let (old, new, reason) = (list(old.kinds()), list(new.kinds()), list(reason));
            return Some((
                Change::ChangedFailure,
                Some(format!("{old} then, {new} now: {reason}")),
            ));
        }
        (_, Some(Status::Failed), _) => Change::NewFailure,
        (_, Some(Status::Flaky), _) => Change::Flaky,
        (Some(Status::Failed), Some(Status::Passed), _) => Change::Fixed,
        (Some(Status::Passed | Status::Flaky | Status::Failed), Some(Status::Skipped), _) => {
            Change::NewlySkipped
        }
        // The suite's own case is there only when a check of the suite has failed.
        (Some(Status::Failed), None, _) if name == SUITE_CASE && was_listed == Some(true) => {
            Change::Fixed
        }
        (Some(_), None, _) if name != SUITE_CASE && was_listed != Some(false) => Change::Vanished,
        _ => return None,
    };
    Some((change, reason))
}
