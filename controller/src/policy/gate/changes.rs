//! Sorts each case by how it differs from the baseline.

use std::collections::{BTreeMap, BTreeSet};
use std::time::UNIX_EPOCH;

use gfxfarm_jobs::job::CasePattern;
use gfxfarm_jobs::report::{Counts, SUITE_CASE, Status};
use gfxfarm_jobs::target::Target;
use gfxfarm_jobs::text::count;
use gfxfarm_jobs::wire::{Change, Changed, ChangedCase, IssueReport, Place};

use super::speed::describe;
use super::{Again, Gate, Suspects, requires};
use crate::policy::scorecard::{Pair, paired};
use crate::policy::{Results, Score, Time};

const MAX_LISTED: usize = 1000;

pub struct Tally<'a> {
    gate: &'a Gate<'a>,
    issues: Vec<(CasePattern, IssueReport)>,
    pub changes: BTreeMap<Change, Changed>,
    /// Counts by position among the run's targets and then `lost_targets`.
    pub by_target: BTreeMap<(usize, Change), u64>,
    /// The baseline's targets that the run lacks, and whether each was required.
    pub lost_targets: Vec<(Target, bool)>,
    /// Optional targets with old failures, which nobody has had to accept.
    pub unaccepted: BTreeSet<usize>,
    pub notes: Vec<String>,
    /// Cases that were timed on another kind of device than in the baseline.
    incomparable: u64,
}

