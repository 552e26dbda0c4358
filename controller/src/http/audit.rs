//! Records who made each change. It surrounds every route, so a new one is recorded unless it is
//! listed here as changing nothing.

use axum::Extension;
use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::Response;

use crate::error::{Cause, Result};
use crate::store::{Store, Token};

/// What a request acted on or made, where its path does not say. A handler adds it to its response.
#[derive(Clone)]
pub struct Subject(String);

impl Subject {
    pub fn of(what: impl ToString) -> Extension<Subject> {
        Extension(Subject(what.to_string()))
    }
}

pub async fn record(
    State(store): State<Store>,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response> {
    let (route, path) = (route.as_str(), request.uri().path());
    let action = action(route, path).filter(|_| !request.method().is_safe());
    let (Some(action), Some(token)) = (action, request.extensions().get::<Token>()) else {
        return Ok(next.run(request).await);
    };
    let (who, action, named) = (token.holder(), action.to_owned(), parameters(route, path));
    // On its own task, so that hanging up cannot keep a change from being recorded.
    let handled = tokio::spawn(async move {
        let response = next.run(request).await;
        if response.status().as_u16() < 400 {
            let more = response.extensions().get().map_or("", |Subject(text)| text);
            store.audit(&who, &action, format!("{named} {more}").trim()).await;
        }
        response
    });
    Ok(handled.await.map_err(|why| Cause::Panicked(why.to_string()))?)
}

/// Named as the command that does it. `None` for agents' routine and for what changes nothing.
fn action<'a>(route: &str, path: &'a str) -> Option<&'a str> {
    match route.trim_start_matches("/v1") {
        "/agent/poll" | "/agent/progress" | "/runs/{run}/gate/rehearse" => None,
        blob if blob.starts_with("/blobs/") => None,
        "/agent/releases" => Some("publish-agent"),
        "/runs" => Some("submit"),
        "/runs/{run}/bisections" => Some("bisect"),
        "/bisections/{id}/cancel" => Some("cancel bisection"),
        "/channels/{channel}" => Some("publish"),
        "/schedules" => Some("schedule add"),
        "/schedules/{name}/remove" => Some("schedule remove"),
        "/schedules/{name}/run-now" => Some("schedule run-now"),
        "/tokens" => Some("token create"),
        "/tokens/{id}/revoke" => Some("token revoke"),
        "/invitations" => Some("invite"),
        _ => path.rsplit('/').next(),
    }
}

fn parameters(route: &str, path: &str) -> String {
    let parts = route.split('/').zip(path.split('/'));
    let named = parts.filter(|(name, _)| name.starts_with('{') && *name != "{action}");
    Vec::from_iter(named.map(|(_, value)| value)).join("/")
}
