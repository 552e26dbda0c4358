//! Turns the signals that ask a program to end into a cancellation.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::exit::{Failure, Result};

/// From this call on, Ctrl-C, SIGTERM and SIGHUP cancel the token and no longer end the process.
pub fn token() -> Result<CancellationToken> {
    let token = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let (mut signal, token) = (signal(kind)?, token.clone());
        tokio::spawn(async move {
            signal.recv().await;
            token.cancel();
        });
    }
    Ok(token)
}

/// Drops the work at an interrupt, which removes its temporary files.
pub async fn until<T>(
    stop: &CancellationToken,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    stop.run_until_cancelled(work).await.unwrap_or_else(|| Err(Failure::interrupted()))
}
