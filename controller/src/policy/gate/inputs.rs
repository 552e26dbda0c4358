//! What the gate decides on.

use gfxfarm_jobs::job::GateRules;

use crate::policy::model::Time;
use crate::policy::results::{Results, Scorecard};

pub struct Gate<'a> {
    pub run: &'a Results,
    /// Its gate settings hold the rules that it was accepted under.
    pub baseline: Option<&'a Results>,
    pub rules: &'a GateRules,
    pub now: Time,
}

pub fn requires(rules: &GateRules, card: &Scorecard, target: usize) -> bool {
    let (target, report) = &card.targets[target];
    report.required || rules.require.iter().any(|wanted| wanted.covers(target))
}
