//! Waits between tries to reach the controller.

use std::time::Duration;

use tokio::time::sleep;

/// Waits double up to five seconds, with jitter so that a fleet does not reconnect all at once.
#[derive(Default)]
pub struct Backoff {
    waits: u32,
}

impl Backoff {
    pub async fn wait(&mut self) {
        let longest =
            (Duration::from_millis(100) * (1 << self.waits.min(6))).min(Duration::from_secs(5));
        self.waits = self.waits.saturating_add(1);
        sleep(longest.mul_f64(rand::random_range(0.5..1.0))).await;
    }

    pub fn waits(&self) -> u32 {
        self.waits
    }

    pub fn has_waited(&self) -> bool {
        self.waits > 0
    }
}
