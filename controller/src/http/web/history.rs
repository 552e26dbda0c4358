//! What one case, and the speed of each job's convolutions, has done over recent runs.

use std::collections::BTreeSet;

use askama::Template;
use axum::Extension;
use axum::extract::{Query, State};
use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::text::{count, list};
use gfxfarm_jobs::wire::{CaseHistory, HistoryQuery, Occasion, PastResult, Trend, TrendPoint};
use serde::Deserialize;

use super::chart::{Chart, Point};
use super::page::{Page, address, given, render};
use super::session::Viewer;
use super::show::{Badged, Number, Quantity, Text};
use crate::http::state::Shared;
use crate::views::NameSearch;

const MAX_CHARTS: usize = 48;
const MAX_NAMES: usize = 100;

#[derive(Deserialize)]
pub struct Search {
    /// A name, part of one or a pattern. With none, the page shows trends.
    #[serde(default)]
    case: String,
    job: Option<String>,
}

#[derive(Template)]
#[template(path = "history.html")]
struct HistoryPage {
    viewer: Viewer,
    query: HistoryQuery,
    cases: Vec<CaseHistory>,
    trends: Vec<Trend>,
    /// Where the search fits several.
    names: BTreeSet<String>,
}

impl HistoryPage {
    fn turning_points(history: &CaseHistory) -> Vec<(&'static str, &Occasion)> {
        let since =
            if history.last_passing.is_some() { "First failing" } else { "Failing at least since" };
        let failing = history.first_failing.iter().map(|it| (since, it));
        failing.chain(history.last_passing.iter().map(|it| ("Last passing", it))).collect()
    }

    fn name_address(&self, name: &str) -> String {
        address(
            "/history",
            &[("job", self.query.job.as_deref().unwrap_or_default()), ("case", name)],
        )
    }

    fn is_timed(history: &CaseHistory) -> bool {
        history.results.iter().any(|result| result.kernel_ms.is_some())
    }

    /// Of what the chart shows, on one device or on all.
    fn median(history: &CaseHistory, device: Option<&DeviceName>) -> Option<String> {
        if !Self::is_timed(history) {
            let own = history.devices.iter().find(|it| Some(&it.device) == device);
            return Some(own.map_or(history.median_seconds, |it| it.median_seconds)?.lapse());
        }
        let own =
            history.results.iter().filter(|it| device.is_none() || it.device.as_ref() == device);
        let mut times = Vec::from_iter(own.filter_map(|result| result.kernel_ms));
        times.sort_by(f64::total_cmp);
        Some(format!("{} ms", times.get(times.len() / 2)?.rounded()))
    }

    fn case_chart(history: &CaseHistory) -> Chart<'_> {
        let is_timed = Self::is_timed(history);
        let point = |result: &PastResult| {
            let query = [("name", history.name.as_str()), ("origin", &history.place.to_string())];
            let device = result.device.as_ref().map(ToString::to_string);
            let notes =
                [&Some(build_of(&result.occasion)), &device, &result.solver, &result.reason];
            Point {
                at: result.occasion.submitted_at,
                value: if is_timed { result.kernel_ms } else { result.seconds.map(f64::from) },
                series: "",
                status: Some(result.status.badge()),
                note: list(notes.into_iter().flatten()).line(),
                address: address(&format!("/runs/{}/case", result.occasion.run), &query),
            }
        };
        let (what, unit) = if is_timed { ("Kernel time", "ms") } else { ("Duration", "s") };
        Chart::new(what, unit, history.results.iter().map(point).collect())
    }

    /// A point leads to its cases, beside those of the point before it.
    fn trend_chart(trend: &Trend) -> Chart<'_> {
        let points = trend.points.iter().enumerate().map(|(position, point)| {
            let TrendPoint { occasion, cases, case_set, kernel_ms } = point;
            Point {
                at: occasion.submitted_at,
                value: Some(*kernel_ms),
                series: case_set,
                status: None,
                note: format!("{}, {}", build_of(occasion), count(*cases, "convolution")).line(),
                address: comparison(trend, &trend.points[position.saturating_sub(1)], point),
            }
        });
        Chart::new("Kernel time", "ms", points.collect())
    }

    /// From the first to the last of the latest runs that timed the same cases, with the address of
    /// their comparison.
    fn drift(trend: &Trend) -> Option<(String, String)> {
        let alike = trend.points.chunk_by(|a, b| a.case_set == b.case_set).next_back()?;
        let [first, .., last] = alike else { return None };
        let percent = 100.0 * (last.kernel_ms / first.kernel_ms - 1.0);
        let since = first
            .occasion
            .version
            .as_deref()
            .map_or_else(|| first.occasion.submitted_at.day(), str::line);
        percent
            .is_finite()
            .then(|| (format!("{percent:+.1}% since {since}"), comparison(trend, first, last)))
    }
}

fn comparison(trend: &Trend, before: &TrendPoint, after: &TrendPoint) -> String {
    let [before, after] = [before, after].map(|point| point.occasion.run.as_str());
    address(
        "/compare",
        &[("before", before), ("after", after), ("origin", &trend.place.to_string())],
    )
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
    let (histories, search) = (&services.histories, NameSearch::new(&case)?);
    let mut query = HistoryQuery { case: given(&case), job, ..HistoryQuery::default() };
    let (mut cases, trends) = match query.case {
        Some(_) => (histories.of_case(&query).await?, Vec::new()),
        None => (Vec::new(), histories.trends(&query).await?),
    };
    let mut names = BTreeSet::new();
    if query.case.is_some() && cases.is_empty() {
        names = histories.names(&query, &search, MAX_NAMES).await?;
        if names.len() == 1 {
            query.case = names.pop_first();
            cases = histories.of_case(&query).await?;
        }
    }
    cases.sort_by_key(|history| history.first_failing.is_none());
    render(HistoryPage { viewer, query, cases, trends, names })
}
