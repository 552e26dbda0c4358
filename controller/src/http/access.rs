//! Who may ask for what, and how often.

use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use gfxfarm_jobs::wire::Role;

use super::limits::Limits;
use super::listener::Peer;
use super::refusal::refuse;
use crate::error::{Cause, Result};
use crate::store::{Store, Token};

pub const ADMINS: &[Role] = &[Role::Admin];
pub const SUBMITTERS: &[Role] = &[Role::Admin, Role::Submit];
/// A `change` token acts only on its own runs, which each handler checks.
pub const PROPOSERS: &[Role] = &[Role::Admin, Role::Submit, Role::Change];
pub const READERS: &[Role] = &[Role::Admin, Role::Submit, Role::Change, Role::Read];
pub const AGENTS: &[Role] = &[Role::Admin, Role::Lab, Role::Volunteer];
pub const WRITERS: &[Role] = &[Role::Admin, Role::Submit, Role::Change, Role::Lab, Role::Volunteer];
pub const ANY_ROLE: &[Role] =
    &[Role::Admin, Role::Submit, Role::Change, Role::Read, Role::Lab, Role::Volunteer];

pub struct Access {
    store: Store,
    limits: Limits,
    is_public: bool,
}

impl Access {
    pub fn new(store: Store, is_public: bool) -> Access {
        Access { store, limits: Limits::default(), is_public }
    }

    /// Whether anyone may read without a token.
    pub fn is_public(&self) -> bool {
        self.is_public
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    pub async fn token(&self, secret: &str) -> Result<Option<Token>> {
        self.store.token(secret).await
    }
}

/// Leaves the [`Token`] in the request for its handler, unless the route
/// is for readers and the farm is public.
pub async fn authorize(
    State((access, roles)): State<(Arc<Access>, &'static [Role])>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    if access.is_public && roles == READERS && header.is_none() {
        access.limits.visit(peer)?;
        return Ok(next.run(request).await);
    }
    let Some(secret) =
        header.and_then(|header| header.strip_prefix("Bearer ")).filter(|it| !it.is_empty())
    else {
        return Ok(refuse(StatusCode::UNAUTHORIZED, "this needs a token; set GFXFARM_TOKEN"));
    };
    Ok(match access.store.token(secret).await? {
        None => {
            access.limits.bad_token(peer)?;
            return Err(Cause::UnknownToken.into());
        }
        Some(token) if !roles.contains(&token.role) => {
            let (allowed, one_of) =
                (gfxfarm_jobs::text::list(roles), if roles.len() > 1 { "one of " } else { "" });
            refuse(
                StatusCode::FORBIDDEN,
                format!("a {} token may not do this; it takes {one_of}{allowed}", token.role),
            )
        }
        Some(token) => {
            access.limits.request(&token, request.body())?;
            request.extensions_mut().insert(token);
            next.run(request).await.into_response()
        }
    })
}
