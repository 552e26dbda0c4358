//! The one task that changes the farm. It takes requests in batches, each batch one transaction,
//! and answers none until that is durable. The farm in memory is only a cache of the database.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use gfxfarm_jobs::id::{AgentName, RunId};
use gfxfarm_jobs::wire::{Orders, Poll};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep_until, timeout};

use crate::change_log::log_changes;
use crate::error::{Cause, Error, Result};
use crate::policy::farm::{Farm, Settings, describe_panic};
use crate::policy::model::{Caller, Time};
use crate::policy::run::Run;
use crate::store::{Revision, Store};
use crate::system::now;

const BATCH: usize = 1024;
const TICK: Duration = Duration::from_millis(200);
/// A tick looks at every host, so a large fleet has fewer: two a second for 10,000.
const TICK_PER_HELD_POLL: Duration = Duration::from_micros(50);
/// A cut network gives no error, and the wait for one would be a quarter of an hour.
const LONGEST_TRANSACTION: Duration = Duration::from_secs(60);
/// An agent that has found nobody there waits up to five seconds before it calls again.
const TIME_TO_RECONNECT: Duration = Duration::from_secs(10);

/// Sends an answer once its batch is committed.
type Reply = Box<dyn FnOnce(Result<()>) + Send>;
type Operation = Box<dyn FnOnce(Result<&mut Batch>) -> Option<Reply> + Send>;
/// Runs that have left the farm, held until they are frozen so that nobody need replay them.
type EndedRuns = Arc<Mutex<Vec<Run>>>;

#[derive(Clone)]
pub struct WriterHandle {
    operations: mpsc::Sender<Operation>,
    endings: watch::Receiver<()>,
    ended: EndedRuns,
}

pub struct Writer {
    store: Store,
    settings: Settings,
    operations: mpsc::Receiver<Operation>,
    endings: watch::Sender<()>,
    ended: EndedRuns,
    cache: Option<(Farm, Revision)>,
    held_polls: BTreeMap<AgentName, oneshot::Sender<Orders>>,
}

struct Batch<'a> {
    farm: &'a mut Farm,
    now: Time,
    polls: Vec<(AgentName, oneshot::Sender<Orders>)>,
}

impl WriterHandle {
    pub fn new(store: Store, settings: Settings) -> (WriterHandle, Writer) {
        let (sender, operations) = mpsc::channel(BATCH);
        let (endings, watcher) = watch::channel(());
        let ended = EndedRuns::default();
        let writer = Writer {
            store,
            settings,
            operations,
            endings,
            ended: Arc::clone(&ended),
            cache: None,
            held_polls: BTreeMap::new(),
        };
        (WriterHandle { operations: sender, endings: watcher, ended }, writer)
    }

    /// Reads or changes the farm. Everything else waits meanwhile, so the operation must be quick.
    pub async fn call<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&mut Farm, Time) -> T + Send + 'static,
    ) -> Result<T> {
        self.join_batch(|batch| operation(batch.farm, batch.now)).await
    }

    /// `None` if the run is not open. `look` must be quick too.
    pub async fn read_run<T: Send + 'static>(
        &self,
        id: &RunId,
        look: impl FnOnce(&Run, &Farm, Time) -> T + Send + 'static,
    ) -> Result<Option<T>> {
        let id = id.clone();
        self.call(move |farm, now| farm.read_run(&id, |run| look(run, farm, now))).await
    }

    /// The ids of the runs that [`WriterHandle::take_ended`] can give.
    pub fn ended(&self) -> Vec<RunId> {
        let ended = self.ended.lock().unwrap_or_else(PoisonError::into_inner);
        ended.iter().map(|run| run.id().clone()).collect()
    }

    pub fn take_ended(&self, id: &RunId) -> Option<Run> {
        let mut ended = self.ended.lock().unwrap_or_else(PoisonError::into_inner);
        let position = ended.iter().position(|run| run.id() == id)?;
        Some(ended.remove(position))
    }

    /// Waits up to `hold` for the agent to have orders.
    pub async fn poll(&self, caller: Caller, poll: Poll, hold: Duration) -> Result<Orders> {
        let (sender, orders) = oneshot::channel();
        let check_in = move |batch: &mut Batch| {
            let is_held = batch.farm.poll(&caller, &poll, batch.now)?;
            if is_held {
                batch.polls.push((poll.agent, sender));
            }
            Ok::<_, Error>(())
        };
        self.join_batch(check_in).await??;
        Ok(timeout(hold, orders).await.ok().and_then(Result::ok).unwrap_or_default())
    }

    /// Changes whenever a run may have ended.
    pub fn endings(&self) -> watch::Receiver<()> {
        let mut endings = self.endings.clone();
        endings.mark_unchanged();
        endings
    }

    async fn join_batch<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&mut Batch) -> T + Send + 'static,
    ) -> Result<T> {
        let (sender, answer) = oneshot::channel();
        let operation: Operation = Box::new(|batch| match batch.map(operation) {
            Ok(value) => Some(Box::new(|committed| drop(sender.send(committed.map(|()| value))))),
            Err(error) => {
                let _ = sender.send(Err(error));
                None
            }
        });
        self.operations.send(operation).await.map_err(|_| Cause::Stopped)?;
        answer.await.map_err(|_| Cause::Stopped)?
    }
}

