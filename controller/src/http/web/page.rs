//! What a page's handler gives.

use askama::Template;
use axum::response::Html;

use crate::error::{Error, Result};

pub type Page = Result<Html<String>>;

pub fn render(page: impl Template) -> Page {
    page.render().map(Html).map_err(Error::damaged)
}
