//! The long poll that carries every device's state to the controller and brings orders back.

use std::sync::Arc;
use std::time::Duration;

use gfxfarm_jobs::wire::{Orders, Poll};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{info, warn};

use super::backoff::Backoff;
use super::privacy::Privacy;
use crate::client::{self, Client};
use crate::devices::DeviceTable;

const POLL_PATH: &str = "/v1/agent/poll";
/// Keeps a controller that answers at once, and changes nothing, from being polled in a spin.
const LEAST_POLL_TIME: Duration = Duration::from_millis(100);
/// A poll is repeated after this long, since one that a proxy dropped never gets an answer.
const LONGEST_POLL_TIME: Duration = Duration::from_secs(30);
/// They take about five seconds.
const ODD_ANSWERS: u32 = 6;
const LEAVE_TIME: Duration = Duration::from_secs(1);

pub struct Poller {
    client: Client,
    table: DeviceTable,
    privacy: Arc<Privacy>,
    /// All but `turn` and `devices` stay as they are.
    poll: Poll,
}

impl Poller {
    pub fn new(client: Client, table: DeviceTable, privacy: Arc<Privacy>, poll: Poll) -> Poller {
        Poller { client, table, privacy, poll }
    }

    /// Polls until the controller refuses this agent for good.
    pub async fn run(&mut self) -> client::Error {
        let mut changes = self.table.subscribe();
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
                    if backoff.has_waited() {
                        info!("in contact with the controller again");
                        self.table.set_contact_error(None);
                    }
                    backoff = Backoff::default();
                    has_connected = true;
                    for (device, order) in orders {
                        self.table.apply_order(&device, order);
                    }
                    tokio::select! {
                        () = sleep_until(earliest_repeat) => {}
                        _ = changes.changed() => {}
                    }
                }
                Err(error @ client::Error::Refused { status: 401 | 403 | 409 | 426, .. }) => {
                    return error;
                }
                // Before the first contact, odd answers that go on mean a wrong URL. Later they are
                // likely a proxy's.
                Err(error)
                    if !error.is_transient()
                        && !has_connected
                        && backoff.waits() >= ODD_ANSWERS =>
                {
                    return error;
                }
                Err(error) => {
                    if !backoff.has_waited() {
                        warn!("{error}; trying again");
                        self.table.set_contact_error(Some(error.to_string()));
                    }
                    backoff.wait().await;
                }
            }
        }
    }

    /// Tells the controller that this agent is leaving, so that it need not wait for a timeout.
    pub async fn leave(mut self) -> Result<(), client::Error> {
        self.refresh();
        self.poll.leaving = true;
        let answer = timeout(LEAVE_TIME, self.client.post::<Orders>(POLL_PATH, &self.poll)).await;
        answer.map_err(|late| client::Error::unreachable(self.client.url(), &late))?.map(drop)
    }

    fn refresh(&mut self) {
        self.poll.turn += 1;
        self.poll.devices = self.table.statuses();
        for device in &mut self.poll.devices {
            self.privacy.condition(&mut device.condition);
        }
    }
}
