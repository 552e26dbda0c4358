//! The work that a controller does unasked. All of it is safe for several to do at once.

use std::collections::HashMap;
use std::time::Duration;

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::wire::{GateRequest, Prune};

use super::all::Services;
use super::chat::tell_chats;
use super::gate::Keep;
use super::webhook::Deliveries;
use crate::error::Result;
use crate::options::NightlyOptions;
use crate::system::now;

const TICK: Duration = Duration::from_millis(500);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);
const PRUNE_EVERY: Duration = Duration::from_secs(6 * 3600);

pub struct Background {
    keep: Option<Duration>,
    deliveries: Deliveries,
    public_url: Option<String>,
}

impl Background {
    pub fn new(options: &NightlyOptions) -> Result<Background> {
        Ok(Background {
            keep: options.keep,
            deliveries: Deliveries::new(options)?,
            public_url: options.public_url.as_ref().map(ToString::to_string),
        })
    }

    pub async fn run(&self, services: &Services, own_url: &str) {
        let dashboard = self.public_url.as_deref().unwrap_or(own_url).trim_end_matches('/');
        let schedule = every(TICK, "keep the schedules", || services.schedules.start_due(now()));
        let measuring = tokio::sync::Mutex::default();
        let judge = every(TICK, "gate a scheduled run", || async {
            services.freezer.score_ended_runs().await?;
            gate_scheduled_runs(services, &mut *measuring.lock().await).await
        });
        let control = every(TICK, "gate a run again", || services.gates.decide_awaiting());
        let bisect = every(TICK, "bisect", || async {
            let started = bisect_scheduled_runs(services).await;
            services.bisections.advance_all().await.and(started)
        });
        let tell = every(TICK, "tell the chats", || tell_chats(&services.store, dashboard));
        let deliver = every(TICK, "deliver to the webhook", || {
            self.deliveries.deliver_due(&services.store, dashboard)
        });
        let prune = every(PRUNE_EVERY, "prune", || async {
            let Some(keep) = self.keep else { return Ok(()) };
            let pruned = services
                .retention
                .prune(Prune { older_than_seconds: keep.as_secs(), dry_run: false }, now())
                .await?;
            let (runs, freed) = (pruned.runs.len(), bytesize::ByteSize(pruned.deleted_bytes));
            tracing::info!(
                "pruned {} and {freed} of blobs",
                gfxfarm_jobs::text::count(runs, "run")
            );
            Ok(())
        });
        tokio::join!(schedule, judge, control, bisect, tell, deliver, prune);
    }
}

async fn every<F: Future<Output = Result<()>>>(period: Duration, what: &str, work: impl Fn() -> F) {
    loop {
        let done = work().await.inspect_err(|error| tracing::error!("cannot {what}: {error}"));
        tokio::time::sleep(if done.is_ok() { period } else { period.max(PAUSE_AFTER_FAILURE) })
            .await;
    }
}

/// `measuring` remembers what each run's gate is waiting for, since asking it is costly.
async fn gate_scheduled_runs(
    services: &Services,
    measuring: &mut HashMap<RunId, Vec<RunId>>,
) -> Result<()> {
    let ungated = services.store.ungated_runs().await?;
    measuring.retain(|run, _| ungated.contains(run));
    let mut outcome = Ok(());
    for run in ungated {
        if services.gates.is_any_open(measuring.get(&run).map_or(&[], Vec::as_slice)).await? {
            continue;
        }
        match services.gates.decide(&run, GateRequest::default(), Keep::AfterControl).await {
            Ok(report) => {
                measuring.insert(run, report.experiments().cloned().collect());
            }
            Err(error) => outcome = Err(error),
        }
    }
    outcome
}

/// Waits for each run's control, since a machine's failures are not bisected.
async fn bisect_scheduled_runs(Services { store, gates, bisections, .. }: &Services) -> Result<()> {
    for (run, name) in store.unbisected_runs().await? {
        let mut schedules = store.schedules().await?.into_iter().map(|stored| stored.schedule);
        let budget = schedules.find(|it| it.name == name).map_or(0, |it| it.bisect_seconds);
        let decision = match store.decision(&run).await {
            Err(error) if error.damage().is_some() => None,
            decision => decision?,
        };
        if let Some(mut decision) = decision.filter(|_| budget > 0) {
            if gates.is_any_open(&decision.controls).await? {
                continue;
            }
            if decision.awaits_control {
                let request =
                    GateRequest { baseline: decision.baseline.clone(), ..GateRequest::default() };
                decision = gates.decide(&run, request, Keep::Nothing).await.unwrap_or(decision);
            }
            bisections.start_unasked(&decision, budget).await?;
        }
        store.note_bisected(&run).await?;
    }
    Ok(())
}
