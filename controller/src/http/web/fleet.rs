//! The fleet: its devices, what operators can do to them, and which architectures have none.

use std::collections::BTreeMap;

use askama::Template;
use axum::Extension;
use axum::extract::{Path, Query, State};
use axum::response::Redirect;
use gfxfarm_jobs::device::Os;
use gfxfarm_jobs::id::{AgentName, DeviceName};
use gfxfarm_jobs::target::KNOWN_ARCHES;
use gfxfarm_jobs::wire::{DeviceState, DeviceSummary};
use serde::Deserialize;

use super::page::{Page, address, render};
use super::session::Viewer;
use super::show::{Badged, Number, Text};
use super::volunteers::{Wanted, is_working, recent_runs};
use crate::error::Result;
use crate::http::access::ADMINS;
use crate::http::state::Shared;
use crate::policy::fleet::DeviceAction;

const MAX_DEVICES: usize = 300;

#[derive(Template)]
#[template(path = "fleet.html")]
struct FleetPage {
    viewer: Viewer,
    /// Those that need attention first.
    devices: Vec<DeviceSummary>,
    wanted: Wanted,
    query: FleetQuery,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct FleetQuery {
    q: String,
    /// The device that has just been drained, or resumed.
    drained: String,
    resumed: String,
}

impl FleetPage {
    fn states(&self) -> Vec<(DeviceState, usize)> {
        let count = |state| (state, self.devices.iter().filter(|it| it.state == state).count());
        DeviceState::ALL.map(count).into_iter().filter(|(_, count)| *count > 0).collect()
    }

    /// A device that was just acted on stays, so that no other takes its place under the pointer.
    fn matches(&self) -> Vec<&DeviceSummary> {
        let search = self.query.q.to_lowercase();
        let is_match = |device: &&DeviceSummary| {
            let DeviceSummary { agent, id, arch, os, state, labels, volunteer, drained, .. } =
                device;
            let (labels, owner) = (labels.join(" "), volunteer.as_deref().unwrap_or("lab"));
            let drained = if *drained { "drained" } else { "" };
            let text = format!(
                "{agent}/{id} {arch}/{os} {state} {drained} {labels} {owner} {}",
                device.describe_agent()
            )
            .to_lowercase();
            search.split_whitespace().all(|word| text.contains(word))
                || self.notice(device).is_some()
        };
        self.devices.iter().filter(is_match).collect()
    }

    /// What was just done to the device, for as long as it holds.
    fn notice(&self, device: &DeviceSummary) -> Option<&'static str> {
        let acted_on = if device.drained { &self.query.drained } else { &self.query.resumed };
        (*acted_on == format!("{}/{}", device.agent, device.id)).then_some(match device.state {
            _ if device.drained => "Drained. It takes no new work until it is resumed.",
            DeviceState::Offline => "Resumed. It takes work when its agent is back.",
            DeviceState::Quarantined => "Resumed. It takes work when it has passed its probe.",
            _ => "Resumed.",
        })
    }

    fn action_address(&self, device: &DeviceSummary, action: &str) -> String {
        address(&format!("/fleet/{}/{}/{action}", device.agent, device.id), &[("q", &self.query.q)])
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
}

pub async fn page(
    State(services): Shared,
    Extension(viewer): Extension<Viewer>,
    Query(query): Query<FleetQuery>,
) -> Page {
    let mut devices = services.devices().await?;
    devices
        .sort_by_key(|it| (it.state != DeviceState::Quarantined, it.state == DeviceState::Offline));
    let wanted = Wanted::of(&recent_runs(&services).await?, &devices);
    render(FleetPage { viewer, devices, wanted, query })
}

pub async fn act(
    State(services): Shared,
    Extension(viewer): Extension<Viewer>,
    Path((agent, id, action)): Path<(AgentName, String, DeviceAction)>,
    Query(FleetQuery { q, .. }): Query<FleetQuery>,
) -> Result<Redirect> {
    viewer.must_be(ADMINS)?;
    let name = DeviceName { agent, id };
    let device = name.to_string();
    let after =
        services.writer.call(move |farm, now| farm.act_on(&name, action, None, now)).await??;
    let done = if after.drained { "drained" } else { "resumed" };
    Ok(Redirect::to(&format!("{}#done", address("/fleet", &[("q", &q), (done, &device)]))))
}
