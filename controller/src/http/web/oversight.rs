//! The pages of usage and of the audit log.

use askama::Template;
use axum::Extension;
use axum::extract::{Query, State};
use gfxfarm_jobs::wire::{AuditEntry, Since, Usage};
use serde::Deserialize;

use super::page::{Page, Pager, address, render};
use super::session::Viewer;
use super::show::{Number, Quantity, Text};
use crate::http::access::ADMINS;
use crate::http::state::Shared;

const PERIODS: [(u64, &str); 3] = [(1, "Day"), (7, "Week"), (30, "Month")];
const MOST_ROWS: usize = 300;

#[derive(Template)]
#[template(path = "usage.html")]
struct UsagePage {
    viewer: Viewer,
    days: u64,
    usage: Usage,
}

#[derive(Template)]
#[template(path = "audit.html")]
struct AuditPage {
    viewer: Viewer,
    search: String,
    entries: Vec<AuditEntry>,
    pager: Pager,
}

#[derive(Deserialize)]
pub struct UsageQuery {
    days: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AuditQuery {
    q: String,
    page: Option<usize>,
}

pub async fn usage(
    State(services): Shared,
    Extension(viewer): Extension<Viewer>,
    Query(query): Query<UsageQuery>,
) -> Page {
    let days = query.days.unwrap_or(7);
    let usage = services.usage(&Since { seconds: Some(days.saturating_mul(24 * 3600)) }).await?;
    render(UsagePage { viewer, days, usage })
}

pub async fn audit(
    State(services): Shared,
    Extension(viewer): Extension<Viewer>,
    Query(AuditQuery { q, page }): Query<AuditQuery>,
) -> Page {
    viewer.must_be(ADMINS)?;
    let (mut entries, search) =
        (services.audit_entries(&Since::default()).await?, q.to_lowercase());
    entries.retain(|AuditEntry { who, action, subject, .. }| {
        let text = format!("{who} {action} {subject}").to_lowercase();
        search.split_whitespace().all(|word| text.contains(word))
    });
    let (pager, rows) =
        (Pager::new(address("/audit", &[("q", &q)]), page, entries.len()), Pager::rows(page));
    let entries = entries.into_iter().rev().skip(rows.start).take(rows.len()).collect();
    render(AuditPage { viewer, search: q, entries, pager })
}
