//! Every route, with every method, every role and none.

use std::collections::BTreeSet;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::wire::Role;
use reqwest::Method;

use super::{Server, answer};

const ROLES: [Role; 6] =
    [Role::Admin, Role::Submit, Role::Change, Role::Read, Role::Lab, Role::Volunteer];

/// Who may use each route. A new route fails the test until it has a line here.
const ACCESS: &str = "
GET  /healthz                            anyone
GET  /v1/openapi.json                    anyone
POST /v1/enrol                           anyone
GET  /metrics                            admin submit change read
POST /v1/agent/poll                      admin lab volunteer
POST /v1/agent/progress                  admin lab volunteer
POST /v1/agent/leave                     volunteer
GET  /v1/agent/releases                  anyone
POST /v1/agent/releases                  admin
GET  /v1/agent/releases/{digest}         anyone
GET  /v1/audit                           admin
GET  /v1/usage                           admin submit change read
GET  /audit                              admin
GET  /usage                              admin submit change read
PUT  /v1/blobs/{digest}/parts/{number}   admin submit change lab volunteer
POST /v1/blobs/{digest}/parts            admin submit change lab volunteer
GET  /v1/blobs/{digest}                  admin submit change read
PUT  /v1/blobs/{digest}                  admin submit change lab volunteer
GET  /v1/runs                            admin submit change read
POST /v1/runs                            admin submit change
GET  /v1/runs/{run}                      admin submit change read
GET  /v1/runs/{run}/report               admin submit change read
GET  /v1/runs/{run}/cases                admin submit change read
GET  /v1/runs/{run}/shards               admin submit change read
POST /v1/runs/{run}/cancel               admin submit change
POST /v1/runs/{run}/retry                admin submit
GET  /v1/damaged                         admin submit change read
GET  /v1/devices                         admin submit change read
POST /v1/devices/{agent}/{id}/{action}   admin
GET  /v1/tokens                          admin
POST /v1/tokens                          admin
POST /v1/tokens/{id}/revoke              admin
POST /v1/invitations                     admin
GET  /v1/runs/{run}/report.html          admin submit change read
GET  /v1/runs/{run}/decision             admin submit change read
POST /v1/runs/{run}/gate                 admin submit change
POST /v1/runs/{run}/gate/rehearse        admin submit change read
GET  /v1/runs/{run}/support              admin submit change read
POST /v1/runs/{run}/pin                  admin submit
POST /v1/runs/{run}/unpin                admin submit
GET  /v1/compare                         admin submit change read
GET  /v1/history                         admin submit change read
GET  /v1/trends                          admin submit change read
GET  /v1/channels                        admin submit change read
GET  /v1/builds                          admin submit change read
GET  /v1/runs/{run}/bisections           admin submit change read
POST /v1/runs/{run}/bisections           admin submit
GET  /v1/bisections/{id}                 admin submit change read
POST /v1/bisections/{id}/cancel          admin submit
GET  /v1/channels/{channel}              admin submit change read
POST /v1/channels/{channel}              admin submit
GET  /v1/schedules                       admin submit change read
POST /v1/schedules                       admin submit
POST /v1/schedules/{name}/remove         admin submit
POST /v1/schedules/{name}/run-now        admin submit
POST /v1/prune                           admin
GET  /                                   admin submit change read
GET  /runs                               admin submit change read
GET  /runs/{run}                         admin submit change read
GET  /runs/{run}/report.html             admin submit change read
GET  /runs/{run}/report.json             admin submit change read
GET  /runs/{run}/case                    admin submit change read
GET  /runs/{run}/shards/{shard}          admin submit change read
GET  /runs/{run}/cases                   admin submit change read
GET  /compare                            admin submit change read
GET  /volunteers                         admin submit change read
GET  /volunteer                          admin submit change read
POST /runs/{run}/case/bisect             admin submit
POST /runs/{run}/case/repeat             admin submit
GET  /fleet                              admin submit change read
GET  /history                            admin submit change read
POST /runs/{run}/cancel                  admin submit
POST /runs/{run}/retry                   admin submit
POST /fleet/{agent}/{id}/{action}        admin
GET  /sign-in                            anyone
POST /sign-in                            anyone
POST /sign-out                           anyone
GET  /assets/style.css                   anyone
GET  /assets/live.js                     anyone
GET  /assets/icon.svg                    anyone
";

