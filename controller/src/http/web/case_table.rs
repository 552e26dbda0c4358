//! The table of all of a run's cases. Its whole filter is in its address.

use std::collections::BTreeSet;

use askama::Template;
use axum::Extension;
use axum::extract::{Path, Query, State};
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::causes::{cause_of, telling_attempt};
use gfxfarm_jobs::report::{AttemptReport, CaseReport, RunState, Status};
use gfxfarm_jobs::text::one_line;
use gfxfarm_jobs::wire::RunSummary;
use serde::Deserialize;

use super::page::{Page, Pager, address, given, render};
use super::session::Viewer;
use super::show::{Badged, Number, Quantity, Text};
use crate::http::state::Shared;
use crate::policy::model::Refused;
use crate::services::FoundCases;
use crate::views::{CaseFilter, NameSearch, Overview};

const UNDECIDED: &str = "undecided";
const SUGGESTED_DEVICES: usize = 500;
const CAUSE_CHARS: usize = 90;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct TableQuery {
    q: String,
    status: String,
    target: String,
    suite: String,
    cause: String,
    device: String,
    shard: String,
    /// With any value.
    failed: String,
    page: Option<usize>,
}

#[derive(Template)]
#[template(path = "cases.html")]
struct TablePage {
    viewer: Viewer,
    run: RunSummary,
    overview: Overview,
    query: TableQuery,
    found: FoundCases,
}

/// A menu's entry: its value, and its words.
type Choice = (String, String);

impl TableQuery {
    fn filter(&self) -> Result<CaseFilter, Refused> {
        let invalid =
            |what: &str, text: &str| Refused::Invalid(format!("`{}` is no {what}", text.line()));
        let status = given(&self.status).map(|text| match text.as_str() {
            UNDECIDED => Ok(None),
            _ => serde_json::from_value(text.as_str().into()).map_err(|_| invalid("status", &text)),
        });
        let cause = given(&self.cause)
            .map(|it| u64::from_str_radix(&it, 16).map_err(|_| invalid("cause", &it)));
        let shard =
            given(&self.shard).map(|it| it.parse().map_err(|_| invalid("shard's number", &it)));
        Ok(CaseFilter {
            name: NameSearch::new(&self.q)?,
            status: status.transpose()?,
            target: given(&self.target),
            suite: given(&self.suite),
            cause: cause.transpose()?,
            device: given(&self.device),
            shard: shard.transpose()?,
            has_failed: !self.failed.is_empty(),
        })
    }
}

impl TablePage {
    /// Of the first page, with this status in place of the query's.
    fn address(&self, status: &str) -> String {
        let TableQuery { q, target, suite, cause, device, shard, failed, .. } = &self.query;
        let query = [
            ("q", &**q),
            ("status", status),
            ("target", target),
            ("suite", suite),
            ("cause", cause),
            ("device", device),
            ("shard", shard),
            ("failed", failed),
        ];
        address(&format!("/runs/{}/cases", self.run.run), &query)
    }

    fn pager(&self) -> Pager {
        Pager::new(self.address(&self.query.status), self.query.page, self.found.total)
    }

    /// Worst first, each with its word in an address and its count.
    fn statuses(&self) -> impl Iterator<Item = (Option<Status>, String, u64)> {
        self.found.statuses.iter().rev().map(|(&status, &count)| {
            (status, status.map_or(UNDECIDED.to_owned(), |it| it.to_string()), count as u64)
        })
    }

    /// Each with its name, its heading, its value and its entries.
    fn menus(&self) -> [(&str, &str, &str, Vec<Choice>); 3] {
        let TableQuery { target, suite, cause, .. } = &self.query;
        let plain = |name: &String| (name.clone(), name.line());
        let targets = BTreeSet::from_iter(self.overview.report.targets.iter().map(|it| &it.target));
        let causes = self.overview.causes.iter().map(|cause| {
            let (count, status) = (cause.counts.values().sum::<u64>(), cause.status.badge().word);
            (
                format!("{:x}", cause.id()),
                format!(
                    "{} {status}: {}",
                    count.grouped(),
                    one_line(&cause.heading(), CAUSE_CHARS)
                ),
            )
        });
        let mut menus = [
            ("target", "Target", target.as_str(), Vec::from_iter(targets.into_iter().map(plain))),
            ("suite", "Suite", suite, self.found.suites.iter().map(plain).collect()),
            ("cause", "Cause", cause, causes.collect()),
        ];
        // A menu must never say "any" while the address has a filter.
        for (_, _, chosen, choices) in &mut menus {
            if !chosen.is_empty() && choices.iter().all(|(value, _)| value != chosen) {
                choices.push(plain(&chosen.to_string()));
            }
        }
        menus
    }

    fn reason(case: &CaseReport) -> Option<String> {
        let failure = || telling_attempt(case)?.reason.clone();
        cause_of(case).map(|(_, cause)| cause).or_else(|| case.reason.clone()).or_else(failure)
    }

    fn attempt(case: &CaseReport) -> Option<&AttemptReport> {
        telling_attempt(case)
            .filter(|_| case.status != Some(Status::Passed))
            .or(case.attempts.last())
    }
}

pub async fn page(
    State(services): Shared,
    Extension(viewer): Extension<Viewer>,
    Path(id): Path<RunId>,
    Query(query): Query<TableQuery>,
) -> Page {
    let run = services.store.summary(&id).await?;
    let found = services.case_search.find(&id, query.filter()?, Pager::rows(query.page));
    let (found, (overview, _)) = tokio::try_join!(found, services.results.overview(&id))?;
    render(TablePage { viewer, run, overview, query, found })
}
