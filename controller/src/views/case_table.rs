//! What a run's cases can be filtered by, in columns that are far quicker to read than the cases.

use std::collections::BTreeMap;
use std::ops::Range;

use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::report::Status;
use serde::{Deserialize, Serialize};

use super::causes::{CauseId, identify_cause};
use super::name_search::NameSearch;
use crate::policy::model::{ShardNumber, TaskIndex};
use crate::policy::results::{CaseResult, Contents, Listings};

type Kind = (Option<Status>, Option<CauseId>);
/// `None` counts the undecided cases.
pub type StatusCounts = BTreeMap<Option<Status>, usize>;

#[derive(Default, Serialize, Deserialize)]
pub struct CaseTable {
    kinds: Vec<Kind>,
    /// For each case, a position in `kinds`.
    kind_of: Vec<u32>,
    /// For each case, the shard of its first attempt.
    shard_of: Vec<Option<ShardNumber>>,
    /// Each attempt that failed or was not the first: its case, its shard, and whether it failed.
    other_attempts: Vec<(u64, ShardNumber, bool)>,
    #[serde(skip)]
    kind_positions: BTreeMap<Kind, u32>,
}

/// What is `None` or false leaves no case out.
#[derive(Default)]
pub struct CaseFilter {
    pub name: NameSearch,
    pub status: Option<Option<Status>>,
    pub target: Option<String>,
    pub suite: Option<String>,
    pub cause: Option<CauseId>,
    /// `AGENT/ID`, or `AGENT` for all of its devices.
    pub device: Option<String>,
    pub shard: Option<ShardNumber>,
    /// An attempt must have failed, and on that device or in that shard if one is named.
    pub has_failed: bool,
}

pub struct Matches<'a> {
    /// As if the filter had no status.
    pub statuses: StatusCounts,
    pub total: usize,
    /// Each one's number, task and name.
    pub rows: Vec<(u64, TaskIndex, &'a str)>,
}

impl CaseTable {
    /// Takes each of the run's cases in turn.
    pub fn push(&mut self, contents: &Contents, task: TaskIndex, name: &str, case: &CaseResult) {
        let number = self.kind_of.len() as u64;
        for (position, attempt) in case.attempts.iter().enumerate() {
            let has_failed = attempt.execution.outcome().is_failure();
            if position > 0 || has_failed {
                self.other_attempts.push((number, attempt.shard, has_failed));
            }
        }
        self.shard_of.push(case.attempts.first().map(|attempt| attempt.shard));
        let report =
            (case.status >= Some(Status::Flaky)).then(|| contents.report(task, name, case.clone()));
        let kind = (case.status, report.as_ref().and_then(identify_cause).map(|(id, ..)| id));
        self.kind_of.push(*self.kind_positions.entry(kind).or_insert_with(|| {
            self.kinds.push(kind);
            self.kinds.len() as u32 - 1
        }));
    }

    /// The worst status comes first, and within it the run's own order.
    pub fn search<'a>(
        &self,
        (contents, listings): (&'a Contents, &'a Listings),
        filter: &CaseFilter,
        rows: Range<usize>,
    ) -> Matches<'a> {
        let is = |wanted: &Option<String>, own: &str| wanted.as_ref().is_none_or(|it| it == own);
        let tasks = contents
            .places()
            .map(|(suite, target)| is(&filter.suite, suite) && is(&filter.target, target));
        let (tasks, attempted) = (Vec::from_iter(tasks), self.attempted(contents, filter));
        let mut groups = BTreeMap::<_, (usize, Vec<_>)>::new();
        for (row @ (number, task, name), &kind) in contents.names(listings).zip(&self.kind_of) {
            let Some(&(status, cause)) = self.kinds.get(kind as usize) else { continue };
            if tasks[task]
                && (filter.cause.is_none() || filter.cause == cause)
                && attempted.as_ref().is_none_or(|cases| cases.get(number as usize) == Some(&true))
                && filter.name.matches(name)
            {
                let (count, first) = groups.entry(status).or_default();
                *count += 1;
                first.extend((first.len() < rows.end).then_some(row));
            }
        }
        let statuses = groups.iter().map(|(&status, &(count, _))| (status, count)).collect();
        groups.retain(|&status, _| filter.status.is_none_or(|wanted| wanted == status));
        let total = groups.values().map(|(count, _)| count).sum();
        let in_order = groups.into_values().rev().flat_map(|(_, first)| first);
        Matches { statuses, total, rows: in_order.take(rows.end).skip(rows.start).collect() }
    }

    /// For each case, whether it has such an attempt as the filter asks for, if it asks for any.
    fn attempted(&self, contents: &Contents, filter: &CaseFilter) -> Option<Vec<bool>> {
        if filter.device.is_none() && filter.shard.is_none() && !filter.has_failed {
            return None;
        }
        let is_wanted = |(shard, device): (ShardNumber, &DeviceName)| {
            let is_named = |name: &String| {
                name.eq_ignore_ascii_case(device.agent.as_str())
                    || name.eq_ignore_ascii_case(&device.to_string())
            };
            filter.shard.is_none_or(|it| it == shard) && filter.device.as_ref().is_none_or(is_named)
        };
        let shards = Vec::from_iter((0..).zip(contents.devices()).map(is_wanted));
        let is_wanted = |shard: ShardNumber| shards.get(shard as usize) == Some(&true);
        let by_first =
            self.shard_of.iter().map(|it| !filter.has_failed && it.is_some_and(is_wanted));
        let mut cases = Vec::from_iter(by_first);
        for &(number, shard, has_failed) in &self.other_attempts {
            if let Some(case) = cases.get_mut(number as usize) {
                *case |= is_wanted(shard) && (has_failed || !filter.has_failed);
            }
        }
        Some(cases)
    }
}
