//! Puts a time limit on reads that a stuck GPU driver can block for ever.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

/// Gives up after `limit`. The blocked thread cannot be cancelled, so it is left running.
pub fn in_time<T: Send + 'static>(
    limit: Duration,
    read: impl FnOnce() -> Option<T> + Send + 'static,
) -> Option<T> {
    let (answer, answered) = mpsc::channel();
    thread::Builder::new().spawn(move || answer.send(read()).is_ok()).ok()?;
    answered.recv_timeout(limit).ok().flatten()
}
