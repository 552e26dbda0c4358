//! Answers that are too large to hold, made on another thread as fast as the caller reads them.

use std::io::{self, BufWriter, Write};

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio_util::io::{ReaderStream, SyncIoBridge};

const BUFFER_BYTES: usize = 128 << 10;

/// A failure part way breaks the connection, so that the part is never taken for the whole.
pub fn streamed(
    content_type: &'static str,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
) -> Response {
    let (writer, reader) = tokio::io::duplex(BUFFER_BYTES);
    let mut writer = BufWriter::with_capacity(BUFFER_BYTES, SyncIoBridge::new(writer));
    let written =
        tokio::task::spawn_blocking(move || write(&mut writer).and_then(|()| writer.flush()));
    let end = stream::once(async { written.await?.map(|()| Bytes::new()) });
    let body = Body::from_stream(ReaderStream::with_capacity(reader, BUFFER_BYTES).chain(end));
    ([(CONTENT_TYPE, content_type)], body).into_response()
}

pub fn unpacked_json(packed: Bytes) -> Response {
    streamed("application/json", move |to| zstd::stream::copy_decode(&*packed, to))
}
