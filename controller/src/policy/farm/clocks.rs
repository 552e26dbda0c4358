//! What the passing of time does: silent agents lose their work, and deadlines run out.

use std::collections::BTreeMap;
use std::time::Duration;

use gfxfarm_jobs::id::{LeaseId, RunId};
use gfxfarm_jobs::report::RunState;
use humantime::format_duration;

use super::open_runs::OpenRuns;
use super::settings::Settings;
use crate::policy::dispatch::{Placement, is_hopeless, is_stalled, shards_to_release, why_stalled};
use crate::policy::fleet::Fleet;
use crate::policy::journal::Event;
use crate::policy::model::Time;
use crate::policy::run::{Run, Shard};

pub struct Clocks {
    settings: Settings,
    /// Silence counts only from here, since nobody was listening before.
    awake_since: Time,
    last_tick: Time,
    /// How long each task of each run has been stalled.
    waited: BTreeMap<RunId, Vec<Duration>>,
}

impl Clocks {
    pub fn new(settings: Settings, now: Time) -> Clocks {
        Clocks { settings, awake_since: now, last_tick: now, waited: BTreeMap::new() }
    }

    pub fn tick(&mut self, fleet: &mut Fleet, runs: &mut OpenRuns, now: Time) {
        let mut elapsed = now.since(self.last_tick);
        self.last_tick = now;
        // After such a gap it is the controller that was away, and nobody is charged for it.
        if elapsed > self.settings.lease_time / 2 {
            self.awake_since = now;
            elapsed = Duration::ZERO;
        }
        let silent =
            fleet.hosts().filter(|(_, it)| it.is_online() && self.is_silent(it.heard(), now));
        for name in Vec::from_iter(silent.map(|(name, _)| name.clone())) {
            fleet.edit(&name, |host| host.go_offline(now));
        }
        self.waited.retain(|id, _| runs.is_open(id));
        for id in runs.ids_where(|_| true) {
            for event in
                runs.read(&id, |run| self.expired_leases(run, fleet, now)).unwrap_or_default()
            {
                runs.record(&id, event, now);
            }
            for shard in runs.read(&id, |it| shards_to_release(it, fleet, now)).unwrap_or_default()
            {
                runs.record(&id, Event::Released { shard }, now);
            }
            if let Some(reason) = runs.read(&id, |run| why_overdue(run, now)).flatten() {
                runs.cut_short(&id, RunState::Finished, reason, now);
            }
            let expired = runs.read(&id, |run| self.advance_queue_time(run, fleet, elapsed, now));
            for event in expired.unwrap_or_default() {
                runs.record(&id, event, now);
            }
            runs.settle(&id, now);
        }
        runs.note_possible_orders();
    }

    fn is_silent(&self, heard: Time, now: Time) -> bool {
        now.since(heard.max(self.awake_since)) > self.settings.lease_time
    }

    fn expired_leases(&self, run: &Run, fleet: &Fleet, now: Time) -> Vec<Event> {
        let expired =
            run.live_shards().filter(|it| self.is_silent(last_heard(run, it, fleet), now));
        let revoked = expired.map(|shard| {
            let reason = format!("lost contact with {}", shard.grant().device.agent);
            Event::Revoked { shard: shard.grant().shard, reason, lost: true }
        });
        revoked.collect()
    }

    /// Gives what ends the wait of each task that has waited long enough.
    fn advance_queue_time(
        &mut self,
        run: &Run,
        fleet: &Fleet,
        elapsed: Duration,
        now: Time,
    ) -> Vec<Event> {
        let waited = self.waited.entry(run.id().clone()).or_default();
        waited.resize(run.tasks().len(), Duration::ZERO);
        let mut events = Vec::new();
        for task in run.active_tasks() {
            let place = Placement { run, task, fleet, now };
            if !is_stalled(place) {
                continue;
            }
            waited[task] += elapsed;
            let deadline = run.plan().tasks[task].queue_deadline;
            let reason = if is_hopeless(place, self.settings.closed_fleet) {
                why_stalled(place)
            } else if waited[task] >= deadline {
                format!("{}, after waiting {}", why_stalled(place), format_duration(deadline))
            } else {
                continue;
            };
            events.push(match run.task(task).has_optional_work() {
                true => Event::AuditsWaived { task },
                false => Event::Abandoned { task, reason },
            });
        }
        events
    }
}

/// A lease is kept alive by its reports, and by polls that say that its device is busy with it.
fn last_heard(run: &Run, shard: &Shard, fleet: &Fleet) -> Time {
    let name = &shard.grant().device;
    let Some((host, device)) = fleet.host(&name.agent).zip(fleet.device(name)) else {
        return shard.heard();
    };
    let lease = LeaseId { run: run.id().clone(), number: shard.grant().shard };
    let polled = match device.is_busy_with(&lease) {
        true => host.heard(),
        false => device.condition_since().min(host.heard()),
    };
    shard.heard().max(polled)
}

fn why_overdue(run: &Run, now: Time) -> Option<String> {
    let deadline = run.plan().deadline;
    (now.since(run.submitted()) >= deadline)
        .then(|| format!("the run reached its deadline of {}", format_duration(deadline)))
}
