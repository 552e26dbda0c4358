//! What a page's handler gives, and the addresses that pages have.

use std::ops::Range;

use askama::Template;
use askama::filters::HtmlSafe;
use axum::response::Html;
use url::form_urlencoded::Serializer;

use super::show::Number;
use crate::error::{Error, Result};

const ROWS_IN_PAGE: usize = 50;

pub type Page = Result<Html<String>>;

pub fn render(page: impl Template) -> Page {
    page.render().map(Html).map_err(Error::damaged)
}

/// Leaves out the parameters that are empty.
pub fn address(path: &str, query: &[(&str, &str)]) -> String {
    let given = query.iter().filter(|(_, value)| !value.is_empty());
    let query = Serializer::new(String::new()).extend_pairs(given).finish();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}

/// A form sends its empty fields too.
pub fn given(field: &str) -> Option<String> {
    Some(field.trim()).filter(|text| !text.is_empty()).map(String::from)
}

/// Where a page is in a long table, with links to its neighbours.
#[derive(Template)]
#[template(path = "pager.html")]
pub struct Pager {
    /// Of the first page.
    address: String,
    /// From 1.
    page: usize,
    total: usize,
}

impl HtmlSafe for Pager {}

impl Pager {
    pub fn new(address: String, page: Option<usize>, total: usize) -> Pager {
        Pager { address, page: page.unwrap_or(1).max(1), total }
    }

    pub fn rows(page: Option<usize>) -> Range<usize> {
        let start = page.unwrap_or(1).saturating_sub(1).saturating_mul(ROWS_IN_PAGE);
        start..start.saturating_add(ROWS_IN_PAGE)
    }

    /// `51 to 100 of 600,000`.
    fn position(&self) -> String {
        let Range { start, end } = Pager::rows(Some(self.page));
        let [first, last, total] = [start.saturating_add(1), end.min(self.total), self.total]
            .map(|it| (it as u64).grouped());
        if start < self.total {
            format!("{first} to {last} of {total}")
        } else {
            format!("{total} in all")
        }
    }

    fn links(&self) -> Vec<(&'static str, String)> {
        let (last, joint) =
            (self.total.div_ceil(ROWS_IN_PAGE), if self.address.contains('?') { '&' } else { '?' });
        let earlier = [("First", 1), ("Previous", (self.page - 1).min(last).max(1))]
            .map(|it| (self.page > 1).then_some(it));
        let later = [("Next", self.page.saturating_add(1)), ("Last", last)]
            .map(|it| (self.page < last).then_some(it));
        let links = earlier.into_iter().chain(later).flatten();
        links.map(|(word, page)| (word, format!("{}{joint}page={page}", self.address))).collect()
    }
}
