//! The clock, threads for heavy work, and memory.

use std::time::SystemTime;

use crate::error::{Cause, Result};
use crate::policy::farm::describe_panic;
use crate::policy::model::Time;

pub fn now() -> Time {
    Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// For after a large run has been dropped. glibc keeps freed memory for the threads that used it,
/// so the next large run, on other threads, would take as much again.
pub fn release_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code, reason = "glibc has no other way to be asked")]
    // SAFETY: it takes no pointer, locks what it works on, and touches only memory that is free.
    unsafe {
        nix::libc::malloc_trim(0);
    }
}

/// For work that grows with a run, which would otherwise hold up heartbeats. A panic in it is an
/// error for the caller alone.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| match error.try_into_panic() {
        Ok(panic) => Cause::Panicked(describe_panic(&*panic)).into(),
        Err(_) => Cause::Stopped.into(),
    })
}
