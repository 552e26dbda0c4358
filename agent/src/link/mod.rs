//! The link to the controller: one long poll that carries every device's state and brings orders
//! back, and a spool of reports for each lease.

mod board;
mod delivery;
mod journal;
mod slot;
mod spool;

use std::sync::Arc;
use std::time::Duration;

use gfxfarm_jobs::wire::{Orders, Poll};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{info, warn};

pub use self::board::{Board, Errand};
pub use self::journal::Journal;
pub use self::slot::{Ground, Slot};
pub use self::spool::{Delivery, Spool};
use crate::client::{self, Client};
use crate::privacy::Privacy;

const POLL_PATH: &str = "/v1/agent/poll";
/// Keeps a controller that answers at once, and changes nothing, from being polled in a spin.
const LEAST_POLL_TIME: Duration = Duration::from_millis(100);
/// A poll that a proxy has swallowed looks the same as one that the controller holds.
const LONGEST_POLL_TIME: Duration = Duration::from_secs(30);
const FAREWELL_TIME: Duration = Duration::from_secs(1);

pub struct Link {
    pub client: Client,
    pub board: Board,
    pub privacy: Arc<Privacy>,
    /// All but `turn` and `devices` stay as they are.
    pub poll: Poll,
}

impl Link {
    /// Polls until the controller refuses this agent for good.
    pub async fn run(&mut self) -> client::Error {
        let mut changes = self.board.subscribe();
        let (mut backoff, mut has_connected) = (Backoff::default(), false);
        loop {
            changes.mark_unchanged();
            self.refresh();
            let earliest_repeat = Instant::now() + LEAST_POLL_TIME;
            let answer = tokio::select! {
                biased;
                answer = self.client.post::<Orders>(POLL_PATH, &self.poll) => answer,
                _ = changes.changed() => continue,
                () = sleep(LONGEST_POLL_TIME) => continue,
            };
            match answer {
                Ok(Orders { orders }) => {
                    if std::mem::take(&mut backoff).has_waited() {
                        info!("in contact with the controller again");
                        self.board.note_trouble(None);
                    }
                    has_connected = true;
                    orders.into_iter().for_each(|(device, order)| self.board.obey(&device, order));
                    tokio::select! {
                        () = sleep_until(earliest_repeat) => {}
                        _ = changes.changed() => {}
                    }
                }
                Err(error) if matches!(error.status(), Some(401 | 403 | 409 | 426)) => {
                    return error;
                }
                // Later on, an odd answer is more likely a proxy's than a wrong URL's.
                Err(error) if !error.is_transient() && !has_connected => return error,
                Err(error) => {
                    if !backoff.has_waited() {
                        warn!("{error}; trying again");
                        self.board.note_trouble(Some(error.to_string()));
                    }
                    backoff.wait().await;
                }
            }
        }
    }

    /// Spares the controller the wait for this agent to time out.
    pub async fn leave(mut self) -> Result<(), client::Error> {
        self.refresh();
        self.poll.leaving = true;
        let answer =
            timeout(FAREWELL_TIME, self.client.post::<Orders>(POLL_PATH, &self.poll)).await;
        answer.map_err(|late| client::Error::unreachable(self.client.url(), &late))?.map(drop)
    }

    fn refresh(&mut self) {
        self.poll.turn += 1;
        self.poll.devices = self.board.statuses();
        self.poll.devices.iter_mut().for_each(|it| self.privacy.condition(&mut it.condition));
    }
}

/// Waits that double up to five seconds, and are spread so that a fleet does not return as one.
#[derive(Default)]
struct Backoff {
    waits: u32,
}

impl Backoff {
    async fn wait(&mut self) {
        let longest =
            (Duration::from_millis(100) * (1 << self.waits.min(6))).min(Duration::from_secs(5));
        self.waits = self.waits.saturating_add(1);
        sleep(longest.mul_f64(rand::random_range(0.5..1.0))).await;
    }

    fn has_waited(&self) -> bool {
        self.waits > 0
    }
}
