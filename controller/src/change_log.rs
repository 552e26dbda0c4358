//! Logs what the writer has committed. The rules themselves log nothing, since they are replayed.

use gfxfarm_jobs::id::RunId;
use tracing::field::display;
use tracing::{debug, info};

use crate::policy::farm::{Changes, Farm};
use crate::policy::journal::{End, Event};
use crate::policy::model::ShardNumber;

pub fn log_changes(Changes { fleet, runs }: &Changes, farm: &Farm) {
    for (agent, is_online) in &fleet.presence {
        info!(%agent, "an agent is {}", if *is_online { "online" } else { "offline" });
    }
    for (device, reason) in &fleet.quarantined {
        info!(agent = %device.agent, %device, reason, "a device is quarantined");
    }
    for device in &fleet.recovered {
        info!(agent = %device.agent, %device, "a device has passed its probe, and is back in service");
    }
    for summary in runs.opened.iter().map(|opened| &opened.summary) {
        info!(run = %summary.run, job = summary.job, "a run has opened");
    }
    for (run, (_, entries)) in &runs.journals {
        let closed = runs.closed.iter().find(|closed| closed.id() == run);
        for entry in entries {
            let Some((shard, what, reason)) = trouble_with_lease(&entry.event) else {
                log_event(run, &entry.event);
                continue;
            };
            let device_of = |run: &crate::policy::run::Run| {
                run.shard(shard).map(|it| it.grant().device.clone())
            };
            let device = closed.map(device_of).or_else(|| farm.read_run(run, device_of)).flatten();
            let agent = device.as_ref().map(|device| display(&device.agent));
            info!(%run, shard, agent, device = device.as_ref().map(display), reason, "{what}");
        }
    }
    for summary in &runs.ended {
        let (verdict, counts) = (summary.verdict.map(display), display(summary.counts));
        info!(run = %summary.run, job = summary.job, state = %summary.state, verdict, counts, "a run has ended");
    }
}

fn trouble_with_lease(event: &Event) -> Option<(ShardNumber, &'static str, &str)> {
    match event {
        Event::Revoked { shard, reason, .. } => Some((*shard, "a lease was taken back", reason)),
        Event::Reported(report) => match &report.close.as_ref()?.end {
            End::GaveBack(reason) => Some((report.shard, "an agent gave a lease back", reason)),
            End::Lost(reason) => Some((report.shard, "an agent lost a lease", reason)),
            _ => None,
        },
        _ => None,
    }
}

fn log_event(run: &RunId, event: &Event) {
    match event {
        Event::Leased(grant) => {
            debug!(%run, shard = grant.shard, agent = %grant.device.agent, device = %grant.device, "leased")
        }
        Event::Suspended { agent, reason } => {
            info!(%run, %agent, reason, "a volunteer is suspended")
        }
        Event::Abandoned { reason, .. } => info!(%run, reason, "a suite will not run"),
        _ => {}
    }
}
