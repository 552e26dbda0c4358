//! What the farm lacks, how to lend it, and what each volunteer has run and found.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use askama::filters::HtmlSafe;
use axum::Extension;
use axum::extract::{Query, State};
use gfxfarm_jobs::job::Link;
use gfxfarm_jobs::target::{Pool, Target};
use gfxfarm_jobs::text::list;
use gfxfarm_jobs::wire::{DeviceState, DeviceSummary, RunSummary};
use serde::Deserialize;

use super::page::{Page, render};
use super::session::Viewer;
use super::show::{Badged, Number, Text};
use crate::error::Result;
use crate::http::state::{AppState, Shared};
use crate::policy::model::Refused;
use crate::services::Services;
use crate::store::{RunEntry, RunKind};
use crate::views::Tally;

/// Credit and demand are counted over this many runs.
const RECENT_RUNS: u32 = 200;
const MAX_VOLUNTEERS: usize = 100;
const RUNS_OF_A_VOLUNTEER: usize = 20;

/// What recent runs asked for and no working device is, each with the jobs that asked.
#[derive(Template)]
#[template(path = "wanted.html")]
pub struct Wanted {
    needs: BTreeMap<String, BTreeSet<String>>,
}

impl HtmlSafe for Wanted {}

impl Wanted {
    pub fn of(runs: &[RunEntry], devices: &[DeviceSummary]) -> Wanted {
        let mut asked = BTreeMap::<_, (_, BTreeSet<_>)>::new();
        for RunEntry { summary, headline, .. } in runs {
            for need in headline.needs() {
                let words = Vec::from_iter(need.iter().map(describe)).join(", or ");
                asked.entry(words).or_insert((need, BTreeSet::new())).1.insert(summary.job.clone());
            }
        }
        let is_met = |target: &Target| {
            devices.iter().filter(|device| is_working(device)).any(|device| {
                let DeviceSummary { arch, compute_units, os, memory_bytes, labels, .. } = device;
                let pool = Pool {
                    arch: arch.clone(),
                    compute_units: *compute_units,
                    os: *os,
                    memory_gib: 0,
                };
                target.admits(&pool, *memory_bytes, labels)
            })
        };
        let unmet = asked.into_iter().filter(|(_, (need, _))| !need.iter().any(is_met));
        Wanted { needs: unmet.map(|(words, (_, jobs))| (words, jobs)).collect() }
    }
}

/// `gfx1201/linux with 32.0 GiB, labelled fast`.
fn describe(target: &Target) -> String {
    let memory =
        (target.min_memory_bytes > 0).then(|| format!(" with {}", target.min_memory_bytes.bytes()));
    let labels =
        (!target.labels.is_empty()).then(|| format!(", labelled {}", list(&target.labels)));
    format!("{target}{}{}", memory.unwrap_or_default(), labels.unwrap_or_default())
}

/// An unproven device takes work that brings a build, so it is not missing.
pub fn is_working(device: &DeviceSummary) -> bool {
    use DeviceState::*;
    matches!(device.state, Idle | Busy | Probing | Unproven)
}

pub async fn recent_runs(Services { store, results, .. }: &Services) -> Result<Vec<RunEntry>> {
    results.refresh(store.headlines(None, RunKind::Any, None, RECENT_RUNS).await?).await
}

#[derive(Template)]
#[template(path = "volunteers.html")]
struct VolunteersPage<'a> {
    viewer: Viewer,
    contact: Option<&'a str>,
    wanted: Wanted,
    credits: Vec<(&'a str, Credit<'a>)>,
}

#[derive(Default)]
struct Credit<'a> {
    arches: BTreeSet<&'a str>,
    results: u64,
}

/// `None` for a contact that is neither a web address nor an email address.
fn contact_address(contact: &str) -> Option<String> {
    let is_email = contact.split('@').count() == 2
        && contact.chars().all(|c| c.is_ascii_alphanumeric() || "@.+-_".contains(c));
    let link = contact.parse::<Link>().ok().map(|link| link.to_string());
    link.or_else(|| is_email.then(|| format!("mailto:{contact}")))
}

pub async fn all(
    State(AppState { services, contact, .. }): State<AppState>,
    Extension(viewer): Extension<Viewer>,
) -> Page {
    let devices = services.writer.call(|farm, _| farm.fleet().summaries()).await?;
    let (runs, mut credits) = (recent_runs(&services).await?, BTreeMap::<&str, Credit>::new());
    for device in &devices {
        if let Some(volunteer) = &device.volunteer {
            credits.entry(volunteer).or_default().arches.insert(&device.arch);
        }
    }
    for (volunteer, results) in runs.iter().flat_map(|run| &run.headline.credits) {
        credits.entry(volunteer).or_default().results += results;
    }
    let mut credits = Vec::from_iter(credits);
    credits.sort_by_key(|(_, credit)| Reverse(credit.results));
    credits.truncate(MAX_VOLUNTEERS);
    let (contact, wanted) = (contact.as_deref().map(str::trim), Wanted::of(&runs, &devices));
    render(VolunteersPage { viewer, contact, wanted, credits })
}

#[derive(Deserialize)]
pub struct VolunteerQuery {
    name: String,
}

#[derive(Template)]
#[template(path = "volunteer.html")]
struct VolunteerPage {
    viewer: Viewer,
    name: String,
    devices: Vec<DeviceSummary>,
    /// In all recent runs.
    results: u64,
    /// The latest, each with how many results they sent and the failures that they found.
    runs: Vec<(RunSummary, u64, Tally)>,
}

pub async fn one(
    State(services): Shared,
    Extension(viewer): Extension<Viewer>,
    Query(VolunteerQuery { name }): Query<VolunteerQuery>,
) -> Page {
    let mut devices = services.writer.call(|farm, _| farm.fleet().summaries()).await?;
    devices.retain(|device| device.volunteer.as_ref() == Some(&name));
    let (mut results, mut runs) = (0, Vec::new());
    for RunEntry { summary, headline, .. } in recent_runs(&services).await? {
        let Some(&sent) = headline.credits.get(&name) else { continue };
        results += sent;
        // An experiment only finds again what its run has found.
        if runs.len() < RUNS_OF_A_VOLUNTEER && !summary.tags.experiment {
            let found = match services.results.overview(&summary.run).await {
                Err(error) if error.damage().is_some() => None,
                read => read?.0.failures.by_volunteer.remove(&name),
            };
            runs.push((summary, sent, found.unwrap_or_default()));
        }
    }
    if devices.is_empty() && runs.is_empty() {
        return Err(Refused::Unknown(format!("no volunteer is called {}", name.line())).into());
    }
    render(VolunteerPage { viewer, name, devices, results, runs })
}
