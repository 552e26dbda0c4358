//! Reads the device code out of one file. No size that a file states is trusted for an allocation.

mod bundle;
mod code_object;
mod host;
mod kpack;

use std::collections::BTreeSet;
use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

pub(super) use self::host::KpackReference;
pub(super) use self::kpack::Packed;
use super::target_id::TargetId;
use crate::device::Os;

/// In one file.
const MAX_CODE_OBJECTS: u64 = 1 << 18;
const MAX_MSGPACK_DEPTH: usize = 32;
/// Binaries for systems without HIP, which Python packages carry: 32-bit ELF, and Mach-O.
const FOREIGN: [&[u8]; 4] =
    [b"\x7fELF\x01", b"\xce\xfa\xed\xfe", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];

pub(super) enum Contents {
    /// Not a format that holds device code.
    Other,
    /// A program, library or object file for the host, and the names of the libraries that it loads.
    Host(Os, HostCode, BTreeSet<String>),
    /// A bare code object or bundle.
    Kernels(Vec<Bundle>),
    Kpack(Vec<Packed>),
}

pub(super) enum HostCode {
    /// Most files have none.
    Bundles(Vec<Bundle>),
    /// Its bundles were moved to kpack archives.
    Split(KpackReference),
}

/// One translation unit's code for each of its targets, of which HIP loads one.
pub(super) type Bundle = Vec<Code>;

pub(super) struct Code {
    pub target: TargetId,
    /// The kernel with the most static LDS.
    pub largest: Option<Kernel>,
}

pub(super) struct Kernel {
    pub name: String,
    pub lds_bytes: u64,
}

/// Why a file cannot be read.
#[derive(Debug, thiserror::Error)]
pub(super) enum Damage {
    #[error("it is cut short")]
    CutShort,
    #[error("{0}")]
    Invalid(&'static str),
    #[error("{what} {value:#x} is not known")]
    Unknown { what: &'static str, value: u32 },
    #[error("it has over {limit} {what}")]
    OverLimit { what: &'static str, limit: u64 },
    #[error(transparent)]
    Container(#[from] object::Error),
    #[error("its metadata is invalid: {0}")]
    Metadata(#[from] rmp_serde::decode::Error),
    #[error(transparent)]
    Stream(io::Error),
}

impl From<io::Error> for Damage {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Damage::CutShort,
            _ => Damage::Stream(error),
        }
    }
}

pub(super) fn read(name: &str, file: &mut (impl BufRead + Seek)) -> Result<Contents, Damage> {
    let size = file.seek(SeekFrom::End(0))?;
    file.rewind()?;
    let mut start = Vec::new();
    file.take(24).read_to_end(&mut start)?;
    file.rewind()?;
    if code_object::is_one(&start) {
        Ok(Contents::Kernels(vec![vec![code_object::read_bare(file, size)?]]))
    } else if start.starts_with(bundle::PLAIN) || start.starts_with(bundle::COMPRESSED) {
        bundle::read_all(file, 0..size).map(Contents::Kernels)
    } else if start.starts_with(kpack::MAGIC) {
        kpack::read(file, size).map(Contents::Kpack)
    } else if let Some(os) = host::system_of(name, &start) {
        host::read(os, file, size)
    } else if should_be_binary(name, &start) {
        Err(Damage::Invalid("it does not start as such a file does"))
    } else {
        Ok(Contents::Other)
    }
}

/// Whether a file that starts with no known magic has lost it.
fn should_be_binary(name: &str, start: &[u8]) -> bool {
    static BINARY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[^.].*\.(kpack|hsaco|hipfb|dll|exe|so(\.[0-9]+)+)$|^[^.].*gfx.*\.co$")
            .expect("a valid pattern")
    });
    let is_text = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
    let is_linker_script = !start.is_empty() && start.iter().all(is_text);
    let is_foreign = FOREIGN.iter().any(|magic| start.starts_with(magic));
    let is_library = name.ends_with(".so") && !name.starts_with('.');
    !is_foreign && (BINARY.is_match(name) || is_library && !is_linker_script)
}

fn at_most(value: u64, limit: u64, what: &'static str) -> Result<u64, Damage> {
    if value <= limit { Ok(value) } else { Err(Damage::OverLimit { what, limit }) }
}

/// The end of `size` bytes at `start`, which must not pass `limit`.
fn end_within(start: u64, size: u64, limit: u64) -> Result<u64, Damage> {
    start.checked_add(size).filter(|end| *end <= limit).ok_or(Damage::CutShort)
}

fn read_array<const N: usize>(reader: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes).map(|()| bytes)
}

fn read_u32(reader: &mut impl Read) -> io::Result<u32> {
    read_array(reader).map(u32::from_le_bytes)
}

fn read_u64(reader: &mut impl Read) -> io::Result<u64> {
    read_array(reader).map(u64::from_le_bytes)
}

/// Fills `bytes` up to `length`, growing only as data really arrives.
fn read_up_to(reader: &mut impl Read, bytes: &mut Vec<u8>, length: u64) -> Result<(), Damage> {
    reader.take(length.saturating_sub(bytes.len() as u64)).read_to_end(bytes)?;
    end_within(0, length, bytes.len() as u64).map(drop)
}

fn from_msgpack<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Damage> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes);
    decoder.set_max_depth(MAX_MSGPACK_DEPTH);
    Ok(T::deserialize(&mut decoder)?)
}
