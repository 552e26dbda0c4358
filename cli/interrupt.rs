//! Turns the signals that ask a program to end into a cancellation.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::exit::{Failure, Result};

/// From this call on, Ctrl-C, SIGTERM and SIGHUP cancel the token and no longer end the process.
pub fn token() -> Result<CancellationToken> {
    token_with(Some(SignalKind::hangup()).filter(|&kind| !is_ignored(kind)))
}

/// For a service, which takes SIGHUP as a request to reload.
pub fn token_reloading(reload: impl Fn() + Send + 'static) -> Result<CancellationToken> {
    let mut hangups = signal(SignalKind::hangup())?;
    tokio::spawn(async move {
        while hangups.recv().await.is_some() {
            reload();
        }
    });
    token_with(None)
}

fn token_with(hangup: Option<SignalKind>) -> Result<CancellationToken> {
    let token = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup) {
        let (mut signal, token) = (signal(kind)?, token.clone());
        tokio::spawn(async move {
            signal.recv().await;
            token.cancel();
        });
    }
    Ok(token)
}

/// `nohup` asks for SIGHUP to be ignored, which a handler would undo.
fn is_ignored(kind: SignalKind) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (kind.as_raw_value() - 1) & 1 == 1)
}

/// Drops the work at an interrupt, which removes its temporary files.
pub async fn until<T>(
    stop: &CancellationToken,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    stop.run_until_cancelled(work).await.unwrap_or_else(|| Err(Failure::interrupted()))
}
