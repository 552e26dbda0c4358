//! A value over a job's runs, as inline SVG that keeps its text's size at any width.

use askama::Template;
use askama::filters::HtmlSafe;

use super::show::{Badge, Number, Quantity};

/// In pixels from the top: the highest tick, and zero.
const TOP: f64 = 12.0;
const BOTTOM: f64 = 132.0;
const DATES: usize = 5;

#[derive(Template)]
#[template(path = "chart.html")]
pub struct Chart<'a> {
    what: &'static str,
    unit: &'static str,
    points: Vec<Point<'a>>,
    ceiling: f64,
}

impl HtmlSafe for Chart<'_> {}

pub struct Point<'a> {
    /// Milliseconds since 1970.
    pub at: u64,
    pub value: Option<f64>,
    /// A line joins only neighbours of one series, since others are not comparable.
    pub series: &'a str,
    pub status: Option<Badge>,
    pub note: String,
    pub address: String,
}

impl<'a> Chart<'a> {
    /// `points` are oldest first. The scale starts at zero, so that noise does not look like news.
    pub fn new(what: &'static str, unit: &'static str, mut points: Vec<Point<'a>>) -> Chart<'a> {
        points
            .iter_mut()
            .for_each(|it| it.value = it.value.filter(|it| it.is_finite() && *it >= 0.0));
        let highest = points.iter().filter_map(|point| point.value).fold(0.0, f64::max);
        Chart { what, unit, points, ceiling: round_up(highest) }
    }

    /// In percent.
    fn x(&self, index: usize) -> String {
        format!("{:.2}%", 100.0 * (index as f64 + 0.5) / self.points.len() as f64)
    }

    fn y(&self, value: &f64) -> String {
        format!("{:.1}", BOTTOM - (BOTTOM - TOP) * value / self.ceiling)
    }

    /// With room for a row of statuses, if there are any.
    fn height(&self) -> u32 {
        if self.points.iter().any(|point| point.status.is_some()) { 178 } else { 156 }
    }

    fn ticks(&self) -> [f64; 3] {
        [0.0, self.ceiling / 2.0, self.ceiling]
    }

    fn lines(&self) -> impl Iterator<Item = [String; 4]> {
        self.points.windows(2).enumerate().filter_map(|(index, pair)| {
            let (from, to) = pair[0].value.zip(pair[1].value)?;
            (pair[0].series == pair[1].series)
                .then(|| [self.x(index), self.y(&from), self.x(index + 1), self.y(&to)])
        })
    }

    /// Each point with its x, and a few with their date.
    fn placed(&self) -> Vec<(&Point<'a>, String, Option<String>)> {
        let count = self.points.len();
        let placed = self.points.iter().enumerate().map(|(index, point)| {
            let has_date = (count - 1 - index).is_multiple_of(count.div_ceil(DATES));
            (point, self.x(index), has_date.then(|| point.at.day()))
        });
        placed.collect()
    }
}

/// To a number whose half is round too.
fn round_up(value: f64) -> f64 {
    let magnitude = 10f64.powf(value.log10().floor());
    let steps = [1.0, 1.2, 1.6, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0, 10.0].map(|step| step * magnitude);
    steps.into_iter().find(|&step| step >= value && step > 0.0).unwrap_or(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_breaks_at_a_gap_and_between_series() {
        let point = |(value, series)| Point {
            at: 0,
            value,
            series,
            status: None,
            note: String::new(),
            address: String::new(),
        };
        let values = [(1.0, "a"), (2.0, "a"), (f64::NAN, "a"), (3.0, "a"), (3.0, "b"), (3.7, "b")];
        let points = values.map(|(value, series)| point((Some(value), series)));
        let chart = Chart::new("time", "s", points.into());
        assert_eq!(chart.ticks(), [0.0, 2.0, 4.0]);
        assert_eq!(Vec::from_iter(chart.lines().map(|[x, ..]| x)), [chart.x(0), chart.x(4)]);
        assert_eq!(Chart::new("time", "s", vec![point((None, "a"))]).ceiling, 1.0);
    }
}