fn lines() -> impl Iterator<Item = Vec<&'static str>> {
    ACCESS.trim().lines().map(|line| line.split_whitespace().collect())
}

/// axum lists a router's paths only in its `Debug` form, where they are the only strings.
fn served_paths(server: &Server) -> BTreeSet<String> {
    let router = format!("{:?}", server.router);
    let routes = router.split("fallback_router").next().unwrap();
    routes.split('"').filter(|word| word.starts_with('/')).map(String::from).collect()
}

fn filled_in(path: &str) -> String {
    let fill = |part: &str| match part {
        "{digest}" => Digest::of(b"").to_string(),
        "{action}" => "drain".to_owned(),
        _ if part.starts_with('{') => "x".to_owned(),
        _ => part.to_owned(),
    };
    path.split('/').map(fill).collect::<Vec<_>>().join("/")
}

#[tokio::test]
async fn no_path_of_the_api_is_missing_from_its_description() {
    let server = Server::start().await;
    let (_, description) = server.get("", "/v1/openapi.json").await;
    let described = description["paths"].as_object().unwrap().keys().cloned();
    let is_api =
        |path: &String| path.starts_with("/v1/") || ["/healthz", "/metrics"].contains(&&**path);
    let served =
        served_paths(&server).into_iter().filter(|it| is_api(it) && it != "/v1/openapi.json");
    assert_eq!(BTreeSet::from_iter(served), BTreeSet::from_iter(described));
}

#[tokio::test]
async fn each_route_admits_its_own_roles_and_nobody_else() {
    let server = Server::start().await;
    let paths = served_paths(&server);
    let listed = lines().map(|line| line[1].to_owned()).collect();
    let odd = Vec::from_iter(paths.symmetric_difference(&listed));
    assert!(odd.is_empty(), "ACCESS and the router differ in {odd:?}");

    let revoked = server.token(Role::Admin).await;
    assert_eq!(server.revoke(&revoked).await.0, 200);
    let mut callers = vec![
        ("no token".to_owned(), String::new(), &[401][..]),
        ("a made-up token".to_owned(), "gfxfarm_0".to_owned(), &[401, 429]),
        ("a revoked token".to_owned(), revoked, &[401, 429]),
        ("an invitation".to_owned(), server.invite("owner").await, &[401, 429]),
    ];
    for role in ROLES {
        callers.push((role.to_string(), server.token(role).await, &[401, 403]));
    }
    for path in &paths {
        for method in [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE] {
            let line = lines().find(|line| line[..2] == [method.as_str(), path]);
            for (caller, token, refusals) in &callers {
                // That route spends the token.
                let spare = if caller == "volunteer" && path.ends_with("leave") {
                    Some(server.token(Role::Volunteer).await)
                } else {
                    None
                };
                let token = spare.as_ref().unwrap_or(token);
                let request = server.request(token, method.clone(), &filled_in(path));
                // As the dashboard takes it.
                let request = request
                    .header("cookie", format!("gfxfarm_token={token}"))
                    .header("sec-fetch-site", "same-origin");
                let (status, body) = answer(request).await;
                let is_right = match &line {
                    None => status == 405 || (status == 401 && caller != "admin"),
                    Some(line) if line.contains(&"anyone") || line.contains(&caller.as_str()) => {
                        !matches!(status, 401 | 403 | 405 | 429 | 500..)
                    }
                    Some(_) => refusals.contains(&status),
                };
                assert!(is_right, "{method} {path} with {caller}: {status} {body}");
            }
        }
    }
}
