//! Making and revoking tokens, and enrolling volunteers.

use std::time::Duration;

use axum::Json;
use axum::extract::{ConnectInfo, Path, Query, Request, State};
use axum::response::IntoResponse;
use gfxfarm_jobs::wire::{
    Enrol, Enrolled, IssuedToken, NewInvitation, NewToken, Role, TokenSummary,
};

use serde::Deserialize;

use super::agents::read_versioned;
use crate::error::{Cause, Result};
use crate::http::audit::Subject;
use crate::http::listener::Peer;
use crate::http::state::{Shared, SharedAccess};
use crate::policy::model::Refused;
use crate::store::{Store, TokenSpec};
use crate::system::now;

const LONGEST_INVITATION: Duration = Duration::from_secs(90 * 24 * 3600);
const LONGEST_EXPIRY: Duration = Duration::from_secs(36_525 * 24 * 3600);
/// Anyone may send one.
const MAX_ENROL_BYTES: usize = 4096;

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RolesQuery {
    /// Without this, `change` is given as `submit`, which the first release can read.
    #[serde(default)]
    reads_newer_roles: bool,
}

impl RolesQuery {
    fn shown(&self, token: TokenSummary) -> TokenSummary {
        match token.role {
            Role::Change if !self.reads_newer_roles => TokenSummary { role: Role::Submit, ..token },
            _ => token,
        }
    }
}

/// Makes a token.
#[utoipa::path(
    post, path = "/v1/tokens", operation_id = "create_token", request_body = NewToken,
    responses((status = OK, body = IssuedToken)),
)]
pub async fn create(
    State(services): Shared,
    Json(NewToken { role, owner, valid_seconds }): Json<NewToken>,
) -> Result<impl IntoResponse> {
    let valid = valid_seconds.map(Duration::from_secs);
    if valid.is_some_and(|valid| valid.is_zero() || valid > LONGEST_EXPIRY) {
        return Err(Refused::Invalid("--expires takes from a second to 100 years".into()).into());
    }
    let expires = valid.map(|valid| now() + valid);
    issue(&services.store, TokenSpec { role, owner, invited_until: None, expires }).await
}

async fn issue(store: &Store, spec: TokenSpec) -> Result<impl IntoResponse + use<>> {
    let token = Store::new_secret();
    let added = store.add_token(&token, spec, now()).await?;
    Ok((Subject::of(added.holder()), Json(IssuedToken { token })))
}

/// Lists tokens and invitations, without their secrets.
#[utoipa::path(
    get, path = "/v1/tokens", operation_id = "list_tokens", params(RolesQuery),
    responses((status = OK, body = Vec<TokenSummary>)),
)]
pub async fn list(
    State(services): Shared,
    Query(roles): Query<RolesQuery>,
) -> Result<Json<Vec<TokenSummary>>> {
    Ok(Json(services.store.tokens().await?.into_iter().map(|token| roles.shown(token)).collect()))
}

/// Revokes a token or an invitation.
#[utoipa::path(
    post, path = "/v1/tokens/{id}/revoke", params(("id" = String, Path), RolesQuery),
    responses((status = OK, body = TokenSummary)),
)]
pub async fn revoke(
    State(services): Shared,
    Path(id): Path<String>,
    Query(roles): Query<RolesQuery>,
) -> Result<Json<TokenSummary>> {
    let revoked = services.store.revoke_token(&id).await?;
    services.writer.call(move |farm, now| farm.dismiss_holders_of(&id, now)).await?;
    Ok(Json(roles.shown(revoked)))
}

/// Invites a volunteer.
///
/// The token that this gives is good for enrolling, once, and for nothing else.
#[utoipa::path(
    post, path = "/v1/invitations", request_body = NewInvitation,
    responses((status = OK, body = IssuedToken)),
)]
pub async fn invite(
    State(services): Shared,
    Json(NewInvitation { owner, valid_seconds }): Json<NewInvitation>,
) -> Result<impl IntoResponse> {
    let (valid, now) = (Duration::from_secs(valid_seconds), now());
    if valid.is_zero() || valid > LONGEST_INVITATION {
        return Err(Refused::Invalid("an invitation lasts from a second to 90 days".into()).into());
    }
    let spec = TokenSpec {
        role: Role::Volunteer,
        owner: Some(owner),
        invited_until: Some(now + valid),
        expires: None,
    };
    issue(&services.store, spec).await
}

/// Exchanges an invitation for an agent's token.
#[utoipa::path(
    post, path = "/v1/enrol", request_body = Enrol, responses((status = OK, body = Enrolled)),
)]
pub async fn enrol(
    State(services): Shared,
    State(access): SharedAccess,
    ConnectInfo(peer): ConnectInfo<Peer>,
    request: Request,
) -> Result<Json<Enrolled>> {
    access.limits().enrolment(peer)?;
    let body = axum::body::to_bytes(request.into_body(), MAX_ENROL_BYTES).await;
    let too_big =
        |_| Cause::TooBig(format!("an enrolment may hold at most {MAX_ENROL_BYTES} bytes"));
    let Enrol { invitation, .. } = read_versioned(&body.map_err(too_big)?)?;
    let token = Store::new_secret();
    let agent = services.store.redeem(&invitation, &token, now()).await?;
    services.store.audit(agent.as_str(), "join", agent.as_str()).await;
    Ok(Json(Enrolled { token, agent }))
}
