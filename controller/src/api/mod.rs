//! The HTTP API: every route, and who may use it.

mod agents;
mod blobs;
mod limits;
mod metrics;
mod nightly;
mod operators;
mod refusal;
mod runs;
mod tokens;

use std::sync::Arc;

use axum::Router;
use axum::extract::{ConnectInfo, DefaultBodyLimit, Request, State};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::middleware::{Next, from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post, put};
use gfxfarm_jobs::wire::{MAX_REQUEST_BYTES, Role};

pub use self::limits::Limits;
use self::refusal::refuse;
use crate::App;
use crate::error::{Cause, Result};
use crate::listener::Peer;

pub const ADMINS: &[Role] = &[Role::Admin];
pub const SUBMITTERS: &[Role] = &[Role::Admin, Role::Submit];
pub const READERS: &[Role] = &[Role::Admin, Role::Submit, Role::Read];
const AGENTS: &[Role] = &[Role::Admin, Role::Lab, Role::Volunteer];
const WRITERS: &[Role] = &[Role::Admin, Role::Submit, Role::Lab, Role::Volunteer];
const ANY_ROLE: &[Role] = &[Role::Admin, Role::Submit, Role::Read, Role::Lab, Role::Volunteer];

pub type Shared = State<Arc<App>>;

pub fn router(app: Arc<App>) -> Router {
    let only = |roles: &'static [Role], route: MethodRouter<Arc<App>>| {
        route.route_layer(from_fn_with_state((app.clone(), roles), authorize))
    };
    Router::new()
        .route("/healthz", get(operators::health))
        .route("/metrics", only(READERS, get(metrics::scrape)))
        .route("/v1/agent/poll", only(AGENTS, post(agents::poll)))
        .route("/v1/agent/progress", only(AGENTS, post(agents::progress)))
        .route("/v1/blobs/{digest}", only(ANY_ROLE, get(blobs::read)))
        .route("/v1/blobs/{digest}", only(WRITERS, put(blobs::write)))
        .route("/v1/runs", only(READERS, get(runs::list)))
        .route("/v1/runs", only(SUBMITTERS, post(runs::submit)))
        .route("/v1/runs/{run}", only(READERS, get(runs::status)))
        .route("/v1/runs/{run}/report", only(READERS, get(runs::report)))
        .route("/v1/runs/{run}/report.html", only(READERS, get(runs::html)))
        .route("/v1/runs/{run}/cases", only(READERS, get(runs::cases)))
        .route("/v1/runs/{run}/shards", only(READERS, get(runs::shards)))
        .route("/v1/runs/{run}/cancel", only(SUBMITTERS, post(runs::cancel)))
        .route("/v1/runs/{run}/retry", only(SUBMITTERS, post(runs::retry)))
        .route("/v1/runs/{run}/gate", only(SUBMITTERS, post(nightly::gate)))
        .route("/v1/runs/{run}/gate/rehearse", only(READERS, post(nightly::rehearse_gate)))
        .route("/v1/runs/{run}/support", only(READERS, get(nightly::support)))
        .route("/v1/runs/{run}/pin", only(SUBMITTERS, post(nightly::pin)))
        .route("/v1/runs/{run}/unpin", only(SUBMITTERS, post(nightly::unpin)))
        .route("/v1/compare", only(READERS, get(nightly::compare)))
        .route("/v1/history", only(READERS, get(nightly::history)))
        .route("/v1/trends", only(READERS, get(nightly::trends)))
        .route("/v1/channels", only(READERS, get(nightly::channels)))
        .route("/v1/channels/{channel}", only(SUBMITTERS, post(nightly::publish)))
        .route("/v1/schedules", only(READERS, get(nightly::schedules)))
        .route("/v1/schedules", only(SUBMITTERS, post(nightly::add_schedule)))
        .route("/v1/schedules/{name}/remove", only(SUBMITTERS, post(nightly::remove_schedule)))
        .route("/v1/schedules/{name}/run-now", only(SUBMITTERS, post(nightly::run_now)))
        .route("/v1/prune", only(ADMINS, post(nightly::prune)))
        .route("/v1/devices", only(READERS, get(operators::devices)))
        .route("/v1/devices/{agent}/{id}/{action}", only(ADMINS, post(operators::act_on_device)))
        .route("/v1/tokens", only(ADMINS, get(tokens::list).post(tokens::create)))
        .route("/v1/tokens/{id}/revoke", only(ADMINS, post(tokens::revoke)))
        .route("/v1/invitations", only(ADMINS, post(tokens::invite)))
        .route("/v1/enrol", post(tokens::enrol))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .layer(map_response(refusal::as_json))
        .with_state(app.clone())
}

/// Leaves the [`Token`](crate::store::Token) in the request for its handler, unless the route
/// is for readers and the farm is public.
async fn authorize(
    State((app, roles)): State<(Arc<App>, &'static [Role])>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    if app.public && roles == READERS && header.is_none() {
        return Ok(next.run(request).await);
    }
    let Some(secret) =
        header.and_then(|header| header.strip_prefix("Bearer ")).filter(|it| !it.is_empty())
    else {
        return Ok(refuse(StatusCode::UNAUTHORIZED, "this needs a token; set GFXFARM_TOKEN"));
    };
    Ok(match app.store.token(secret).await? {
        None => {
            app.limits.bad_token(peer)?;
            return Err(Cause::UnknownToken.into());
        }
        Some(token) if !roles.contains(&token.role) => {
            let allowed = gfxfarm_jobs::text::list(roles);
            refuse(
                StatusCode::FORBIDDEN,
                format!("a {} token may not do this; it takes one of {allowed}", token.role),
            )
        }
        Some(token) => {
            app.limits.request(&token, request.body())?;
            request.extensions_mut().insert(token);
            next.run(request).await.into_response()
        }
    })
}
