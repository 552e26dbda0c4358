//! What the gate decides on.

use gfxfarm_jobs::job::GateRules;
use gfxfarm_jobs::wire::RunSelection;

use super::relisting::Relisting;
use crate::policy::model::Time;
use crate::policy::results::{Results, Scorecard};

pub struct Gate<'a> {
    pub run: &'a Results,
    /// Its gate settings hold the rules that it was accepted under.
    pub baseline: Option<&'a Results>,
    pub rules: &'a GateRules,
    pub now: Time,
    pub relisting: Option<&'a Relisting>,
}

impl<'a> Gate<'a> {
    pub fn new(
        run: &'a Results,
        baseline: Option<&'a Results>,
        rules: &'a GateRules,
        now: Time,
    ) -> Self {
        Gate { run, baseline, rules, now, relisting: None }
    }

    pub fn selection(&self) -> Option<&RunSelection> {
        self.run.card.summary.tags.selection.as_ref()
    }

    /// Whether the run was to have this case of the baseline's.
    pub fn asks_for(&self, case: &str) -> bool {
        self.selection().is_none_or(|selection| selection.has_case(case))
    }

    /// Whether the run was to have any of a baseline's task that it has no counterpart of.
    pub fn asks_for_task(&self, baseline: &Results, task: usize) -> bool {
        let Some(selection) = self.selection() else { return true };
        let (card, its) = (&self.run.card, &baseline.card.tasks[task]);
        let is_on_device = card.targets.iter().any(|(_, own)| own.target == its.place.target)
            && its.place.pool.as_ref().is_none_or(|it| card.devices.iter().any(|own| own.1 == *it));
        selection.has_suite(&its.place.suite)
            && selection.has_target(&baseline.card.targets[its.target].0)
            && (selection.devices.is_empty() || is_on_device)
            && baseline.cases(task).any(|(name, _)| selection.has_case(name))
    }
}

pub fn requires(rules: &GateRules, card: &Scorecard, target: usize) -> bool {
    let (target, report) = &card.targets[target];
    let is_unselected = card.summary.tags.selection.is_some() && report.counts.total == 0;
    report.required || (!is_unselected && rules.require.iter().any(|wanted| wanted.covers(target)))
}
