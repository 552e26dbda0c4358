//! Making and revoking tokens, and enrolling volunteers.

use std::time::Duration;

use axum::Json;
use axum::extract::{ConnectInfo, Path, Query, Request, State};
use gfxfarm_jobs::wire::{
    Enrol, Enrolled, IssuedToken, NewInvitation, NewToken, Role, TokenSummary,
};

use serde::Deserialize;

use super::agents::read_versioned;
use crate::error::{Cause, Result};
use crate::http::listener::Peer;
use crate::http::state::{Shared, SharedAccess};
use crate::policy::model::Refused;
use crate::store::{Store, TokenSpec};
use crate::system::now;

const LONGEST_INVITATION: Duration = Duration::from_secs(90 * 24 * 3600);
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
    Json(NewToken { role, owner }): Json<NewToken>,
) -> Result<Json<IssuedToken>> {
    let token =
        services.store.issue_token(TokenSpec { role, owner, invited_until: None }, now()).await?;
    Ok(Json(IssuedToken { token }))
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
) -> Result<Json<IssuedToken>> {
    let (valid, now) = (Duration::from_secs(valid_seconds), now());
    if valid.is_zero() || valid > LONGEST_INVITATION {
        return Err(Refused::Invalid("an invitation lasts from a second to 90 days".into()).into());
    }
    let spec =
        TokenSpec { role: Role::Volunteer, owner: Some(owner), invited_until: Some(now + valid) };
    Ok(Json(IssuedToken { token: services.store.issue_token(spec, now).await? }))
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
    tracing::info!("{agent} has joined");
    Ok(Json(Enrolled { token, agent }))
}
