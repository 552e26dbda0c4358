//! Holds all of a client's transfers, together, to a number of bytes a second.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// Timers wake a little late. This much lateness is credited to the next transfer.
const SLACK: Duration = Duration::from_millis(50);

/// The default never waits.
#[derive(Clone, Debug, Default)]
pub struct RateLimit(Option<Arc<(u64, Mutex<Instant>)>>);

impl RateLimit {
    pub fn new(bytes_per_second: u64) -> RateLimit {
        RateLimit(Some(Arc::new((bytes_per_second.max(1), Mutex::new(Instant::now())))))
    }

    /// Waits until the rate allows these bytes, after all that were reserved before them.
    pub async fn wait_for(&self, bytes: usize) {
        if let Some(free_at) = self.reserve(bytes, Instant::now()) {
            sleep_until(free_at).await;
        }
    }

    fn reserve(&self, bytes: usize, now: Instant) -> Option<Instant> {
        let (rate, free_at) = &**self.0.as_ref()?;
        let mut free_at = free_at.lock().unwrap_or_else(PoisonError::into_inner);
        let start = (*free_at).max(now.checked_sub(SLACK).unwrap_or(now));
        *free_at = start + Duration::from_secs_f64(bytes as f64 / *rate as f64);
        Some(*free_at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clones_share_one_budget_and_idle_time_earns_no_burst() {
        let (rate_limit, later) =
            (RateLimit::new(1000), Instant::now() + Duration::from_secs(3600));
        assert_eq!(rate_limit.reserve(2000, later), Some(later - SLACK + Duration::from_secs(2)));
        assert_eq!(
            rate_limit.clone().reserve(1000, later),
            Some(later - SLACK + Duration::from_secs(3))
        );
    }
}
