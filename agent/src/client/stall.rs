//! Notices an upload that has stopped making progress.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::error::Elapsed;

/// Returns once no progress has been signalled for `limit`. A frozen controller's kernel keeps the
/// connection alive, so TCP would never time out.
pub async fn stall(mut progress_events: watch::Receiver<()>, limit: Duration) -> Elapsed {
    loop {
        let next_event = async {
            if progress_events.changed().await.is_err() {
                std::future::pending().await
            }
        };
        if let Err(elapsed) = tokio::time::timeout(limit, next_event).await {
            return elapsed;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn an_upload_is_given_up_only_once_it_stops_moving_or_gets_no_answer() {
        let (progress_sender, progress_events) = watch::channel(());
        let mut stall = std::pin::pin!(stall(progress_events, Duration::from_secs(1)));
        for _ in 0..3 {
            progress_sender.send_replace(());
            assert!(stall.as_mut().now_or_never().is_none());
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        drop(progress_sender);
        stall.await;
    }
}
