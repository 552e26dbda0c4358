//! Clang offload bundles, plain and compressed, read front to back.

use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::ops::Range;

use super::{
    Bundle, Code, Damage, MAX_CODE_OBJECTS, at_most, code_object, end_within, read_array, read_u32,
    read_u64, read_up_to,
};
use crate::inspect::target_id::{SPIRV, TargetId};

pub const PLAIN: &[u8; 24] = b"__CLANG_OFFLOAD_BUNDLE__";
pub const COMPRESSED: &[u8; 4] = b"CCOB";
/// What `-fgpu-rdc` leaves in a bundle until it is linked. HIP cannot load it.
const BITCODE: &[u8; 4] = b"BC\xc0\xde";
const SPIRV_MAGIC: &[u8; 4] = b"\x03\x02\x23\x07";

const MAX_ENTRIES: u64 = 256;
const MAX_ID_BYTES: u64 = 256;
const MAX_UNCOMPRESSED_BYTES: u64 = 16 << 30;

/// Reads the bundles that lie one after another in `range`, with zeros between them.
pub fn read_all(
    file: &mut (impl BufRead + Seek),
    range: Range<u64>,
) -> Result<Vec<Bundle>, Damage> {
    let mut bundles = Vec::new();
    let mut code_objects = 0;
    let mut position = range.start;
    while let Some((start, first_byte)) = skip_zeros(file, position..range.end)? {
        let (bundle, end) = if first_byte == COMPRESSED[0] {
            read_compressed(file, start..range.end)?
        } else {
            read_plain(file, start..range.end)?
        };
        position = end;
        code_objects += bundle.len() as u64;
        at_most(code_objects, MAX_CODE_OBJECTS, "code objects")?;
        if !bundle.is_empty() {
            bundles.push(bundle);
        }
    }
    if position == range.start && !range.is_empty() {
        return Err(Damage::Invalid("its device code is all zeros"));
    }
    Ok(bundles)
}

/// Stops at the first other byte in `range`, and gives its position and value.
fn skip_zeros(
    file: &mut (impl BufRead + Seek),
    range: Range<u64>,
) -> io::Result<Option<(u64, u8)>> {
    file.seek(SeekFrom::Start(range.start))?;
    for (position, byte) in range.zip(file.by_ref().bytes()) {
        if let byte @ 1.. = byte? {
            file.seek_relative(-1)?;
            return Ok(Some((position, byte)));
        }
    }
    Ok(None)
}

/// Reads the bundle that starts `room`, where `reader` stands, and gives its end.
fn read_plain(reader: &mut (impl Read + Seek), room: Range<u64>) -> Result<(Bundle, u64), Damage> {
    if read_array(reader)? != *PLAIN {
        return Err(Damage::Invalid("something other than a bundle is among its device code"));
    }
    let mut entries = Vec::new();
    for _ in 0..at_most(read_u64(reader)?, MAX_ENTRIES, "entries in a bundle")? {
        let start = end_within(room.start, read_u64(reader)?, room.end)?;
        let end = end_within(start, read_u64(reader)?, room.end)?;
        let id_length = at_most(read_u64(reader)?, MAX_ID_BYTES, "bytes in a bundle entry's id")?;
        let mut id = Vec::new();
        read_up_to(reader, &mut id, id_length)?;
        let target = TargetId::ending(&String::from_utf8_lossy(&id));
        if target.is_none() && id.starts_with(b"hip") {
            return Err(Damage::Invalid("a bundle's entry for HIP names no target"));
        }
        if start < end {
            entries.push((start, end, target));
        }
    }
    entries.sort();

    let mut bundle = Vec::new();
    let mut position = end_within(reader.stream_position()?, 0, room.end)?;
    for (start, end, target) in entries {
        if start < position {
            return Err(Damage::Invalid("a bundle's entries overlap"));
        }
        position = end;
        let Some(target) = target else { continue };
        reader.seek(SeekFrom::Start(start))?;
        let mut entry = reader.take(end - start);
        let largest = match &read_array(&mut entry)? {
            BITCODE => continue,
            SPIRV_MAGIC if target.processor == SPIRV => None,
            magic => code_object::largest_kernel(&mut magic.chain(entry), end - start)?,
        };
        bundle.push(Code { target, largest });
    }
    Ok((bundle, position))
}

fn read_compressed(file: &mut impl BufRead, room: Range<u64>) -> Result<(Bundle, u64), Damage> {
    if read_array(file)? != *COMPRESSED {
        return Err(Damage::Invalid("something other than a bundle is among its device code"));
    }
    let version = u16::from_le_bytes(read_array(file)?);
    let method = u16::from_le_bytes(read_array(file)?);
    let (header_size, total_size, raw_size) = match version {
        2 => (24, read_u32(file)?.into(), read_u32(file)?.into()),
        3 => (32, read_u64(file)?, read_u64(file)?),
        _ => return Err(Damage::Unknown { what: "bundle version", value: version.into() }),
    };
    let _hash = read_u64(file)?;
    let end = end_within(room.start, total_size, room.end)?;
    at_most(raw_size, MAX_UNCOMPRESSED_BYTES, "bytes in an uncompressed bundle")?;

    let payload = file.take(total_size.checked_sub(header_size).ok_or(Damage::CutShort)?);
    let decoder: Box<dyn Read> = match method {
        0 => Box::new(flate2::bufread::ZlibDecoder::new(payload)),
        1 => Box::new(zstd::Decoder::with_buffer(payload)?),
        _ => return Err(Damage::Unknown { what: "compression method", value: method.into() }),
    };
    let mut raw = Forward { reader: decoder, position: 0 };
    let (bundle, _) = read_plain(&mut raw, 0..raw_size)?;
    raw.seek(SeekFrom::Start(raw_size))?;
    if raw.read(&mut [0])? != 0 {
        return Err(Damage::Invalid("a compressed bundle is larger than it says"));
    }
    Ok((bundle, end))
}

/// Lets a decoder seek, forwards only, by dropping what it passes.
struct Forward<R> {
    reader: R,
    position: u64,
}

impl<R: Read> Read for Forward<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader.read(buffer).inspect(|count| self.position += *count as u64)
    }
}

impl<R: Read> Seek for Forward<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let distance = match to {
            SeekFrom::Start(position) => position.checked_sub(self.position),
            SeekFrom::Current(distance) => distance.try_into().ok(),
            SeekFrom::End(_) => None,
        };
        let distance = distance.ok_or(io::ErrorKind::NotSeekable)?;
        if io::copy(&mut self.take(distance), &mut io::sink())? < distance {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(self.position)
    }
}
