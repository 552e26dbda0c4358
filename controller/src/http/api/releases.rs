//! The agent's own program. Anyone may fetch it, since a volunteer does so before joining.

use axum::Json;
use axum::body::Body;
use axum::extract::{ConnectInfo, Path, State};
use axum::response::IntoResponse;
use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::wire::AgentRelease;

use crate::error::Result;
use crate::http::audit::Subject;
use crate::http::listener::Peer;
use crate::http::state::{Shared, SharedAccess};
use crate::policy::model::Refused;
use crate::services::check_name;

/// Lists the agents' programs that have been published.
#[utoipa::path(
    get, path = "/v1/agent/releases", operation_id = "list_agent_releases",
    responses((status = OK, body = Vec<AgentRelease>)),
)]
pub async fn list(
    State(services): Shared,
    State(access): SharedAccess,
    ConnectInfo(peer): ConnectInfo<Peer>,
) -> Result<Json<Vec<AgentRelease>>> {
    access.limits().visit(peer)?;
    services.store.agent_releases().await.map(Json)
}

/// Downloads one of them.
#[utoipa::path(
    get, path = "/v1/agent/releases/{digest}", params(("digest" = Digest, Path)),
    responses((status = OK, content_type = "application/octet-stream")),
)]
pub async fn program(
    State(services): Shared,
    State(access): SharedAccess,
    ConnectInfo(peer): ConnectInfo<Peer>,
    Path(digest): Path<Digest>,
) -> Result<Body> {
    access.limits().program_download(peer)?;
    if !services.store.agent_releases().await?.iter().any(|it| it.program.digest == digest) {
        return Err(Refused::Unknown(format!("{digest} is not a published agent")).into());
    }
    Ok(Body::from_stream(services.blobs.read(digest, 0..u64::MAX).await?))
}

/// Publishes one whose blob has been uploaded.
#[utoipa::path(
    post, path = "/v1/agent/releases", operation_id = "publish_agent", request_body = AgentRelease,
    responses((status = OK)),
)]
pub async fn publish(
    State(services): Shared,
    Json(release): Json<AgentRelease>,
) -> Result<impl IntoResponse> {
    check_name("a platform", Some(&release.platform))?;
    release.verify(&release.signature.signer).map_err(|why| Refused::Invalid(why.to_string()))?;
    services.store.note_wanted(release.program.digest).await?;
    services.blobs.size(release.program.digest).await?;
    services.store.add_agent_release(&release).await?;
    Ok((Subject::of(format_args!("{} for {}", release.version, release.platform)), Json(())))
}
