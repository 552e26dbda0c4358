//! Reads that a stuck driver can block for good: of its files, or of a process that is inside it.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

/// Gives up after `limit`, and leaves the thread to its fate.
pub fn in_time<T: Send + 'static>(
    limit: Duration,
    read: impl FnOnce() -> Option<T> + Send + 'static,
) -> Option<T> {
    let (answer, answered) = mpsc::channel();
    thread::Builder::new().spawn(move || answer.send(read()).is_ok()).ok()?;
    answered.recv_timeout(limit).ok().flatten()
}
