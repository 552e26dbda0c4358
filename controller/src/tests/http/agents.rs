//! An agent's token reaches its own lease, and no further.

use gfxfarm_jobs::blob::{self, Digest};
use gfxfarm_jobs::job::JobSource;
use gfxfarm_jobs::signing::{SecretKey, Subject};
use gfxfarm_jobs::wire::Role;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Server, answer, assert_refused, poll};

impl Server {
    async fn store(&self, bytes: Vec<u8>) -> Digest {
        let digest = Digest::of(&bytes);
        let request = self.request(&self.admin, Method::PUT, &format!("/v1/blobs/{digest}"));
        assert_eq!(answer(request.body(bytes)).await.0, 204);
        digest
    }

    async fn submission(&self) -> Value {
        let text = "{name: j, targets: [cpu], suites: [{name: s, kind: command, cases: {a: [a]}}]}";
        let job = blob::pack(&JobSource { text: text.into(), ..JobSource::default() }).unwrap();
        let tree = json!({"archives": [{"digest": self.store(b"build".into()).await, "size": 5}]});
        json!({"job": self.store(job).await, "builds": [{"tree": tree}]})
    }

    /// Submits a job, and gives the lease that this agent then gets.
    async fn lease(&self, token: &str) -> Value {
        assert_eq!(self.post(&self.admin, "/v1/runs", self.submission().await).await.0, 200);
        self.post(token, "/v1/agent/poll", poll("holder")).await.1["orders"][0][1]["work"].take()
    }
}

fn giving_back(lease: &Value) -> Value {
    json!({"lease": lease["id"], "sequence": 0, "results": [], "close": {"end": {"gave_back": ""}}})
}

#[tokio::test]
async fn an_agent_fetches_only_what_its_own_live_lease_needs() {
    let server = Server::start().await;
    let (holder, other) = (server.token(Role::Volunteer).await, server.token(Role::Lab).await);
    let lease = server.lease(&holder).await;
    let path = |digest: &Value| format!("/v1/blobs/{}", digest.as_str().unwrap());
    let needed = [path(&lease["job"]), path(&lease["build"]["archives"][0]["digest"])];
    for path in &needed {
        assert_eq!(server.get(&holder, path).await.0, 200);
        assert_refused(server.get(&other, path).await, 403, "no lease of this agent needs");
    }
    let unrelated = path(&json!(server.store(b"another build".into()).await));
    assert_eq!(server.get(&holder, &unrelated).await.0, 403);
    assert_eq!(answer(server.request(&holder, Method::HEAD, &unrelated)).await.0, 403);

    assert_eq!(server.post(&holder, "/v1/agent/progress", giving_back(&lease)).await.0, 200);
    assert_eq!(server.get(&holder, &needed[1]).await.0, 403);
}

#[tokio::test]
async fn an_agent_reports_only_on_its_own_lease_and_that_leases_cases() {
    let server = Server::start().await;
    let (holder, other) =
        (server.token(Role::Volunteer).await, server.token(Role::Volunteer).await);
    let lease = server.lease(&holder).await;
    let report = async |token, report| server.post(token, "/v1/agent/progress", report).await;
    assert_refused(report(&other, giving_back(&lease)).await, 403, "another agent's");
    let as_holder = server.post(&other, "/v1/agent/poll", poll("holder")).await;
    assert_refused(as_holder, 409, "another agent is called holder");
    let mut boast = giving_back(&lease);
    boast["results"] = json!([[0, {"o": "passed", "s": 1}]]);
    assert_refused(report(&holder, boast).await, 400, "not in the lease");

    let cancel = format!("/v1/runs/{}/cancel", lease["id"]["run"].as_str().unwrap());
    server.post(&server.admin, &cancel, json!(null)).await;
    assert_refused(report(&other, giving_back(&lease)).await, 403, "another agent's");
    assert_eq!(report(&holder, giving_back(&lease)).await, (200, json!("lease_gone")));
}

#[tokio::test]
async fn a_report_with_a_number_that_could_not_be_stored_is_refused() {
    let server = Server::start().await;
    let holder = server.token(Role::Lab).await;
    let lease = server.lease(&holder).await;
    let closes = [
        (json!({"end": {"suite_failed": {"o": "failed", "s": 1e39}}}), "number out of range"),
        (json!({"end": "ran", "startup_seconds": 1e39}), "number out of range"),
        (json!({"end": "ran", "startup_seconds": -1}), "gives an impossible duration"),
    ];
    for (close, why) in closes {
        let report = json!({"lease": lease["id"], "sequence": 0, "results": [], "close": close});
        let answer = server.post(&holder, "/v1/agent/progress", report).await;
        assert_refused(answer, 400, why);
    }
    assert_eq!(
        server.post(&holder, "/v1/agent/progress", giving_back(&lease)).await,
        (200, json!("accepted"))
    );
}

#[tokio::test]
async fn a_signature_that_is_not_on_what_was_submitted_is_refused_at_once() {
    let server = Server::start().await;
    let stray = json!(SecretKey::generate().unwrap().sign(Subject::Job(Digest::of(b""))).unwrap());
    for (place, what) in [("", "job"), ("/builds/0", "build")] {
        let mut submission = server.submission().await;
        submission.pointer_mut(place).unwrap()["signature"] = stray.clone();
        let why = format!("the {what} is not what its publisher signed");
        assert_refused(server.post(&server.admin, "/v1/runs", submission).await, 400, &why);
    }
}