/// A sheet of the run, of the baseline or of both.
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
    pub fn new(gate: &'a Gate<'a>) -> Self {
        let now = UNIX_EPOCH + gate.now.since(Time(0));
        let issues = gate.rules.known_issues.iter().map(|issue| {
            let report = IssueReport {
                case: issue.case.to_string(),
                link: issue.link.to_string(),
                expires: issue.expires.to_string(),
                expired: issue.expires.is_past(now),
                counts: Counts::default(),
            };
            (issue.pattern(), report)
        });
        Tally {
            gate,
            issues: issues.collect(),
            changes: BTreeMap::new(),
            by_target: BTreeMap::new(),
            lost_targets: Vec::new(),
            unaccepted: BTreeSet::new(),
            notes: Vec::new(),
            incomparable: 0,
        }
    }

    pub fn issue_reports(&self) -> Vec<IssueReport> {
        self.issues.iter().map(|(_, report)| report.clone()).collect()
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
            for pair @ (name, ..) in paired(pairing.before, pairing.after) {
                let issue = self.consult(&issues, pair);
                let changes = [classify(&pairing, pair, issue), self.solver_change(pair)];
                for (change, detail) in changes.into_iter().flatten() {
                    let is_accepted = matches!(change, Change::Vanished | Change::NewlySkipped)
                        && accepted.iter().any(|pattern| pattern.matches(name));
                    let change = if is_accepted { Change::AcceptedMissing } else { change };
                    if change == Change::OldFailure && !pairing.was_required {
                        self.unaccepted.insert(pairing.target);
                    }
                    self.add(pairing.target, pairing.place, name, change, detail);
                }
            }
        }
        if self.incomparable > 0 {
            self.notes.push(format!(
                "no times were compared for {} that ran on another kind of device than in the baseline",
                count(self.incomparable, "case")
            ));
        }
    }

    pub fn count_slowdowns(&mut self, suspects: &[Suspects], again: &Again) {
        for (position, group) in suspects.iter().enumerate() {
            let sheet = &self.gate.run.card.sheets[group.sheets[1]];
            for (name, change, detail) in group.rule(position, again, &self.gate.rules.performance)
            {
                self.add(sheet.target, &sheet.place, name, change, Some(detail));
            }
            if group.left_out > 0 {
                let (worst, rest) = (group.cases.len(), group.left_out);
                self.notes.push(format!(
                    "{}: the {worst} worst suspected slowdowns stand for {rest} lesser ones",
                    sheet.place
                ));
            }
        }
    }

    fn pairings(&mut self) -> Vec<Pairing<'a>> {
        let Gate { run, baseline, rules, .. } = self.gate;
        let mut pairings = Vec::new();
        for (index, sheet) in run.card.sheets.iter().enumerate() {
            let before = baseline.and_then(|it| Some((it, run.card.counterpart(index, &it.card)?)));
            let was_required = before.is_some_and(|(Results { card, .. }, sheet)| {
                requires(&card.terms.rules, card, card.sheets[sheet].target)
            });
            let old_issues = baseline.iter().flat_map(|it| &it.card.terms.rules.known_issues);
            let old_issues = old_issues.map(|issue| issue.pattern());
            pairings.push(Pairing {
                place: &sheet.place,
                target: sheet.target,
                required: requires(rules, &run.card, sheet.target),
                was_required,
                before,
                after: Some((run, index)),
                old_issues: old_issues.filter(|it| it.applies_to(&sheet.place)).collect(),
            });
        }
        let Some(baseline) = baseline else { return pairings };
        for (index, sheet) in baseline.card.sheets.iter().enumerate() {
            let old_target = &baseline.card.targets[sheet.target].0;
            // Work that waited in vain for a device did not run, which is said elsewhere.
            let never_ran = run.card.sheets.iter().any(|own| {
                let is_awaited = run.card.targets[own.target].0.covers(old_target);
                own.listing.is_none() && own.place.suite == sheet.place.suite && is_awaited
            });
            if never_ran || baseline.card.counterpart(index, &run.card).is_some() {
                continue;
            }
            let own = run.card.targets.iter().position(|(_, it)| it.target == sheet.place.target);
            let required = match own {
                Some(own) => requires(rules, &run.card, own),
                None => requires(rules, &baseline.card, sheet.target),
            };
            pairings.push(Pairing {
                place: &sheet.place,
                target: own.unwrap_or_else(|| self.lose(old_target, required)),
                required,
                was_required: required,
                before: Some((baseline, index)),
                after: None,
                old_issues: Vec::new(),
            });
        }
        pairings
    }

    fn lose(&mut self, target: &Target, required: bool) -> usize {
        let known = self.lost_targets.iter().position(|(lost, _)| lost == target);
        let position = known.unwrap_or_else(|| {
            self.lost_targets.push((target.clone(), required));
            self.lost_targets.len() - 1
        });
        self.gate.run.card.targets.len() + position
    }

    /// Counts the case under each of these issues that it matches, and gives the most lenient.
    fn consult(&mut self, issues: &[usize], (name, _, after): Pair) -> Option<&IssueReport> {
        let status = after?.status;
        let matching = issues.iter().copied().filter(|&issue| {
            let (pattern, report) = &mut self.issues[issue];
            pattern.matches(name).then(|| report.counts.add(Some(status), 1)).is_some()
        });
        let matching = Vec::from_iter(matching);
        matching.into_iter().map(|issue| &self.issues[issue].1).min_by_key(|issue| issue.expired)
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
    let was_listed = pairing.after.map(|(run, sheet)| run.card.sheets[sheet].listing.is_some());
    let change = match (was, after.map(|score| score.status), issue) {
        (_, Some(Status::Failed), Some(issue)) => {
            let change = if issue.expired { Change::ExpiredIssue } else { Change::KnownFailure };
            return Some((change, Some(format!("{}, until {}", issue.link, issue.expires))));
        }
        (Some(Status::Failed), Some(Status::Failed), _) if pairing.has_precedent(name) => {
            Change::OldFailure
        }
        (_, Some(Status::Failed), _) => Change::NewFailure,
        (_, Some(Status::Flaky), _) => Change::Flaky,
        (Some(Status::Failed), Some(Status::Passed), _) => Change::Fixed,
        (Some(Status::Passed | Status::Flaky | Status::Failed), Some(Status::Skipped), _) => {
            Change::NewlySkipped
        }
        // The suite's own case is there only when it is charged.
        (Some(Status::Failed), None, _) if name == SUITE_CASE && was_listed == Some(true) => {
            Change::Fixed
        }
        (Some(_), None, _) if name != SUITE_CASE && was_listed != Some(false) => Change::Vanished,
        _ => return None,
    };
    Some((change, reason))
}
