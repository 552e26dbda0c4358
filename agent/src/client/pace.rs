//! Holds all of a client's transfers, together, to a number of bytes a second.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// A timer wakes a little late, and that time is not lost.
const SLACK: Duration = Duration::from_millis(50);

/// The default never waits.
#[derive(Clone, Debug, Default)]
pub struct Pace(Option<Arc<(u64, Mutex<Instant>)>>);

impl Pace {
    pub fn new(bytes_per_second: u64) -> Pace {
        Pace(Some(Arc::new((bytes_per_second.max(1), Mutex::new(Instant::now())))))
    }

    /// Waits until these bytes, and all before them, have been paid for.
    pub async fn pass(&self, bytes: usize) {
        if let Some(paid) = self.book(bytes, Instant::now()) {
            sleep_until(paid).await;
        }
    }

    fn book(&self, bytes: usize, now: Instant) -> Option<Instant> {
        let (rate, paid) = &**self.0.as_ref()?;
        let mut paid = paid.lock().unwrap_or_else(PoisonError::into_inner);
        let start = (*paid).max(now.checked_sub(SLACK).unwrap_or(now));
        *paid = start + Duration::from_secs_f64(bytes as f64 / *rate as f64);
        Some(*paid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clones_share_one_budget_and_idle_time_earns_no_burst() {
        let (pace, later) = (Pace::new(1000), Instant::now() + Duration::from_secs(3600));
        assert_eq!(pace.book(2000, later), Some(later - SLACK + Duration::from_secs(2)));
        assert_eq!(pace.clone().book(1000, later), Some(later - SLACK + Duration::from_secs(3)));
    }
}
