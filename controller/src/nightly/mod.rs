//! What outlasts a single run: schedules, histories, the gate, retention and the webhook.

mod gate;
mod history;
mod retention;
mod schedules;
#[cfg(test)]
mod tests;
mod webhook;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::RunState;
use gfxfarm_jobs::wire::{GateRequest, Prune};

use self::webhook::Webhook;
use crate::error::Result;
use crate::{App, now};

const TICK: Duration = Duration::from_millis(500);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);
const PRUNE_EVERY: Duration = Duration::from_secs(6 * 3600);

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Delete runs and builds this old, unless they are pinned or still in use [default: keep all]
    #[arg(long, env = "GFXFARM_KEEP", value_parser = keep, value_name = "TIME")]
    pub keep: Option<Duration>,
    /// Post finished runs, gates' decisions, quarantines and missed slots here
    #[arg(long, env = "GFXFARM_WEBHOOK", hide_env_values = true, value_name = "URL")]
    pub webhook: Option<String>,
    /// A file that holds the webhook's secret, in place of GFXFARM_WEBHOOK_SECRET
    #[arg(long, requires = "webhook", value_name = "FILE")]
    pub webhook_secret_file: Option<PathBuf>,
}

fn keep(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).map_err(|why| why.to_string())?;
    (time >= retention::SHORTEST_KEEP).then_some(time).ok_or_else(|| "give at least 1m".to_owned())
}

/// The work that a controller does unasked. All of it is safe for several to do at once.
pub struct Chores {
    keep: Option<Duration>,
    webhook: Option<Webhook>,
}

impl Chores {
    pub fn new(options: &Options) -> Result<Chores> {
        Ok(Chores { keep: options.keep, webhook: Webhook::new(options)? })
    }

    pub async fn work(&self, app: &App) {
        let schedule = every(TICK, "keep the schedules", || app.keep_schedules(now()));
        let measuring = tokio::sync::Mutex::default();
        let judge = every(TICK, "gate a scheduled run", || async {
            app.score_ended_runs().await?;
            app.gate_scheduled_runs(&mut *measuring.lock().await).await
        });
        let deliver = every(TICK, "deliver to the webhook", || async {
            let Some(webhook) = &self.webhook else { return Ok(()) };
            webhook.deliver_due(&app.store).await
        });
        let prune = every(PRUNE_EVERY, "prune", || async {
            let Some(keep) = self.keep else { return Ok(()) };
            let pruned = app
                .prune(Prune { older_than_seconds: keep.as_secs(), dry_run: false }, now())
                .await?;
            let (runs, freed) = (pruned.runs.len(), bytesize::ByteSize(pruned.deleted_bytes));
            tracing::info!(
                "pruned {} and {freed} of blobs",
                gfxfarm_jobs::text::count(runs, "run")
            );
            Ok(())
        });
        tokio::join!(schedule, judge, deliver, prune);
    }
}

async fn every<F: Future<Output = Result<()>>>(
    period: Duration,
    what: &str,
    chore: impl Fn() -> F,
) {
    loop {
        let done = chore().await.inspect_err(|error| tracing::error!("cannot {what}: {error}"));
        tokio::time::sleep(if done.is_ok() { period } else { period.max(PAUSE_AFTER_FAILURE) })
            .await;
    }
}

impl App {
    /// `measuring` remembers what each run's gate is waiting for, since asking it is costly.
    async fn gate_scheduled_runs(&self, measuring: &mut HashMap<RunId, Vec<RunId>>) -> Result<()> {
        let ungated = self.store.ungated_runs().await?;
        measuring.retain(|run, _| ungated.contains(run));
        let mut outcome = Ok(());
        'runs: for run in ungated {
            for measurement in measuring.get(&run).into_iter().flatten() {
                if self.store.state_of(measurement).await? == Some(RunState::Running) {
                    continue 'runs;
                }
            }
            match self.gate(&run, GateRequest::default(), false).await {
                Ok(report) => drop(measuring.insert(run, report.measurements)),
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }
}
