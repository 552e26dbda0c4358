//! kpack archives, which hold the device code that TheRock takes out of its binaries.

use std::collections::BTreeMap;
use std::io::{BufRead, Read, Seek, SeekFrom};

use serde::Deserialize;

use super::{
    Code, Damage, MAX_CODE_OBJECTS, at_most, code_object, end_within, from_msgpack, read_u32,
    read_u64, read_up_to,
};
use crate::inspect::target_id::{SPIRV, TargetId};

pub const MAGIC: &[u8; 4] = b"KPAK";
const MAX_INDEX_BYTES: u64 = 16 << 20;
const MAX_NAME_BYTES: u64 = 1024;

/// One target's code from one bundle of one binary.
pub struct Packed {
    pub binary: String,
    pub bundle: u32,
    pub code: Code,
}

#[derive(Deserialize)]
struct Index<'a> {
    #[serde(default)]
    compression_scheme: Scheme,
    #[serde(default)]
    blobs: Vec<Blob>,
    #[serde(default)]
    zstd_offset: u64,
    /// By `BINARY#BUNDLE`, then by target.
    #[serde(borrow)]
    toc: BTreeMap<&'a str, BTreeMap<&'a str, Entry>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Scheme {
    #[default]
    None,
    ZstdPerKernel,
}

#[derive(Deserialize)]
struct Blob {
    offset: u64,
    size: u64,
}

#[derive(Deserialize)]
struct Entry {
    ordinal: usize,
    original_size: Option<u64>,
}

pub fn read(file: &mut (impl BufRead + Seek), size: u64) -> Result<Vec<Packed>, Damage> {
    file.seek(SeekFrom::Start(MAGIC.len() as u64))?;
    let version = read_u32(file)?;
    if version != 1 {
        return Err(Damage::Unknown { what: "kpack version", value: version });
    }
    let index_start = end_within(read_u64(file)?, 0, size)?;
    let index_size = at_most(size - index_start, MAX_INDEX_BYTES, "bytes of index")?;
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(index_start))?;
    read_up_to(file, &mut bytes, index_size)?;
    let index: Index = from_msgpack(&bytes)?;
    let blobs = match index.compression_scheme {
        Scheme::None => index.blobs,
        Scheme::ZstdPerKernel => find_frames(file, index.zstd_offset, index_start)?,
    };

    let mut packed = Vec::new();
    for (key, entries) in index.toc {
        at_most(key.len() as u64, MAX_NAME_BYTES, "bytes in a binary's name")?;
        let numbered = key.rsplit_once('#').and_then(|(name, n)| Some((name, n.parse().ok()?)));
        let (binary, bundle) = numbered.unwrap_or((key, 0));
        for (target, entry) in entries {
            // HIP asks kpack for native and generic code only.
            let Some(target) = TargetId::ending(target).filter(|t| t.processor != SPIRV) else {
                continue;
            };
            let blob = blobs.get(entry.ordinal);
            let blob = blob.ok_or(Damage::Invalid("its index names code that it lacks"))?;
            end_within(blob.offset, blob.size, index_start)?;
            file.seek(SeekFrom::Start(blob.offset))?;
            let mut stored = file.take(blob.size);
            let largest = match index.compression_scheme {
                Scheme::None => code_object::largest_kernel(&mut stored, blob.size)?,
                Scheme::ZstdPerKernel => code_object::largest_kernel(
                    &mut zstd::Decoder::with_buffer(stored)?,
                    entry.original_size.unwrap_or(u64::MAX),
                )?,
            };
            packed.push(Packed { binary: binary.into(), bundle, code: Code { target, largest } });
            at_most(packed.len() as u64, MAX_CODE_OBJECTS, "code objects")?;
        }
    }
    Ok(packed)
}

/// At `start` is a count, and then each frame after its length.
fn find_frames(file: &mut (impl Read + Seek), start: u64, end: u64) -> Result<Vec<Blob>, Damage> {
    let mut position = end_within(start, 4, end)?;
    file.seek(SeekFrom::Start(start))?;
    let count = at_most(read_u32(file)?.into(), MAX_CODE_OBJECTS, "code objects")?;
    let frames = (0..count).map(|_| {
        file.seek(SeekFrom::Start(position))?;
        let frame = Blob { offset: position + 4, size: read_u32(file)?.into() };
        position = end_within(frame.offset, frame.size, end)?;
        Ok(frame)
    });
    frames.collect()
}
