//! Content-addressed bytes, and the packed form (zstd over JSON) of structured ones.

use std::fmt;
use std::io::{self, BufWriter, Read, Write};
use std::str::FromStr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};
use sha2::{Digest as _, Sha256};

/// The most that a packed value may grow to.
const MAX_UNPACKED_BYTES: u64 = 1 << 30;

/// A SHA-256, written `sha256:HEX`.
#[derive(
    Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, DeserializeFromStr, SerializeDisplay,
)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = String))]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Digest {
        Digest(Sha256::digest(bytes).into())
    }

    pub fn of_reader(mut reader: impl Read) -> io::Result<Blob> {
        let mut hasher = Hasher::default();
        let size = io::copy(&mut reader, &mut hasher.0)?;
        Ok(Blob { digest: hasher.finish(), size })
    }

    pub fn hex(&self) -> String {
        hex::encode(self.0)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("a digest is 64 hexadecimal digits, optionally after `sha256:`")]
pub struct InvalidDigest;

impl FromStr for Digest {
    type Err = InvalidDigest;

    fn from_str(text: &str) -> Result<Self, InvalidDigest> {
        let digits = text.strip_prefix("sha256:").unwrap_or(text);
        hex::FromHex::from_hex(digits).map(Digest).map_err(|_| InvalidDigest)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.hex())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Default)]
pub struct Hasher(Sha256);

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn finish(self) -> Digest {
        Digest(self.0.finalize().into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Blob {
    pub digest: Digest,
    pub size: u64,
}

/// A directory tree as archives that unpack in order into one place: a build, or a job's files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Tree {
    pub archives: Vec<Blob>,
}

impl Tree {
    /// A single archive's own digest, so that it matches a published checksum.
    pub fn digest(&self) -> Digest {
        match self.archives.as_slice() {
            [only] => only.digest,
            several => {
                Digest::of(&several.iter().flat_map(|blob| blob.digest.0).collect::<Vec<_>>())
            }
        }
    }
}

pub fn pack(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut writer = BufWriter::new(zstd::Encoder::new(Vec::new(), 3)?);
    serde_json::to_writer(&mut writer, value)?;
    writer.flush()?;
    writer.into_inner().map_err(io::IntoInnerError::into_error)?.finish()
}

pub fn unpack<T: DeserializeOwned>(packed: &[u8]) -> io::Result<T> {
    let mut json = Vec::new();
    zstd::Decoder::new(packed)?.take(MAX_UNPACKED_BYTES).read_to_end(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}
