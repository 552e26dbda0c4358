//! Whether no device is taking a task's work, why, and whether one ever will.

use bytesize::ByteSize;
use gfxfarm_jobs::ability::Ability;
use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::target::{Pool, Target};
use gfxfarm_jobs::text::list;

use super::placement::Placement;
use crate::policy::blame::{FIRST_RUN, Rerun};
use crate::policy::fleet::Device;
use crate::policy::run::Demand;

const DEVICES_NAMED: usize = 3;

/// Whether none of its work is running, and no usable device could take any, even once it is free.
pub fn is_stalled(place: Placement) -> bool {
    let task = place.run.task(place.task);
    let is_unserved = |demand: &Demand| place.candidates(demand.rerun).next().is_none();
    !task.is_running() && {
        let demands = task.demands();
        !demands.is_empty() && demands.iter().all(is_unserved)
    }
}

/// Whether waiting cannot help a stalled task. In a closed fleet no device will join, and nobody is
/// there to mend one.
pub fn is_hopeless(place: Placement, closed_fleet: bool) -> bool {
    let demands = place.run.task(place.task).demands();
    // A run waits for no device only to experiment, nor for one to come online only to audit.
    if demands.iter().all(|demand| demand.rerun.is_experiment) {
        return true;
    }
    let are_audits = demands.iter().all(|demand| demand.rerun.is_optional());
    let build = place.run.plan().target_of(place.task).build.as_ref();
    let may_recover = |(_, device): (_, &Device)| device.may_recover(build);
    only_closed_pool(place, &demands).is_some()
        || ((closed_fleet || are_audits) && !allowed(place, &demands, false).any(may_recover))
}

pub fn why_stalled(place: Placement) -> String {
    let demands = place.run.task(place.task).demands();
    if let Some(pool) = only_closed_pool(place, &demands) {
        return format!("the run has broken two devices of {pool} and gets no more there");
    }
    let online = allowed(place, &demands, false).filter(|(_, it)| it.condition().is_some());
    let states = online.map(|(name, device)| match device.state() {
        (state, Some(reason)) => format!("{name} is {state} ({reason})"),
        (state, None) => format!("{name} is {state}"),
    });
    let states = list(states.chain(excluded(place)).take(DEVICES_NAMED));
    let wanted = wanted(place, demands.first().map_or(&FIRST_RUN, |demand| demand.rerun));
    match states.as_str() {
        "" => format!("no {wanted} online"),
        _ => format!("no usable {wanted}: {states}"),
    }
}

/// The devices, usable or not, that the rules let take some of the work: either in the pools that
/// are closed to the run, or in the others.
fn allowed<'a>(
    place: Placement<'a>,
    demands: &[Demand],
    in_closed_pools: bool,
) -> impl Iterator<Item = (&'a DeviceName, &'a Device)> {
    let groups = place.fleet.by_profile().filter(move |(profile, _)| {
        place.run.devices().is_closed(profile) == in_closed_pools
            && demands.iter().any(|demand| place.allows_kind(demand.rerun, profile))
    });
    let names = groups.flat_map(move |(profile, names)| {
        names
            .iter()
            .filter(move |name| demands.iter().any(|it| place.allows(it.rerun, name, profile)))
    });
    names.filter_map(move |name| Some((name, place.fleet.device(name)?)))
}

/// A pool that is closed to the run, if no other could take the work.
fn only_closed_pool<'a>(place: Placement<'a>, demands: &[Demand]) -> Option<&'a Pool> {
    let (_, device) = allowed(place, demands, true).next()?;
    allowed(place, demands, false).next().is_none().then_some(&device.profile().pool)
}

/// Names the devices that only their agent's age or settings, or the lack of a signature, keeps from the work.
fn excluded(place: Placement<'_>) -> impl Iterator<Item = String> {
    let plan = place.run.plan();
    let groups = place.fleet.usable().filter(move |(profile, _)| plan.fits(place.task, profile));
    groups.filter_map(move |(profile, devices)| {
        let name = devices.iter().find(|name| plan.lets_run(place.task, name))?;
        match plan.missing_ability(place.task, profile) {
            Some(Ability::UntrustedCode) => {
                let why = "takes a change token's runs only with --confine or --accept-changes";
                return Some(format!("{name} {why}"));
            }
            Some(ability) => {
                return Some(format!("{name} needs a newer agent, since its own cannot {ability}"));
            }
            None => {}
        }
        let key = profile.publisher.as_ref()?;
        let what = plan.unsigned(place.task, key)?;
        Some(format!("{name} runs only signed work, and the {what} is not signed by {key}"))
    })
}

/// `gfx1250 device`, with whatever else rules devices out.
fn wanted(place: Placement, rerun: &Rerun) -> String {
    let plan = &place.run.plan().tasks[place.task];
    let target = &place.run.plan().target_of(place.task).devices;
    let mut wanted = match rerun.pool.as_ref().or(plan.pool.as_ref()) {
        Some(pool) => format!("{pool} device"),
        None if *target == Target::default() => "device".to_owned(),
        None => format!("{target} device"),
    };
    for limits in [target].into_iter().chain(plan.narrowed.first()) {
        if !limits.labels.is_empty() {
            wanted += &format!(" labelled {}", list(&limits.labels));
        }
        if limits.min_memory_bytes > 0 {
            wanted += &format!(" with {}", ByteSize(limits.min_memory_bytes));
        }
    }
    if let Some(owner) = &rerun.auditing {
        wanted += &format!(" independent of {owner}");
    }
    if let Some(selection) = place.run.plan().tags.selection.as_ref()
        && !selection.devices.is_empty()
    {
        wanted += &format!(" among {}", list(&selection.devices));
    }
    let would_hang = place.run.task(place.task).would_repeat_a_hang();
    if rerun.lab_only || would_hang {
        wanted += " in the lab";
    }
    if rerun.has_hung || would_hang || plan.drill {
        wanted += " that drives no display";
    }
    if rerun.above_gib > 0 {
        wanted += &format!(" with more than {} GiB", rerun.above_gib);
    }
    if !rerun.confined_to.is_empty() {
        wanted +=
            &format!(" among those that the case has already hung ({})", list(&rerun.confined_to));
    }
    wanted
}
