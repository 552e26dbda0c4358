//! The fleet: its devices, what it lacks, and the volunteers who supply some of it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use axum::Extension;
use axum::extract::{Path, Query, State};
use axum::response::Redirect;
use gfxfarm_jobs::device::Os;
use gfxfarm_jobs::id::{AgentName, DeviceName};
use gfxfarm_jobs::target::{KNOWN_ARCHES, Target};
use gfxfarm_jobs::wire::{DeviceState, DeviceSummary};
use serde::Deserialize;

use super::page::{Page, render};
use super::session::Viewer;
use super::show::{Badged, Number, Text};
use crate::error::Result;
use crate::http::access::ADMINS;
use crate::http::state::Shared;
use crate::policy::fleet::DeviceAction;
use crate::store::RunEntry;

const MAX_DEVICES: usize = 300;
const MAX_VOLUNTEERS: usize = 100;
/// Credit and demand are counted over this many runs.
const RECENT_RUNS: u32 = 200;

#[derive(Template)]
#[template(path = "fleet.html")]
struct FleetPage {
    viewer: Viewer,
    /// Those that need attention first.
    devices: Vec<DeviceSummary>,
    runs: Vec<RunEntry>,
    search: String,
}

#[derive(Default)]
struct Credit<'a> {
    arches: BTreeSet<&'a str>,
    results: u64,
}

#[derive(Deserialize)]
pub struct FleetQuery {
    #[serde(default)]
    q: String,
}

impl FleetPage {
    fn states(&self) -> Vec<(DeviceState, usize)> {
        let count = |state| (state, self.devices.iter().filter(|it| it.state == state).count());
        DeviceState::ALL.map(count).into_iter().filter(|(_, count)| *count > 0).collect()
    }

    fn matches(&self) -> Vec<&DeviceSummary> {
        let is_match = |device: &&DeviceSummary| {
            let DeviceSummary { agent, id, arch, os, state, labels, volunteer, .. } = device;
            let (labels, owner) = (labels.join(" "), volunteer.as_deref().unwrap_or("lab"));
            let text = format!("{agent}/{id} {arch}/{os} {state} {labels} {owner}");
            self.search.split_whitespace().all(|word| text.contains(word))
        };
        self.devices.iter().filter(is_match).collect()
    }

    /// For each architecture and system, how many devices work and how many there are.
    fn coverage(&self) -> BTreeMap<&str, [(usize, usize); 2]> {
        let mut coverage = BTreeMap::from_iter(KNOWN_ARCHES.map(|arch| (arch, [(0, 0); 2])));
        for device in &self.devices {
            let systems = coverage.entry(device.arch.as_str()).or_default();
            let (working, all) = &mut systems[usize::from(device.os == Os::Windows)];
            *working += usize::from(is_working(device));
            *all += 1;
        }
        coverage
    }

    /// The targets of recent runs that no working device belongs to, each with the jobs that ask.
    fn wanted(&self) -> BTreeMap<&str, BTreeSet<&str>> {
        let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
        for RunEntry { summary, headline, .. } in &self.runs {
            for report in &headline.targets {
                wanted.entry(report.target.as_str()).or_default().insert(summary.job.as_str());
            }
        }
        let is_served = |target: Target| {
            self.devices.iter().filter(|device| is_working(device)).any(|device| {
                target.arch.as_ref().is_none_or(|arch| arch.covers(&device.arch))
                    && target.compute_units.is_none_or(|units| units == device.compute_units)
                    && target.os.is_none_or(|os| os == device.os)
            })
        };
        wanted.retain(|target, _| !target.parse().map_or(true, is_served));
        wanted
    }

    fn credits(&self) -> Vec<(&str, Credit<'_>)> {
        let mut credits = BTreeMap::<&str, Credit>::new();
        for device in &self.devices {
            if let Some(volunteer) = &device.volunteer {
                credits.entry(volunteer).or_default().arches.insert(&device.arch);
            }
        }
        for (volunteer, results) in self.runs.iter().flat_map(|run| &run.headline.credits) {
            credits.entry(volunteer).or_default().results += results;
        }
        let mut credits = Vec::from_iter(credits);
        credits.sort_by_key(|(_, credit)| Reverse(credit.results));
        credits.truncate(MAX_VOLUNTEERS);
        credits
    }
}

/// An unproven device takes work that brings a build, so it is not missing.
fn is_working(device: &DeviceSummary) -> bool {
    use DeviceState::*;
    matches!(device.state, Idle | Busy | Probing | Unproven)
}

pub async fn page(
    State(services): Shared,
    Extension(viewer): Extension<Viewer>,
    Query(FleetQuery { q }): Query<FleetQuery>,
) -> Page {
    let mut devices = services.writer.call(|farm, _| farm.fleet().summaries()).await?;
    devices
        .sort_by_key(|it| (it.state != DeviceState::Quarantined, it.state == DeviceState::Offline));
    let runs =
        services.results.refresh(services.store.headlines(None, None, RECENT_RUNS).await?).await?;
    render(FleetPage { viewer, devices, runs, search: q })
}

pub async fn act(
    State(services): Shared,
    Extension(viewer): Extension<Viewer>,
    Path((agent, id, action)): Path<(AgentName, String, DeviceAction)>,
) -> Result<Redirect> {
    viewer.must_be(ADMINS)?;
    let name = DeviceName { agent, id };
    services.writer.call(move |farm, now| farm.act_on(&name, action, now)).await??;
    Ok(Redirect::to("/fleet"))
}
