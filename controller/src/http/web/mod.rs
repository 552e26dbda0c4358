//! The dashboard: pages made on the server, which work with no script and load nothing from outside.

mod actions;
mod answers;
mod assets;
mod case;
mod case_table;
mod chart;
mod compare;
mod fleet;
mod front;
mod history;
mod matrix;
mod oversight;
mod page;
mod run;
mod run_list;
mod session;
mod shard;
mod show;
mod volunteers;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::handler::Handler;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, Uri};
use axum::middleware::{from_fn, from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use gfxfarm_jobs::text::one_line;

use self::assets::{ICON, SCRIPT, STYLE};
pub use self::run::standalone;
use super::audit;
use super::state::AppState;
use crate::error::Error;
use crate::policy::model::Refused;

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
                      connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const MAX_FORM_BYTES: usize = 16 << 10;

pub fn router(state: AppState) -> Router {
    let asset = |kind: &'static str, text: &'static str| {
        get(([(CONTENT_TYPE, kind), (CACHE_CONTROL, "max-age=31536000, immutable")], text))
    };
    let identify = from_fn_with_state(state.clone(), session::identify);
    Router::new()
        .route("/", get(front::page))
        .route("/runs", get(run_list::page))
        .route("/runs/{run}", get(run::page))
        .route("/runs/{run}/report.html", get(run::html))
        .route("/runs/{run}/report.json", get(run::json))
        .route("/runs/{run}/cancel", post(actions::cancel))
        .route("/runs/{run}/retry", post(actions::retry))
        .route("/runs/{run}/cases", get(case_table::page))
        .route("/runs/{run}/case", get(case::page))
        .route("/runs/{run}/case/bisect", post(actions::bisect))
        .route("/runs/{run}/case/repeat", post(actions::repeat))
        .route("/runs/{run}/shards/{shard}", get(shard::page))
        .route("/compare", get(compare::page))
        .route("/history", get(history::page))
        .route("/volunteers", get(volunteers::all))
        .route("/volunteer", get(volunteers::one))
        .route("/fleet", get(fleet::page))
        .route("/fleet/{agent}/{id}/{action}", post(fleet::act))
        .route("/usage", get(oversight::usage))
        .route("/audit", get(oversight::audit))
        .route_layer(from_fn_with_state(state.services.store.clone(), audit::record))
        .route_layer(from_fn_with_state(state.clone(), session::admit_readers))
        .route("/sign-in", get(session::form).post(session::sign_in))
        .route("/sign-out", post(session::sign_out))
        .route("/assets/style.css", asset("text/css; charset=utf-8", STYLE))
        .route("/assets/live.js", asset("text/javascript; charset=utf-8", SCRIPT))
        .route("/assets/icon.svg", asset("image/svg+xml", ICON))
        .route_layer(from_fn(session::refuse_other_sites))
        .route_layer(identify.clone())
        .route_layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .route_layer(map_response(harden))
        .fallback(not_found.layer(identify).layer(map_response(harden)))
        .with_state(state)
}

async fn not_found(uri: Uri) -> Error {
    Refused::Unknown(format!("there is nothing at {}", one_line(uri.path(), 200))).into()
}

async fn harden(mut response: Response) -> impl IntoResponse {
    response.headers_mut().entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
    ];
    (headers, response)
}