impl Writer {
    /// Until it is dropped, which ends every held poll, or a newer controller upgrades the database.
    pub async fn run(mut self) -> Error {
        let mut next_tick = Instant::now();
        let mut was_failing = false;
        loop {
            let mut operations = Vec::new();
            let is_tick = tokio::select! {
                biased;
                () = sleep_until(next_tick) => true,
                1.. = self.operations.recv_many(&mut operations, BATCH) => false,
            };
            let mut replies = Vec::new();
            // The farm sets aside a run that panics. Any other panic fails this batch alone, and
            // takes with it the cached farm that it may have left half changed.
            let batch = AssertUnwindSafe(self.run_batch(&mut operations, &mut replies, is_tick));
            let outcome = match batch.catch_unwind().await {
                Ok(Err(error)) if matches!(error.cause(), Cause::NewerSchema(_)) => return error,
                Ok(outcome) => outcome.map_err(Arc::new),
                Err(panic) => Err(Arc::new(Cause::Panicked(describe_panic(&*panic)).into())),
            };
            if is_tick {
                let pause = TICK.max(TICK_PER_HELD_POLL * self.held_polls.len() as u32);
                next_tick = Instant::now() + pause.min(self.settings.lease_time / 8);
            }
            match &outcome {
                Err(error) if !was_failing => tracing::error!("{error}"),
                Ok(()) if was_failing => tracing::info!("the database is working again"),
                _ => {}
            }
            was_failing = outcome.is_err();
            let outcome = || outcome.clone().map_err(|error| Error::from(Cause::Shared(error)));
            replies.into_iter().for_each(|reply| reply(outcome()));
            for operation in operations {
                if let Err(error) = outcome() {
                    operation(Err(error));
                }
            }
        }
    }

    /// Leaves in `operations` those that it never got to. After any failure the farm is loaded
    /// anew, and since it counts silence only from then, no outage expires a lease.
    async fn run_batch(
        &mut self,
        operations: &mut Vec<Operation>,
        replies: &mut Vec<Reply>,
        is_tick: bool,
    ) -> Result<()> {
        let cache = match self.cache.take() {
            Some(cache) => cache,
            None => self.load().await?,
        };
        let transaction = self.transact(cache, operations, replies, is_tick);
        timeout(LONGEST_TRANSACTION, transaction)
            .await
            .map_err(|_| Cause::DatabaseSilent(LONGEST_TRANSACTION))?
    }

    async fn load(&self) -> Result<(Farm, Revision)> {
        let revision = self.store.revision().await?;
        let grace = match revision {
            Revision::FIRST => Duration::ZERO,
            _ => TIME_TO_RECONNECT.saturating_sub(self.settings.lease_time),
        };
        let mut farm = Farm::new(self.settings, now() + grace);
        self.store.load(&mut farm, revision).await?;
        self.endings.send_replace(());
        Ok((farm, revision))
    }

    async fn transact(
        &mut self,
        (mut farm, known): (Farm, Revision),
        operations: &mut Vec<Operation>,
        replies: &mut Vec<Reply>,
        is_tick: bool,
    ) -> Result<()> {
        let mut transaction = self.store.begin().await?;
        let had_news = transaction.catch_up(&mut farm, known).await?;

        let now = now();
        let mut batch = Batch { farm: &mut farm, now, polls: Vec::new() };
        replies.extend(operations.drain(..).filter_map(|operation| operation(Ok(&mut batch))));
        let polled = Vec::from_iter(batch.polls.iter().map(|(agent, _)| agent.clone()));
        self.held_polls.extend(batch.polls);
        if is_tick {
            farm.tick(now);
        }
        let is_anyone_affected = farm.take_may_have_orders();
        let orders = if is_anyone_affected {
            self.held_polls
                .retain(|agent, poll| !poll.is_closed() && farm.fleet().is_online(agent));
            farm.orders(self.held_polls.keys(), now)
        } else {
            farm.orders(&polled, now)
        };

        let changes = farm.take_changes();
        let revision = transaction.commit(&changes, now).await?;
        log_changes(&changes, &farm);
        self.cache = Some((farm, revision));
        for (agent, orders) in orders {
            if let Some(poll) = self.held_polls.remove(&agent) {
                // The agent may have hung up, and is then sent its orders again.
                let _ = poll.send(orders);
            }
        }
        let has_endings = !changes.runs.ended.is_empty() || !changes.runs.set_aside.is_empty();
        self.ended.lock().unwrap_or_else(PoisonError::into_inner).extend(changes.runs.closed);
        if had_news || has_endings {
            self.endings.send_replace(());
        }
        Ok(())
    }
}
