//! Two runs, or two variants, side by side: their cases' times and statuses.

use askama::Template;
use axum::Extension;
use axum::extract::{Query, State};
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::Status;
use gfxfarm_jobs::wire::{CompareQuery, Comparison, Place, RunSummary};
use serde::Deserialize;

use super::page::{Page, Pager, address, given, render};
use super::session::Viewer;
use super::show::{Badge, Badged, Number, Quantity, Text, badge};
use crate::error::Result;
use crate::http::state::Shared;
use crate::policy::model::Refused;
use crate::services::Services;
use crate::store::{RunEntry, RunKind};
use crate::views::NameSearch;

const SUGGESTED_RUNS: u32 = 50;
const MAX_MODELS: usize = 100;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Sides {
    before: String,
    after: String,
    before_variant: String,
    after_variant: String,
    /// One suite on one target.
    origin: String,
    q: String,
    page: Option<usize>,
}

#[derive(Template)]
#[template(path = "compare.html")]
struct ComparePage {
    viewer: Viewer,
    query: Sides,
    recent: Vec<RunEntry>,
    /// Once both are named.
    compared: Option<([RunSummary; 2], Comparison)>,
}

impl ComparePage {
    fn address(&self, origin: &str) -> String {
        let Sides { before, after, before_variant, after_variant, q, .. } = &self.query;
        let query = [
            ("before", &**before),
            ("after", after),
            ("before_variant", before_variant),
            ("after_variant", after_variant),
            ("origin", origin),
            ("q", q),
        ];
        address("/compare", &query)
    }

    /// The tables of times and of statuses turn their pages together.
    fn pager(&self, comparison: &Comparison) -> Pager {
        let total = comparison.cases.len().max(comparison.statuses.len());
        Pager::new(self.address(&self.query.origin), self.query.page, total)
    }

    fn on_this_page<'a, T>(&self, rows: &'a [T]) -> &'a [T] {
        let wanted = Pager::rows(self.query.page);
        &rows[wanted.start.min(rows.len())..wanted.end.min(rows.len())]
    }

    /// In the later side, unless only the earlier one has it.
    fn case_address(&self, place: &Place, name: &str, is_gone: bool) -> String {
        let Sides { before, after, before_variant, after_variant, .. } = &self.query;
        let (run, variant) =
            if is_gone { (before, before_variant) } else { (after, after_variant) };
        let origin = Place { variant: given(variant).or(place.variant.clone()), ..place.clone() };
        address(
            &format!("/runs/{}/case", run.trim()),
            &[("name", name), ("origin", &origin.to_string())],
        )
    }

    /// Of the time taken, so more is worse.
    fn change(speedup: &f64) -> String {
        format!("{:+.1}%", 100.0 * (1.0 / speedup - 1.0))
    }

    fn status(status: &Option<Status>) -> Badge {
        status.map_or_else(|| badge("off", "not there"), |status| status.badge())
    }
}

pub async fn page(
    State(services): Shared,
    Extension(viewer): Extension<Viewer>,
    Query(query): Query<Sides>,
) -> Page {
    let mut recent = services.store.headlines(None, RunKind::Any, None, SUGGESTED_RUNS).await?;
    recent.retain(|run| run.summary.verdict.is_some());
    let compared = match given(&query.before).zip(given(&query.after)) {
        Some((before, after)) => Some(compare(&services, [&before, &after], &query).await?),
        None => None,
    };
    render(ComparePage { viewer, query, recent, compared })
}

async fn compare(
    services: &Services,
    runs: [&str; 2],
    query: &Sides,
) -> Result<([RunSummary; 2], Comparison)> {
    let invalid = |run: &str| Refused::Invalid(format!("`{}` is no run's id", run.line()));
    let [before, after] = runs.map(|run| run.parse::<RunId>().map_err(|_| invalid(run)));
    let (before, after, search) = (before?, after?, NameSearch::new(&query.q)?);
    let runs = [services.store.summary(&before).await?, services.store.summary(&after).await?];
    let (before_variant, after_variant) =
        (given(&query.before_variant), given(&query.after_variant));
    let mut comparison = services
        .gates
        .compare(CompareQuery { before, after, before_variant, after_variant })
        .await?;
    let is_here = |place: &Place| query.origin.is_empty() || place.to_string() == query.origin;
    comparison.models.retain(|model| is_here(&model.place));
    comparison.models.sort_by(|a, b| a.speedup.total_cmp(&b.speedup));
    comparison.cases.retain(|case| is_here(&case.place) && search.matches(&case.name));
    comparison.statuses.retain(|case| is_here(&case.place) && search.matches(&case.name));
    Ok((runs, comparison))
}
