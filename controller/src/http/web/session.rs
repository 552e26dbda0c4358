//! Who is looking. The cookie holds the token itself, so it stops working when the token does.
//! Only the dashboard reads it; the API never does.

use askama::Template;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{CONTENT_TYPE, COOKIE, HOST, ORIGIN, SET_COOKIE};
use axum::http::uri::PathAndQuery;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use gfxfarm_jobs::wire::{Refusal, Role};
use serde::Deserialize;

use super::page::{Page, render};
use crate::error::{Error, Result};
use crate::http::access::{ADMINS, READERS, SUBMITTERS};
use crate::http::listener::Peer;
use crate::http::state::SharedAccess;
use crate::policy::model::Refused;
use crate::store::Token;

const COOKIE_NAME: &str = "gfxfarm_token";
const COOKIE_SECONDS: u32 = 14 * 24 * 3600;
const MAX_PROBLEM_BYTES: usize = 64 << 10;

#[derive(Clone, Default)]
pub struct Viewer {
    token: Option<Token>,
    /// The page is a file, with no controller behind it to link to.
    pub offline: bool,
}

impl Viewer {
    pub const OFFLINE: Viewer = Viewer { token: None, offline: true };

    pub fn role(&self) -> Option<Role> {
        self.token.as_ref().map(|token| token.role)
    }

    pub fn runs_jobs(&self) -> bool {
        self.must_be(SUBMITTERS).is_ok()
    }

    pub fn keeps_fleet(&self) -> bool {
        self.must_be(ADMINS).is_ok()
    }

    pub fn must_be(&self, roles: &[Role]) -> Result<&Token> {
        self.token.as_ref().filter(|token| roles.contains(&token.role)).ok_or_else(|| {
            let roles = gfxfarm_jobs::text::list(roles);
            Refused::Forbidden(format!("this takes signing in with one of these roles: {roles}"))
                .into()
        })
    }
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage<'a> {
    viewer: Viewer,
    next: &'a str,
    problem: Option<&'a str>,
}

#[derive(Template)]
#[template(path = "problem.html")]
struct ProblemPage {
    viewer: Viewer,
    status: StatusCode,
    problem: String,
}

#[derive(Deserialize)]
pub struct SignIn {
    token: String,
    next: String,
}

/// Leaves a [`Viewer`] in the request, and makes a page of whatever goes wrong further in.
pub async fn identify(
    State(access): SharedAccess,
    ConnectInfo(peer): ConnectInfo<Peer>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    // An unknown address of the API is refused in JSON, like the rest of it.
    if request.uri().path().starts_with("/v1/") {
        return Ok(next.run(request).await);
    }
    let cookies = request.headers().get_all(COOKIE).iter().filter_map(|it| it.to_str().ok());
    let secret = Vec::from_iter(cookies.flat_map(|cookies| cookies.split(';')))
        .into_iter()
        .find_map(|cookie| cookie.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('='));
    let token = match secret {
        Some(secret) => access.token(secret).await?,
        None => None,
    };
    match &token {
        Some(token) => access.limits().request(token, request.body())?,
        None => access.limits().visit(peer)?,
    }
    if let Some(token) = &token {
        request.extensions_mut().insert(token.clone());
    }
    let viewer = Viewer { token, offline: false };
    request.extensions_mut().insert(viewer.clone());
    let response = next.run(request).await;
    let (status, kind) = (response.status(), response.headers().get(CONTENT_TYPE));
    if status.as_u16() < 400 || kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/html")) {
        return Ok(response);
    }
    let body = axum::body::to_bytes(response.into_body(), MAX_PROBLEM_BYTES).await;
    let body = body.unwrap_or_default();
    let problem = serde_json::from_slice(&body)
        .map_or_else(|_| String::from_utf8_lossy(&body).into_owned(), |it: Refusal| it.error);
    Ok((status, render(ProblemPage { viewer, status, problem })?).into_response())
}

pub async fn admit_readers(
    State(access): SharedAccess,
    Extension(viewer): Extension<Viewer>,
    request: Request,
    next: Next,
) -> Response {
    if access.is_public() || viewer.must_be(READERS).is_ok() {
        return next.run(request).await;
    }
    let wanted = request.uri().path_and_query().filter(|_| request.method().is_safe());
    let next = wanted.map_or("/", PathAndQuery::as_str);
    (StatusCode::UNAUTHORIZED, render(SignInPage { viewer, next, problem: None })).into_response()
}

/// A browser says where each form was sent from, and no page can make it lie. Over plain HTTP it
/// sends only `Origin`.
pub async fn refuse_other_sites(request: Request, next: Next) -> Result<Response> {
    let headers = request.headers();
    let is_ours = match text(headers, "sec-fetch-site") {
        Some(site) => site == "same-origin",
        None => text(headers, ORIGIN.as_str())
            .and_then(|origin| origin.split_once("://"))
            .is_some_and(|(_, host)| Some(host) == text(headers, HOST.as_str())),
    };
    if !is_ours && !request.method().is_safe() {
        let why = "this form was not sent from one of the dashboard's own pages";
        return Err(Error::from(Refused::Forbidden(why.to_owned())));
    }
    Ok(next.run(request).await)
}

pub async fn form(Extension(viewer): Extension<Viewer>, headers: HeaderMap) -> Page {
    let came_from = text(&headers, "referer").and_then(|url| url.parse::<axum::http::Uri>().ok());
    let came_from = came_from.as_ref().filter(|uri| uri.path() != "/sign-in");
    let next = came_from.and_then(|uri| uri.path_and_query()).map_or("/", PathAndQuery::as_str);
    render(SignInPage { viewer, next, problem: None })
}

pub async fn sign_in(
    State(access): SharedAccess,
    Extension(viewer): Extension<Viewer>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    headers: HeaderMap,
    Form(SignIn { token: secret, next }): Form<SignIn>,
) -> Result<Response> {
    let (secret, next) = (secret.trim(), within_site(&next));
    let problem = match access.token(secret).await? {
        None => {
            access.limits().bad_token(peer)?;
            "The controller does not know this token."
        }
        Some(token) if !READERS.contains(&token.role) => "This token is for an agent.",
        Some(_) => return Ok(with_cookie(secret, COOKIE_SECONDS, &headers, next)),
    };
    let page = render(SignInPage { viewer, next, problem: Some(problem) });
    Ok((StatusCode::UNAUTHORIZED, page).into_response())
}

pub async fn sign_out(headers: HeaderMap) -> Response {
    with_cookie("", 0, &headers, "/")
}

fn with_cookie(value: &str, seconds: u32, request: &HeaderMap, next: &str) -> Response {
    // The browser knows of TLS that ends at a proxy, and the controller does not.
    let is_tls = text(request, ORIGIN.as_str()).is_some_and(|it| it.starts_with("https:"));
    let secure = if is_tls { "; Secure" } else { "" };
    let cookie =
        format!("{COOKIE_NAME}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
    ([(SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}

fn within_site(path: &str) -> &str {
    let is_local = path.strip_prefix('/').is_some_and(|rest| !rest.starts_with(['/', '\\']));
    if is_local && path.bytes().all(|byte| byte.is_ascii_graphic()) { path } else { "/" }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn signing_in_leads_nowhere_but_to_this_site() {
        assert_eq!(super::within_site("/runs?job=a"), "/runs?job=a");
        for path in ["", "runs", "//a.invalid", "/\\a.invalid", "/\t/a.invalid", "http://a.invalid"]
        {
            assert_eq!(super::within_site(path), "/", "{path:?}");
        }
    }
}
