//! Runs an agent as a process of its own, and turns signals into a drain or a stop.

use tokio_util::sync::CancellationToken;
use tracing::info;

use super::agent::Agent;
use super::options::Options;
use crate::error::Error;
use crate::platform::{AgentFailure, StopRequest, StopSignals};

/// Serves until told otherwise. SIGTERM drains the agent; a second signal, or Ctrl-C, stops it.
pub async fn serve(options: Options) -> Result<(), Error> {
    let mut signals = StopSignals::listen(&options.state).map_err(Error::Signals)?;
    let result = serve_until_signalled(&mut signals, options).await;
    signals.close(result.as_ref().err().map(|error| AgentFailure {
        message: error.to_string(),
        is_bad_input: error.is_bad_input(),
    }));
    result
}

async fn serve_until_signalled(signals: &mut StopSignals, options: Options) -> Result<(), Error> {
    let token = options.token()?;
    let agent = Agent::start(options, token).await?;
    let (drain, stop) = (agent.drain_token(), CancellationToken::new());
    let serving = agent.serve(stop.clone());
    tokio::pin!(serving);
    loop {
        tokio::select! {
            result = &mut serving => return result,
            request = signals.next() => match request {
                StopRequest::Drain if !drain.is_cancelled() => {
                    info!("finishing the work in hand; a second signal stops it at once");
                    drain.cancel();
                }
                _ => stop.cancel(),
            },
        }
    }
}
