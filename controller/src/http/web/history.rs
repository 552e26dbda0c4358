//! What one case, and the speed of each job's convolutions, has done over recent runs.

use askama::Template;
use axum::Extension;
use axum::extract::{Query, State};
use gfxfarm_jobs::text::{count, list};
use gfxfarm_jobs::wire::{CaseHistory, HistoryQuery, Occasion, PastResult, Trend, TrendPoint};
use serde::Deserialize;
use url::form_urlencoded::Serializer;

use super::chart::{Chart, Point};
use super::page::{Page, render};
use super::session::Viewer;
use super::show::{Badged, Number, Quantity, Text};
use crate::http::state::Shared;

const MAX_CHARTS: usize = 48;

#[derive(Deserialize)]
pub struct Search {
    /// With none, the page shows trends.
    case: Option<String>,
    job: Option<String>,
}

#[derive(Template)]
#[template(path = "history.html")]
struct HistoryPage {
    viewer: Viewer,
    query: HistoryQuery,
    cases: Vec<CaseHistory>,
    trends: Vec<Trend>,
}

impl HistoryPage {
    fn turning_points(history: &CaseHistory) -> Vec<(&'static str, &Occasion)> {
        let since =
            if history.last_passing.is_some() { "First failing" } else { "Failing at least since" };
        let failing = history.first_failing.iter().map(|it| (since, it));
        failing.chain(history.last_passing.iter().map(|it| ("Last passing", it))).collect()
    }

    fn case_chart(history: &CaseHistory) -> Chart {
        let is_timed = history.results.iter().any(|result| result.kernel_ms.is_some());
        let point = |result: &PastResult| {
            let query = [("name", history.name.clone()), ("origin", history.place.to_string())];
            let query = Serializer::new(String::new()).extend_pairs(query).finish();
            let device = result.device.as_ref().map(ToString::to_string);
            let notes =
                [&Some(build_of(&result.occasion)), &device, &result.solver, &result.reason];
            Point {
                at: result.occasion.submitted_at,
                value: if is_timed { result.kernel_ms } else { result.seconds.map(f64::from) },
                series: 0,
                status: Some(result.status.badge()),
                note: list(notes.into_iter().flatten()).line(),
                address: format!("/runs/{}/case?{query}", result.occasion.run),
            }
        };
        let (what, unit) = if is_timed { ("Kernel time", "ms") } else { ("Duration", "s") };
        Chart::new(what, unit, history.results.iter().map(point).collect())
    }

    fn trend_chart(trend: &Trend) -> Chart {
        let point = |TrendPoint { occasion, cases, kernel_ms }: &TrendPoint| Point {
            at: occasion.submitted_at,
            value: Some(*kernel_ms),
            series: *cases,
            status: None,
            note: format!("{}, {}", build_of(occasion), count(*cases, "convolution")).line(),
            address: format!("/runs/{}", occasion.run),
        };
        Chart::new("Kernel time", "ms", trend.points.iter().map(point).collect())
    }

    /// From the first to the last of the latest runs that timed as many cases.
    fn drift(trend: &Trend) -> Option<String> {
        let [first, .., last] = trend.points.chunk_by(|a, b| a.cases == b.cases).next_back()?
        else {
            return None;
        };
        let percent = 100.0 * (last.kernel_ms / first.kernel_ms - 1.0);
        percent
            .is_finite()
            .then(|| format!("{percent:+.1}% since {}", first.occasion.submitted_at.day()))
    }
}

fn build_of(occasion: &Occasion) -> String {
    match (&occasion.version, occasion.build) {
        (Some(version), _) => version.line(),
        (None, Some(build)) => format!("build {}", &build.hex()[..12]),
        (None, None) => format!("run {}", occasion.run),
    }
}

pub async fn page(
    State(services): Shared,
    Extension(viewer): Extension<Viewer>,
    Query(Search { case, job }): Query<Search>,
) -> Page {
    let case = case.filter(|case| !case.is_empty());
    let query = HistoryQuery { case, job, ..HistoryQuery::default() };
    let (mut cases, trends) = match query.case {
        Some(_) => (services.histories.of_case(&query).await?, Vec::new()),
        None => (Vec::new(), services.histories.trends(&query).await?),
    };
    cases.sort_by_key(|history| history.first_failing.is_none());
    render(HistoryPage { viewer, query, cases, trends })
}
