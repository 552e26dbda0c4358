//! The routes of the agent protocol.

use std::collections::BTreeSet;

use axum::body::Bytes;
use axum::extract::State;
use axum::{Extension, Json};
use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::target::Arch;
use gfxfarm_jobs::wire::{Orders, PROTOCOL, Poll, Progress, Receipt};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::{Cause, Result};
use crate::http::audit::Subject;
use crate::http::state::Shared;
use crate::policy::model::Refused;
use crate::store::Token;

/// A poll is stored with its host, so it is kept small.
const MAX_POLL_BYTES: usize = 256 << 10;
const MAX_DEVICES: usize = 128;

/// What every version's poll and enrolment has.
#[derive(Deserialize)]
struct Greeting {
    protocol: u32,
}

/// Reports an agent's state and waits for orders.
#[utoipa::path(
    post, path = "/v1/agent/poll", request_body = Poll, responses((status = OK, body = Orders)),
)]
pub async fn poll(
    State(services): Shared,
    Extension(token): Extension<Token>,
    body: Bytes,
) -> Result<Json<Orders>> {
    if body.len() > MAX_POLL_BYTES {
        return Err(Cause::TooBig(format!("a poll may hold at most {MAX_POLL_BYTES} bytes")).into());
    }
    let poll: Poll = read_versioned(&body)?;
    drop(body);
    check(&poll).map_err(Refused::Invalid)?;
    if let Some(own) = token.agent.as_ref().filter(|own| **own != poll.agent) {
        return Err(Refused::Forbidden(format!("this token is for the agent {own} alone")).into());
    }
    services.agents.poll(&token, poll).await.map(Json)
}

/// Looks at the protocol first, since another version's request may have any other shape.
pub fn read_versioned<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let invalid = |why| Refused::Invalid(format!("the request cannot be read: {why}"));
    match serde_json::from_slice(body).map_err(invalid)? {
        Greeting { protocol: PROTOCOL } => Ok(serde_json::from_slice(body).map_err(invalid)?),
        Greeting { protocol } => Err(Cause::Protocol(protocol).into()),
    }
}

fn check(poll: &Poll) -> Result<(), String> {
    if poll.devices.len() > MAX_DEVICES {
        return Err(format!("an agent may have at most {MAX_DEVICES} devices"));
    }
    let mut seen = BTreeSet::new();
    for device in poll.devices.iter().map(|status| &status.info) {
        let name: DeviceName =
            format!("{}/{}", poll.agent, device.id).parse().map_err(|why| format!("{why}"))?;
        if device.arch.parse::<Arch>().map_err(|why| format!("{name}: {why}"))?.is_family() {
            return Err(format!("{name}: {} is a family, not an architecture", device.arch));
        }
        if !seen.insert(&device.id) {
            return Err(format!("two devices are called {name}"));
        }
    }
    Ok(())
}

/// Reports what has happened on a lease.
#[utoipa::path(
    post, path = "/v1/agent/progress", request_body = Progress,
    responses((status = OK, body = Receipt)),
)]
pub async fn progress(
    State(services): Shared,
    Extension(token): Extension<Token>,
    Json(progress): Json<Progress>,
) -> Result<Json<Receipt>> {
    services.agents.report(token.caller(), progress).await.map(Json)
}

/// Gives up a volunteer's token, and with it its devices.
#[utoipa::path(post, path = "/v1/agent/leave", responses((status = OK)))]
pub async fn leave(
    State(services): Shared,
    Extension(token): Extension<Token>,
) -> Result<(Extension<Subject>, Json<()>)> {
    let subject = Subject::of(token.agent.as_ref().map_or(&*token.id, |agent| agent.as_str()));
    services.store.revoke_token(&token.id).await?;
    services.writer.call(move |farm, now| farm.dismiss_holders_of(&token.id, now)).await?;
    Ok((subject, Json(())))
}
