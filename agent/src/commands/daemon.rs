//! Runs an agent as a process of its own. Signals, new settings, an update and `leave` each end it
//! in their own way.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, fs};

use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::agent::Agent;
use super::enrolment::Enrolment;
use super::options::Options;
use crate::error::Error;
use crate::platform::{self, AgentFailure, StopRequest, StopSignals};
use crate::settings::STATE_FILE;
use crate::update::Installation;

const TICK: Duration = Duration::from_secs(1);
/// An update that has served for this long has started.
const TRIAL_TIME: Duration = Duration::from_secs(30);
const UPDATE_EVERY: Duration = Duration::from_secs(3600);

/// What follows once the agent has stopped.
#[derive(Clone, Copy, PartialEq)]
enum Sequel {
    Exit,
    Restart,
    Update,
}

/// Serves until told otherwise. SIGTERM drains the agent; a second signal, or Ctrl-C, stops it.
pub async fn serve(options: Options) -> Result<(), Error> {
    let program = env::current_exe().map_err(Error::NoHelper)?;
    let installation = Installation::find(&options.state).filter(|_| cfg!(unix));
    let restart = || Err(Error::file(&program)(platform::restart(&program)));
    let go_back = |installation: &Installation, why: &dyn std::fmt::Display| {
        warn!("going back to the agent from before the update: {why}");
        installation.go_back().and_then(|()| restart())
    };
    if let Some(installation) = installation.as_ref().filter(|it| it.has_died_on_trial()) {
        return go_back(installation, &"its last start ended unasked");
    }
    let mut signals = StopSignals::listen(&options.state).map_err(Error::Signals)?;
    let result = serve_until_ended(&mut signals, options, installation.as_ref()).await;
    signals.close(result.as_ref().err().map(|error| AgentFailure {
        message: error.to_string(),
        is_bad_input: error.is_bad_input(),
    }));
    if let Some(installation) = installation.as_ref().filter(|it| it.is_on_trial()) {
        match &result {
            Ok(_) | Err(Error::Locked(_)) => installation.end_trial(),
            // A revoked token is no fault of the program's.
            Err(Error::Controller(error)) if error.status() == Some(401) => {
                installation.end_trial()
            }
            Err(error) => return go_back(installation, error),
        }
    }
    match (result?, &installation) {
        (Sequel::Exit, _) => Ok(()),
        (Sequel::Update, Some(installation)) => {
            installation.swap()?;
            restart().or_else(|error| go_back(installation, &error))
        }
        _ => restart(),
    }
}

async fn serve_until_ended(
    signals: &mut StopSignals,
    options: Options,
    installation: Option<&Installation>,
) -> Result<Sequel, Error> {
    let (state, began) = (options.state.clone(), Instant::now());
    let (settings, joined) = (settings_in(&state), Enrolment::load(&state)?);
    let updates =
        fetch_updates(installation.zip(joined.as_ref()).filter(|_| options.choices.auto_update));
    let token = options.token()?;
    let agent = Agent::start(options, token).await?;
    let (drain, stop) = (agent.drain_token(), CancellationToken::new());
    let serving = agent.serve(stop.clone());
    tokio::pin!(serving, updates);
    let (mut sequel, mut ticks) = (None, tokio::time::interval(TICK));
    loop {
        tokio::select! {
            result = &mut serving => {
                // `leave` gives up the token a moment before it removes the enrolment.
                if result.is_err() && joined.is_some() {
                    tokio::time::sleep(TICK).await;
                    if !Enrolment::file(&state).exists() {
                        return Ok(Sequel::Exit);
                    }
                }
                return result.map(|()| sequel.unwrap_or(Sequel::Exit));
            }
            () = &mut updates => {}
            request = signals.next() => {
                match (request, sequel.replace(Sequel::Exit)) {
                    (StopRequest::Drain, None | Some(Sequel::Update)) => {
                        info!("finishing the work in hand; a second signal stops it at once");
                        drain.cancel();
                    }
                    _ => stop.cancel(),
                }
            }
            _ = ticks.tick(), if !stop.is_cancelled() => {
                if joined.is_some() && !Enrolment::file(&state).exists() {
                    sequel = Some(Sequel::Exit);
                    stop.cancel();
                } else if cfg!(unix) && settings_in(&state) != settings {
                    info!("starting again, with new settings");
                    sequel.get_or_insert(Sequel::Restart);
                    stop.cancel();
                } else if sequel.is_none() && installation.is_some_and(Installation::is_staged) {
                    info!("updating, once the work in hand is done");
                    sequel = Some(Sequel::Update);
                    drain.cancel();
                } else if let Some(installation) = installation.filter(|_| began.elapsed() > TRIAL_TIME) {
                    installation.end_trial();
                }
            }
        }
    }
}

fn settings_in(state: &Path) -> Option<Vec<u8>> {
    fs::read(state.join(STATE_FILE)).ok()
}

/// Never ends.
async fn fetch_updates(chosen: Option<(&Installation, &Enrolment)>) {
    while let Some((installation, joined @ Enrolment { agent_key: Some(key), .. })) = chosen {
        if let Err(error) = async { installation.stage(&joined.client()?, key, false).await }.await
        {
            warn!("cannot update: {error}");
        }
        tokio::time::sleep(UPDATE_EVERY).await;
    }
    std::future::pending().await
}
