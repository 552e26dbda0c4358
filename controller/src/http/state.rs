//! What handlers can ask for.

use std::sync::Arc;

use axum::extract::{FromRef, State};

use super::access::Access;
use crate::services::Services;

#[derive(Clone)]
pub struct AppState {
    pub services: Arc<Services>,
    pub access: Arc<Access>,
    /// Where volunteers ask for an invitation.
    pub contact: Option<Arc<str>>,
}

pub type Shared = State<Arc<Services>>;
pub type SharedAccess = State<Arc<Access>>;

impl FromRef<AppState> for Arc<Services> {
    fn from_ref(state: &AppState) -> Self {
        Arc::clone(&state.services)
    }
}

impl FromRef<AppState> for Arc<Access> {
    fn from_ref(state: &AppState) -> Self {
        Arc::clone(&state.access)
    }
}
