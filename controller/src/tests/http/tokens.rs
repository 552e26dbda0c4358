//! Invitations, revocation, and the limits on those who have no token.

use futures_util::future::join_all;
use gfxfarm_jobs::wire::{PROTOCOL, Role};
use serde_json::json;

use super::{Answer, Server, assert_refused, poll};
use crate::policy::model::Time;
use crate::store::TokenSpec;

impl Server {
    async fn enrol(&self, invitation: &str) -> Answer {
        self.post("", "/v1/enrol", json!({"protocol": PROTOCOL, "invitation": invitation})).await
    }

    async fn until_a_device_is(&self, state: &str) {
        while self.get(&self.admin, "/v1/devices").await.1[0]["state"] != state {}
    }
}

#[tokio::test]
async fn an_invitation_admits_one_machine_however_many_try_at_once() {
    let server = Server::start().await;
    let invitation = server.invite("owner").await;
    let answers = join_all((0..8).map(|_| server.enrol(&invitation))).await;
    let (admitted, refused): (Vec<_>, Vec<_>) = answers.into_iter().partition(|it| it.0 == 200);
    assert_eq!(admitted.len(), 1);
    refused.into_iter().for_each(|answer| assert_refused(answer, 403, "has been used"));
    assert_refused(
        server.enrol(admitted[0].1["token"].as_str().unwrap()).await,
        403,
        "has been used",
    );
}

#[tokio::test]
async fn an_invitation_that_has_expired_or_been_withdrawn_admits_nobody() {
    let server = Server::start().await;
    let spec = TokenSpec {
        expires: None,
        role: Role::Volunteer,
        owner: "late".parse().ok(),
        invited_until: Some(Time(1)),
    };
    let expired = server.store.issue_token(spec, Time(0)).await.unwrap();
    assert_refused(server.enrol(&expired).await, 403, "has expired");

    let withdrawn = server.invite("owner").await;
    server.revoke(&withdrawn).await;
    assert_refused(server.enrol(&withdrawn).await, 403, "withdrawn");
}

#[tokio::test]
async fn machines_of_one_owner_are_one_volunteer_and_each_keeps_to_its_own_name() {
    let server = Server::start().await;
    for _ in 0..2 {
        let (_, enrolled) = server.enrol(&server.invite("owner").await).await;
        let [token, agent] = ["token", "agent"].map(|key| enrolled[key].as_str().unwrap());
        assert_refused(server.post(token, "/v1/agent/poll", poll("lab-1")).await, 403, agent);
        let mut visit = poll(agent);
        visit["leaving"] = true.into();
        assert_eq!(server.post(token, "/v1/agent/poll", visit).await.0, 200);
    }
    let (_, devices) = server.get(&server.admin, "/v1/devices").await;
    let owners = devices.as_array().unwrap().iter().map(|device| &device["volunteer"]);
    assert_eq!(Vec::from_iter(owners), ["owner", "owner"]);
}

#[tokio::test]
async fn a_version_that_differs_is_told_which_side_to_upgrade_and_spends_no_invitation() {
    let server = Server::start().await;
    let invitation = server.invite("owner").await;
    for (protocol, side) in [(PROTOCOL - 1, "agent"), (PROTOCOL + 1, "controller")] {
        for path in ["/v1/agent/poll", "/v1/enrol"] {
            let request = json!({"protocol": protocol, "invitation": invitation});
            let answer = server.post(&server.admin, path, request).await;
            assert_refused(answer, 426, &format!("upgrade the {side}"));
        }
    }
    assert_eq!(server.enrol(&invitation).await.0, 200);
}

#[tokio::test]
async fn revoking_a_token_ends_the_poll_that_it_holds() {
    for (role, devices_left) in [(Role::Volunteer, 0), (Role::Lab, 1)] {
        let server = Server::start().await;
        let token = server.token(role).await;
        let revoke = async {
            server.until_a_device_is("idle").await;
            server.revoke(&token).await
        };
        let (held, _) = tokio::join!(server.post(&token, "/v1/agent/poll", poll("agent")), revoke);
        assert_refused(held, 401, "revoked");
        let (_, devices) = server.get(&server.admin, "/v1/devices").await;
        let states = devices.as_array().unwrap().iter().map(|device| &device["state"]);
        assert_eq!(Vec::from_iter(states), vec!["offline"; devices_left]);
    }
}

#[tokio::test]
async fn the_last_admin_token_cannot_be_revoked() {
    let server = Server::start().await;
    assert_refused(server.revoke(&server.admin).await, 409, "the last admin token");
    assert_refused(server.revoke("never issued").await, 404, "no token has that id");
    server.token(Role::Admin).await;
    assert_eq!(server.revoke(&server.admin).await.0, 200);
}

#[tokio::test]
async fn an_address_that_keeps_failing_is_slowed_but_its_good_tokens_are_not() {
    let server = Server::start().await;
    for (path, refusal) in [("/v1/runs", 401), ("/v1/enrol", 403)] {
        let request = json!({"protocol": PROTOCOL, "invitation": "gfxfarm_0"});
        let mut statuses = Vec::new();
        while statuses.last() != Some(&429) && statuses.len() < 1000 {
            statuses.push(server.post("gfxfarm_0", path, request.clone()).await.0);
        }
        assert_eq!(statuses[..30], [refusal; 30]);
        assert_eq!(statuses.last(), Some(&429));
    }
    assert_eq!(server.get(&server.admin, "/v1/runs").await.0, 200);
}

#[tokio::test]
async fn an_oversized_enrolment_or_poll_is_refused_with_its_limit() {
    let server = Server::start().await;
    assert_refused(server.enrol(&"x".repeat(5000)).await, 413, "4096 bytes");
    let mut bloated = poll("agent");
    bloated["labels"] = json!(["x".repeat(300_000)]);
    assert_refused(
        server.post(&server.admin, "/v1/agent/poll", bloated).await,
        413,
        "262144 bytes",
    );
}
