//! Everything that is served: the API, and the dashboard's pages.

mod access;
mod api;
mod audit;
mod certificate;
mod limits;
pub mod listener;
mod refusal;
mod state;
mod stream;
mod web;

use std::sync::Arc;

use self::access::Access;
pub use self::certificate::Certificate;
use self::state::AppState;
use crate::services::Services;

/// A test holds each route here to a table of who may use it.
pub fn router(services: Arc<Services>, is_public: bool, contact: Option<String>) -> axum::Router {
    let access = Arc::new(Access::new(services.store.clone(), is_public));
    let state = AppState { services, access, contact: contact.map(Arc::from) };
    api::router(state.clone()).merge(web::router(state))
}
