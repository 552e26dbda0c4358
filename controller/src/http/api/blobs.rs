//! Blobs in and out, as streams.

use std::ops::Range;

use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::header::{CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, RANGE};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use bytesize::ByteSize;
use futures_util::TryStreamExt;
use gfxfarm_jobs::blob::Digest;

use crate::error::{Cause, Error, Result};
use crate::http::access::{PROPOSERS, READERS};
use crate::http::refusal::refuse;
use crate::http::state::Shared;
use crate::policy::model::Refused;
use crate::store::{Token, Upload};

const MAX_BUILD_BYTES: u64 = 64 << 30;
/// For a log, a core dump or a shard's outputs.
const MAX_AGENT_BYTES: u64 = 1 << 30;
const MAX_PART_BYTES: usize = 1 << 20;

/// Downloads a blob, or one `Range` of it.
///
/// HEAD checks the blob against its digest, and answers 404 for a damaged one.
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
    let asked = headers.get(RANGE).and_then(|range| byte_range(range.to_str().ok()?, size));
    if asked.as_ref().is_some_and(|range| range.start >= size) {
        return Ok(refuse(
            StatusCode::RANGE_NOT_SATISFIABLE,
            format!("{digest} has only {size} bytes"),
        ));
    }
    let body = if method == Method::HEAD {
        services.blobs.verify(digest).await?;
        Body::empty()
    } else {
        Body::from_stream(services.blobs.read(digest, asked.clone().unwrap_or(0..u64::MAX)).await?)
    };
    let length = asked.as_ref().map_or(size, |range| range.end - range.start);
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".to_owned()),
        (CONTENT_LENGTH, length.to_string()),
    ];
    let range = asked
        .map(|Range { start, end }| [(CONTENT_RANGE, format!("bytes {start}-{}/{size}", end - 1))]);
    let status = if range.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    Ok((status, headers, range, body).into_response())
}

/// A server may ignore a range, and agents need only `bytes=FIRST-` and `bytes=FIRST-LAST`.
fn byte_range(header: &str, size: u64) -> Option<Range<u64>> {
    let (first, last) = header.strip_prefix("bytes=")?.split_once('-')?;
    let (first, last): (u64, u64) =
        (first.parse().ok()?, if last.is_empty() { u64::MAX } else { last.parse().ok()? });
    (first <= last).then(|| first..last.saturating_add(1).min(size))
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
    let cut = |why| Error::from(Refused::Invalid(format!("the upload was cut short: {why}")));
    services.store.note_wanted(digest).await?;
    services.blobs.write(digest, limit(&token), body.into_data_stream().map_err(cut)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Uploads one part of a blob, numbered from 0 and of at most 1 MiB.
#[utoipa::path(
    put, path = "/v1/blobs/{digest}/parts/{number}", operation_id = "write_blob_part",
    params(("digest" = Digest, Path), ("number" = u32, Path)),
    request_body(content_type = "application/octet-stream"), responses((status = NO_CONTENT)),
)]
pub async fn write_part(
    State(services): Shared,
    Extension(token): Extension<Token>,
    Path((digest, number)): Path<(Digest, u32)>,
    part: Bytes,
) -> Result<StatusCode> {
    if part.len() > MAX_PART_BYTES || u64::from(number) * part.len() as u64 > limit(&token) {
        return Err(Cause::TooBig(format!(
            "a part may hold 1 MiB, and a blob {}",
            ByteSize(limit(&token))
        ))
        .into());
    }
    services.blobs.put_part(&Upload { token: &token.id, digest }, number, part).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Makes a blob of so many parts, if they match its digest.
#[utoipa::path(
    post, path = "/v1/blobs/{digest}/parts", operation_id = "join_blob_parts",
    params(("digest" = Digest, Path)), request_body = u32, responses((status = OK)),
)]
pub async fn join_parts(
    State(services): Shared,
    Extension(token): Extension<Token>,
    Path(digest): Path<Digest>,
    Json(count): Json<u32>,
) -> Result<Json<()>> {
    services.store.note_wanted(digest).await?;
    services
        .blobs
        .join_parts(&Upload { token: &token.id, digest }, count, limit(&token))
        .await
        .map(Json)
}

fn limit(token: &Token) -> u64 {
    if PROPOSERS.contains(&token.role) { MAX_BUILD_BYTES } else { MAX_AGENT_BYTES }
}
