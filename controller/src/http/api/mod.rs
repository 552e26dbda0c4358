//! The HTTP API: every route, and who may use it.

mod agents;
mod bisections;
mod blobs;
mod metrics;
mod nightly;
mod openapi;
mod operators;
mod oversight;
mod releases;
mod runs;
mod tokens;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware::{from_fn_with_state, map_response};
use gfxfarm_jobs::wire::{MAX_REQUEST_BYTES, Role};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter, UtoipaMethodRouterExt};
use utoipa_axum::routes;

use super::access::{ADMINS, AGENTS, ANY_ROLE, PROPOSERS, READERS, SUBMITTERS, WRITERS, authorize};
use super::state::AppState;
use super::{audit, refusal};

pub fn router(state: AppState) -> Router {
    let (router, description) = routes(&state).split_for_parts();
    router
        .route(openapi::PATH, openapi::serve(description))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .layer(map_response(refusal::as_json))
        .with_state(state)
}

/// Each handler's attribute gives its method and path, to the router and the description alike.
fn routes(state: &AppState) -> OpenApiRouter<AppState> {
    let only = |roles: &'static [Role], mut route: UtoipaMethodRouter<AppState>| {
        openapi::restrict(&mut route.1, roles);
        route.map(|route| {
            route
                .route_layer(from_fn_with_state(state.services.store.clone(), audit::record))
                .route_layer(from_fn_with_state((state.access.clone(), roles), authorize))
        })
    };
    OpenApiRouter::with_openapi(openapi::outline())
        .routes(routes!(operators::health))
        .routes(only(READERS, routes!(metrics::scrape)))
        .routes(only(AGENTS, routes!(agents::poll)))
        .routes(only(AGENTS, routes!(agents::progress)))
        .routes(only(&[Role::Volunteer], routes!(agents::leave)))
        .routes(routes!(releases::list))
        .routes(routes!(releases::program))
        .routes(only(ADMINS, routes!(releases::publish)))
        .routes(only(ADMINS, routes!(oversight::audit)))
        .routes(only(READERS, routes!(oversight::usage)))
        .routes(only(WRITERS, routes!(blobs::write_part)))
        .routes(only(WRITERS, routes!(blobs::join_parts)))
        .routes(only(ANY_ROLE, routes!(blobs::read)))
        .routes(only(WRITERS, routes!(blobs::write)))
        .routes(only(READERS, routes!(runs::list)))
        .routes(only(PROPOSERS, routes!(runs::submit)))
        .routes(only(READERS, routes!(runs::status)))
        .routes(only(READERS, routes!(runs::report)))
        .routes(only(READERS, routes!(runs::html)))
        .routes(only(READERS, routes!(runs::cases)))
        .routes(only(READERS, routes!(runs::shards)))
        .routes(only(PROPOSERS, routes!(runs::cancel)))
        .routes(only(SUBMITTERS, routes!(runs::retry)))
        .routes(only(PROPOSERS, routes!(nightly::gate)))
        .routes(only(READERS, routes!(nightly::rehearse_gate)))
        .routes(only(READERS, routes!(nightly::decision)))
        .routes(only(READERS, routes!(nightly::support)))
        .routes(only(SUBMITTERS, routes!(nightly::pin)))
        .routes(only(SUBMITTERS, routes!(nightly::unpin)))
        .routes(only(READERS, routes!(nightly::compare)))
        .routes(only(READERS, routes!(nightly::history)))
        .routes(only(READERS, routes!(nightly::trends)))
        .routes(only(READERS, routes!(nightly::channels)))
        .routes(only(READERS, routes!(nightly::channel)))
        .routes(only(SUBMITTERS, routes!(nightly::publish)))
        .routes(only(READERS, routes!(nightly::find_build)))
        .routes(only(READERS, routes!(bisections::of_run)))
        .routes(only(SUBMITTERS, routes!(bisections::start)))
        .routes(only(READERS, routes!(bisections::status)))
        .routes(only(SUBMITTERS, routes!(bisections::cancel)))
        .routes(only(READERS, routes!(nightly::schedules)))
        .routes(only(SUBMITTERS, routes!(nightly::add_schedule)))
        .routes(only(SUBMITTERS, routes!(nightly::remove_schedule)))
        .routes(only(SUBMITTERS, routes!(nightly::run_now)))
        .routes(only(ADMINS, routes!(nightly::prune)))
        .routes(only(READERS, routes!(operators::devices)))
        .routes(only(READERS, routes!(operators::damaged)))
        .routes(only(ADMINS, routes!(operators::act_on_device)))
        .routes(only(ADMINS, routes!(tokens::list)))
        .routes(only(ADMINS, routes!(tokens::create)))
        .routes(only(ADMINS, routes!(tokens::revoke)))
        .routes(only(ADMINS, routes!(tokens::invite)))
        .routes(routes!(tokens::enrol))
}
