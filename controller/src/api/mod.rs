//! The HTTP API: every route, and who may use it.

mod agents;
mod blobs;
mod limits;
mod metrics;
mod nightly;
mod openapi;
mod operators;
mod refusal;
mod runs;
#[cfg(test)]
mod tests;
mod tokens;

use std::sync::Arc;

use axum::Router;
use axum::extract::{ConnectInfo, DefaultBodyLimit, Request, State};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::middleware::{Next, from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use gfxfarm_jobs::wire::{MAX_REQUEST_BYTES, Role};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter, UtoipaMethodRouterExt};
use utoipa_axum::routes;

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
    let (router, description) = routes(&app).split_for_parts();
    router
        .route(openapi::PATH, openapi::serve(description))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .layer(map_response(refusal::as_json))
        .with_state(app)
}

/// Each handler's attribute gives its method and path, to the router and the description alike.
fn routes(app: &Arc<App>) -> OpenApiRouter<Arc<App>> {
    let only = |roles: &'static [Role], mut route: UtoipaMethodRouter<Arc<App>>| {
        openapi::restrict(&mut route.1, roles);
        route.map(|route| route.route_layer(from_fn_with_state((app.clone(), roles), authorize)))
    };
    OpenApiRouter::with_openapi(openapi::outline())
        .routes(routes!(operators::health))
        .routes(only(READERS, routes!(metrics::scrape)))
        .routes(only(AGENTS, routes!(agents::poll)))
        .routes(only(AGENTS, routes!(agents::progress)))
        .routes(only(ANY_ROLE, routes!(blobs::read)))
        .routes(only(WRITERS, routes!(blobs::write)))
        .routes(only(READERS, routes!(runs::list)))
        .routes(only(SUBMITTERS, routes!(runs::submit)))
        .routes(only(READERS, routes!(runs::status)))
        .routes(only(READERS, routes!(runs::report)))
        .routes(only(READERS, routes!(runs::html)))
        .routes(only(READERS, routes!(runs::cases)))
        .routes(only(READERS, routes!(runs::shards)))
        .routes(only(SUBMITTERS, routes!(runs::cancel)))
        .routes(only(SUBMITTERS, routes!(runs::retry)))
        .routes(only(SUBMITTERS, routes!(nightly::gate)))
        .routes(only(READERS, routes!(nightly::rehearse_gate)))
        .routes(only(READERS, routes!(nightly::support)))
        .routes(only(SUBMITTERS, routes!(nightly::pin)))
        .routes(only(SUBMITTERS, routes!(nightly::unpin)))
        .routes(only(READERS, routes!(nightly::compare)))
        .routes(only(READERS, routes!(nightly::history)))
        .routes(only(READERS, routes!(nightly::trends)))
        .routes(only(READERS, routes!(nightly::channels)))
        .routes(only(SUBMITTERS, routes!(nightly::publish)))
        .routes(only(READERS, routes!(nightly::schedules)))
        .routes(only(SUBMITTERS, routes!(nightly::add_schedule)))
        .routes(only(SUBMITTERS, routes!(nightly::remove_schedule)))
        .routes(only(SUBMITTERS, routes!(nightly::run_now)))
        .routes(only(ADMINS, routes!(nightly::prune)))
        .routes(only(READERS, routes!(operators::devices)))
        .routes(only(ADMINS, routes!(operators::act_on_device)))
        .routes(only(ADMINS, routes!(tokens::list)))
        .routes(only(ADMINS, routes!(tokens::create)))
        .routes(only(ADMINS, routes!(tokens::revoke)))
        .routes(only(ADMINS, routes!(tokens::invite)))
        .routes(routes!(tokens::enrol))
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
        app.limits.visit(peer)?;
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
