//! The little of a run that its page shows. Its size has limits that do not depend on the run's.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::job::Vars;
use gfxfarm_jobs::report::causes::{Group, groups};
use gfxfarm_jobs::report::{CaseReport, Report, Status, TargetReport};
use gfxfarm_jobs::result::CaseIndex;
use gfxfarm_jobs::suite::Listing;
use serde::{Deserialize, Serialize};

use super::task::Task;
use super::timeline::Timeline;
use super::{Listings, Run, Time};

pub const MAX_FINDINGS: usize = 100;
const MAX_CAUSES: usize = 60;
/// For each target a cause keeps the first number of cases, and up to the second while the
/// overview has fewer than the third.
const FEW_CASES: u64 = 3;
const MANY_CASES: u64 = 100;
const CASES_IN_ALL: usize = 1000;
/// An open run is looked at while everything else waits, so only this many of its cases are.
const SAMPLED_CASES: usize = 5000;

#[derive(Serialize, Deserialize)]
pub struct Overview {
    /// Its `cases` are a few of those that have failed an attempt and are still undecided.
    pub report: Report,
    pub set: Vars,
    pub causes: Vec<Cause>,
    pub timeline: Timeline,
}

/// Cases with the same status for the same reason.
#[derive(Serialize, Deserialize)]
pub struct Cause {
    pub status: Status,
    pub text: String,
    /// How many on each target.
    pub counts: BTreeMap<String, u64>,
    pub examples: Vec<CaseReport>,
}

/// What the pages that span many runs need of each.
#[derive(Default, Serialize, Deserialize)]
pub struct Headline {
    pub targets: Vec<TargetReport>,
    /// How many results each volunteer has sent.
    pub credits: BTreeMap<String, u64>,
}

/// Where a name is in each listing. Searching takes a while, so it is done away from the desk.
pub struct Whereabouts {
    name: String,
    listed: BTreeMap<Digest, CaseIndex>,
    /// The listings, cut down to their skips of that name.
    skipped: Listings,
}

impl Whereabouts {
    pub fn of(name: String, listings: &Listings) -> Whereabouts {
        let listed =
            listings.iter().filter_map(|(digest, it)| Some((*digest, it.index_of(&name)?)));
        let skipped = listings.iter().map(|(digest, listing)| {
            let skipped = listing.skipped.iter().filter(|(other, _)| *other == name).cloned();
            (*digest, Arc::new(Listing { skipped: skipped.collect(), ..Listing::default() }))
        });
        Whereabouts { listed: listed.collect(), skipped: skipped.collect(), name }
    }
}

impl Run {
    pub fn headline(&self) -> Headline {
        let mut credits = BTreeMap::new();
        for shard in &self.ledger.shards[self.first_shard as usize..] {
            if let Some(volunteer) = &shard.grant.profile.volunteer {
                *credits.entry(volunteer.clone()).or_default() += shard.answered.len();
            }
        }
        Headline { targets: self.target_reports(&[]), credits }
    }

    /// `report` is this run's, whole or from [`Run::sampled_report`].
    pub fn overview(&self, report: &mut Report) -> Overview {
        let cases = std::mem::take(&mut report.cases);
        let undecided = cases.iter().filter(|case| case.status.is_none());
        let undecided = undecided.take(MANY_CASES as usize).map(abridged).collect();
        let mut room = CASES_IN_ALL;
        let overview = Overview {
            report: Report { cases: undecided, ..report.clone() },
            set: self.plan.set.clone(),
            causes: groups(&cases).iter().take(MAX_CAUSES).map(|it| cause(it, &mut room)).collect(),
            timeline: self.timeline(report.seconds),
        };
        report.cases = cases;
        overview
    }

    /// Those that [`Run::sampled_report`] needs.
    pub fn listings_with_trouble(&self) -> HashSet<Digest> {
        let troubled = self.tasks.iter().filter(|task| sample(task).next().is_some());
        troubled.filter_map(|task| Some(task.listing.as_ref()?.digest)).collect()
    }

    /// A report with only the first of each suite's notable cases.
    pub fn sampled_report(&self, listings: &Listings, now: Time) -> Report {
        let mut report = self.report(&Listings::new(), &[], now);
        let troubled = self.tasks.iter().filter(|task| sample(task).next().is_some());
        let share = SAMPLED_CASES / troubled.count().max(1);
        for (index, task) in self.tasks.iter().enumerate() {
            let Some(listing) = task.listing.as_ref().and_then(|it| listings.get(&it.digest))
            else {
                continue;
            };
            let unconfirmed = self.unconfirmed(index);
            report.cases.extend(sample(task).take(share).filter_map(|case| {
                Some(self.listed_case(index, case, listing.names.get(case as usize)?, &unconfirmed))
            }));
        }
        report
    }

    pub fn cases_at(&self, Whereabouts { name, listed, skipped }: &Whereabouts) -> Vec<CaseReport> {
        let found = self.tasks.iter().enumerate().filter_map(|(index, task)| {
            Some(self.listed_case(
                index,
                *listed.get(&task.listing.as_ref()?.digest)?,
                name,
                &self.unconfirmed(index),
            ))
        });
        found.chain(self.cases(skipped, |other, _| other == name)).collect()
    }
}

/// The cases with a story, and then those that will never run.
fn sample(task: &Task) -> impl Iterator<Item = CaseIndex> {
    let (cases, counts) = (&task.cases, task.cases.counts);
    let end = if task.is_over() && counts.settled() < counts.total { cases.len() } else { 0 };
    let untried = (0..end).filter(|&case| cases.attempts(case).is_empty());
    cases.troubles().keys().copied().chain(untried)
}

fn cause(group: &Group, room: &mut usize) -> Cause {
    let (mut counts, mut examples) = (BTreeMap::new(), Vec::new());
    for case in &group.cases {
        let count = counts.entry(case.target.clone()).or_default();
        *count += 1;
        if *count <= FEW_CASES || (*count <= MANY_CASES && *room > 0) {
            *room = room.saturating_sub(1);
            examples.push(abridged(case));
        }
    }
    Cause { status: group.status, text: group.cause.clone(), counts, examples }
}

fn abridged(case: &CaseReport) -> CaseReport {
    let mut case = case.clone();
    case.findings.truncate(MAX_FINDINGS);
    case
}
