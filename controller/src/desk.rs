//! The one task that changes the farm. It takes requests in batches, each batch one transaction,
//! and answers none until that is durable. The farm in memory is only a cache of the database.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use gfxfarm_jobs::id::AgentName;
use gfxfarm_jobs::wire::{Orders, Poll};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep_until, timeout};

use crate::error::{Cause, Error, Result};
use crate::now;
use crate::policy::{Caller, Farm, Settings, Time};
use crate::store::{Revision, Store};

const BATCH: usize = 1024;
const TICK: Duration = Duration::from_millis(200);
/// A tick looks at every host, so a large fleet has fewer: two a second for 10,000.
const TICK_PER_HELD_POLL: Duration = Duration::from_micros(50);
/// A cut network gives no error, and the wait for one would be a quarter of an hour.
const LONGEST_TURN: Duration = Duration::from_secs(60);
/// An agent that has found nobody there waits up to five seconds before it calls again.
const TIME_TO_RECONNECT: Duration = Duration::from_secs(10);

/// Sends an answer once its batch is committed.
type Reply = Box<dyn FnOnce(Result<()>) + Send>;
type Operation = Box<dyn FnOnce(Result<&mut Batch>) -> Option<Reply> + Send>;

#[derive(Clone)]
pub struct Desk {
    operations: mpsc::Sender<Operation>,
    endings: watch::Receiver<()>,
}

pub struct Clerk {
    store: Store,
    settings: Settings,
    operations: mpsc::Receiver<Operation>,
    endings: watch::Sender<()>,
    cache: Option<(Farm, Revision)>,
    held_polls: BTreeMap<AgentName, oneshot::Sender<Orders>>,
}

struct Batch<'a> {
    farm: &'a mut Farm,
    now: Time,
    polls: Vec<(AgentName, oneshot::Sender<Orders>)>,
}

impl Desk {
    pub fn new(store: Store, settings: Settings) -> (Desk, Clerk) {
        let (sender, operations) = mpsc::channel(BATCH);
        let (endings, watcher) = watch::channel(());
        let clerk = Clerk {
            store,
            settings,
            operations,
            endings,
            cache: None,
            held_polls: BTreeMap::new(),
        };
        (Desk { operations: sender, endings: watcher }, clerk)
    }

    /// Reads or changes the farm. Everything else waits meanwhile, so the operation must be quick.
    pub async fn call<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&mut Farm, Time) -> T + Send + 'static,
    ) -> Result<T> {
        self.join_batch(|batch| operation(batch.farm, batch.now)).await
    }

    /// Waits up to `hold` for the agent to have orders.
    pub async fn poll(&self, caller: Caller, poll: Poll, hold: Duration) -> Result<Orders> {
        let (sender, orders) = oneshot::channel();
        let check_in = move |batch: &mut Batch| {
            let is_held = batch.farm.poll(&caller, &poll, batch.now)?;
            batch.polls.extend(is_held.then_some((poll.agent, sender)));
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

impl Clerk {
    /// Until it is dropped, which ends every held poll.
    pub async fn work(mut self) {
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
            let outcome =
                self.transact(&mut operations, &mut replies, is_tick).await.map_err(Arc::new);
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
                outcome().err().and_then(|error| operation(Err(error)));
            }
        }
    }

    /// Leaves in `operations` those that it never got to. After any failure the farm is loaded
    /// anew, and since it counts silence only from then, no outage expires a lease.
    async fn transact(
        &mut self,
        operations: &mut Vec<Operation>,
        replies: &mut Vec<Reply>,
        is_tick: bool,
    ) -> Result<()> {
        let cache = match self.cache.take() {
            Some(cache) => cache,
            None => self.load().await?,
        };
        let turn = self.take_turn(cache, operations, replies, is_tick);
        timeout(LONGEST_TURN, turn).await.map_err(|_| Cause::DatabaseSilent(LONGEST_TURN))?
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

    async fn take_turn(
        &mut self,
        (mut farm, known): (Farm, Revision),
        operations: &mut Vec<Operation>,
        replies: &mut Vec<Reply>,
        is_tick: bool,
    ) -> Result<()> {
        let mut turn = self.store.take_turn().await?;
        let had_news = turn.catch_up(&mut farm, known).await?;

        let now = now();
        let mut batch = Batch { farm: &mut farm, now, polls: Vec::new() };
        replies.extend(operations.drain(..).filter_map(|operation| operation(Ok(&mut batch))));
        let polled = Vec::from_iter(batch.polls.iter().map(|(agent, _)| agent.clone()));
        self.held_polls.extend(batch.polls);
        if is_tick {
            farm.tick(now);
        }
        let orders = if farm.take_stirred() {
            self.held_polls.retain(|agent, poll| !poll.is_closed() && farm.is_online(agent));
            farm.orders(self.held_polls.keys(), now)
        } else {
            farm.orders(&polled, now)
        };

        let changes = farm.take_changes();
        self.cache = Some((farm, turn.commit(&changes, now).await?));
        for (agent, orders) in orders {
            self.held_polls.remove(&agent).map(|poll| poll.send(orders));
        }
        if had_news || !changes.ended.is_empty() {
            self.endings.send_replace(());
        }
        Ok(())
    }
}
