//! The two routes of the agent protocol.

use std::collections::BTreeSet;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::target::Arch;
use gfxfarm_jobs::wire::{PROTOCOL, Poll, Progress, Receipt};
use serde::Deserialize;

use super::Shared;
use super::refusal::refuse;
use crate::error::{Cause, Result};
use crate::policy::Refused;
use crate::store::Token;

/// A poll is stored with its host, so it is kept small.
const MAX_POLL_BYTES: usize = 256 << 10;
const MAX_DEVICES: usize = 128;

/// What every version's poll has.
#[derive(Deserialize)]
struct Greeting {
    protocol: u32,
}

pub async fn poll(
    State(app): Shared,
    Extension(token): Extension<Token>,
    body: Bytes,
) -> Result<Response> {
    if body.len() > MAX_POLL_BYTES {
        return Err(Cause::TooBig(format!("a poll may hold at most {MAX_POLL_BYTES} bytes")).into());
    }
    let invalid =
        |why: serde_json::Error| Refused::Invalid(format!("the poll cannot be read: {why}"));
    let Greeting { protocol } = serde_json::from_slice(&body).map_err(invalid)?;
    if protocol != PROTOCOL {
        let older = if protocol < PROTOCOL { "agent" } else { "controller" };
        let why = format!(
            "the agent speaks protocol {protocol} and the controller {PROTOCOL}; upgrade the {older}"
        );
        return Ok(refuse(StatusCode::UPGRADE_REQUIRED, why));
    }
    let poll: Poll = serde_json::from_slice(&body).map_err(invalid)?;
    drop(body);
    check(&poll).map_err(Refused::Invalid)?;
    Ok(Json(app.desk.poll(token.caller(), poll, app.lease_time / 3).await?).into_response())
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

pub async fn progress(
    State(app): Shared,
    Extension(token): Extension<Token>,
    Json(progress): Json<Progress>,
) -> Result<Json<Receipt>> {
    app.take_report(token.caller(), progress).await.map(Json)
}
