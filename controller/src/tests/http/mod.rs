//! Who may do what, tried against a real controller on loopback.

mod agents;
mod routes;
mod tokens;

use std::net::Ipv4Addr;
use std::time::Duration;

use gfxfarm_jobs::wire::Role;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Controller, Options};

struct Server {
    store: crate::store::Store,
    router: axum::Router,
    url: String,
    http: reqwest::Client,
    admin: String,
    _stop: DropGuard,
    _state: TempDir,
}

/// A status and the JSON, if any, that came with it.
type Answer = (u16, Value);

impl Server {
    async fn start() -> Server {
        let state = TempDir::new().unwrap();
        let options = Options {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            state: state.path().into(),
            // A held poll that ends by itself would outlast any test's patience.
            lease_time: Duration::from_secs(600),
            ..Options::default()
        };
        let controller = Controller::start(options).await.unwrap();
        let ((services, router), url, stop) =
            (controller.parts(), controller.url(), CancellationToken::new());
        tokio::spawn(controller.serve(stop.clone()));
        #[allow(deprecated, reason = "it is the provider that the product uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let http =
            http.redirect(reqwest::redirect::Policy::none()).timeout(Duration::from_secs(120));
        let admin =
            std::fs::read_to_string(state.path().join("admin.token")).unwrap().trim().into();
        Server {
            store: services.store.clone(),
            router,
            url,
            http: http.build().unwrap(),
            admin,
            _stop: stop.drop_guard(),
            _state: state,
        }
    }

    async fn token(&self, role: Role) -> String {
        let (_, issued) = self.post(&self.admin, "/v1/tokens", json!({"role": role})).await;
        issued["token"].as_str().unwrap().into()
    }

    async fn invite(&self, owner: &str) -> String {
        let request = json!({"owner": owner, "valid_seconds": 3600});
        let (_, issued) = self.post(&self.admin, "/v1/invitations", request).await;
        issued["token"].as_str().unwrap().into()
    }

    async fn revoke(&self, token: &str) -> Answer {
        let id = &gfxfarm_jobs::blob::Digest::of(token.as_bytes()).hex()[..12];
        self.post(&self.admin, &format!("/v1/tokens/{id}/revoke"), json!(null)).await
    }

    /// An empty token is none.
    fn request(&self, token: &str, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url));
        if token.is_empty() { request } else { request.bearer_auth(token) }
    }

    async fn get(&self, token: &str, path: &str) -> Answer {
        answer(self.request(token, Method::GET, path)).await
    }

    async fn post(&self, token: &str, path: &str, body: Value) -> Answer {
        answer(self.request(token, Method::POST, path).json(&body)).await
    }
}

async fn answer(request: RequestBuilder) -> Answer {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap_or_default())
}

#[track_caller]
fn assert_refused((status, body): Answer, expected: u16, words: &str) {
    assert_eq!(status, expected, "{body}");
    assert!(body["error"].as_str().unwrap().contains(words), "{body}");
}

/// An agent with one idle processor.
fn poll(agent: &str) -> Value {
    let info = json!({"id": "cpu", "arch": "cpu", "compute_units": 2, "memory_bytes": 1 << 30});
    json!({
        "protocol": gfxfarm_jobs::wire::PROTOCOL, "agent": agent, "identity": 1, "instance": 1,
        "turn": 1, "os": "linux", "labels": [], "devices": [{"info": info, "condition": "ready"}],
    })
}
