//! Blobs in and out, as streams.

use axum::Extension;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header::{CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, RANGE};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;
use gfxfarm_jobs::blob::Digest;

use crate::error::{Error, Result};
use crate::http::access::{PROPOSERS, READERS};
use crate::http::refusal::refuse;
use crate::http::state::Shared;
use crate::policy::model::Refused;
use crate::store::Token;

const MAX_BUILD_BYTES: u64 = 64 << 30;
/// For a log, a core dump or a shard's outputs.
const MAX_AGENT_BYTES: u64 = 1 << 30;

/// Downloads a blob, or with `Range: bytes=N-` the rest of it.
#[utoipa::path(
    get, path = "/v1/blobs/{digest}", operation_id = "read_blob",
    params(("digest" = Digest, Path)),
    responses((status = OK, content_type = "application/octet-stream")),
)]
pub async fn read(
    State(services): Shared,
    Extension(token): Extension<Token>,
    Path(digest): Path<Digest>,
    method: Method,
    headers: HeaderMap,
) -> Result<Response> {
    let caller = token.caller();
    if !READERS.contains(&token.role)
        && !services.writer.call(move |farm, _| farm.may_read(&caller, digest)).await?
    {
        return Err(Refused::Forbidden(format!("no lease of this agent needs {digest}")).into());
    }
    services.store.note_wanted(digest).await?;
    let size = services.blobs.size(digest).await?;
    // A server may ignore a range, and only this form is needed to resume.
    let range = headers.get(RANGE).and_then(|range| range.to_str().ok());
    let offset = range
        .and_then(|range| range.strip_prefix("bytes=")?.strip_suffix('-')?.parse::<u64>().ok());
    if offset.is_some_and(|offset| offset >= size) {
        return Ok(refuse(
            StatusCode::RANGE_NOT_SATISFIABLE,
            format!("{digest} has only {size} bytes"),
        ));
    }
    let start = offset.unwrap_or(0);
    let body = if method == Method::HEAD {
        Body::empty()
    } else {
        Body::from_stream(services.blobs.read(digest, start).await?)
    };
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".to_owned()),
        (CONTENT_LENGTH, (size - start).to_string()),
    ];
    let range = offset.map(|start| [(CONTENT_RANGE, format!("bytes {start}-{}/{size}", size - 1))]);
    let status = if range.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    Ok((status, headers, range, body).into_response())
}

/// Uploads a blob, which is kept only if it matches its digest.
#[utoipa::path(
    put, path = "/v1/blobs/{digest}", operation_id = "write_blob",
    params(("digest" = Digest, Path)), request_body(content_type = "application/octet-stream"),
    responses((status = NO_CONTENT)),
)]
pub async fn write(
    State(services): Shared,
    Extension(token): Extension<Token>,
    Path(digest): Path<Digest>,
    body: Body,
) -> Result<StatusCode> {
    let limit = if PROPOSERS.contains(&token.role) { MAX_BUILD_BYTES } else { MAX_AGENT_BYTES };
    let cut = |why| Error::from(Refused::Invalid(format!("the upload was cut short: {why}")));
    services.store.note_wanted(digest).await?;
    services.blobs.write(digest, limit, body.into_data_stream().map_err(cut)).await?;
    Ok(StatusCode::NO_CONTENT)
}
