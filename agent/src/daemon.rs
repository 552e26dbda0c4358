//! An agent as a process of its own, which signals drain or stop.

use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::platform::{Request, Requests};
use crate::{Agent, Error, Options};

/// Serves until told otherwise. SIGTERM drains the agent; a second signal, or Ctrl-C, stops it.
pub async fn serve(options: Options) -> Result<(), Error> {
    let mut requests = Requests::listen(&options.state).map_err(Error::Signals)?;
    let result = heed(&mut requests, options).await;
    requests.close(result.as_ref().err());
    result
}

async fn heed(requests: &mut Requests, options: Options) -> Result<(), Error> {
    let token = options.token()?;
    let agent = Agent::start(options, token).await?;
    let (drain, stop) = (agent.drain.clone(), CancellationToken::new());
    let serving = agent.serve(stop.clone());
    tokio::pin!(serving);
    loop {
        tokio::select! {
            result = &mut serving => return result,
            request = requests.next() => match request {
                Request::Drain if !drain.is_cancelled() => {
                    info!("finishing the work in hand; a second signal stops it at once");
                    drain.cancel();
                }
                _ => stop.cancel(),
            },
        }
    }
}
