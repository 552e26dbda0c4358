//! Finds the device code of a host program, library or object file: ELF, PE or COFF.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::{BufRead, Seek, SeekFrom};
use std::ops::Range;

use object::elf::DT_NEEDED;
use object::{FileKind, LittleEndian, Object, ObjectKind, ObjectSection, ReadCache, ReadRef};
use serde::Deserialize;

use super::{Contents, Damage, HostCode, at_most, bundle, end_within, from_msgpack, read_up_to};
use crate::device::Os;
use crate::inspect::printable;

/// For section and symbol tables.
const MAX_TABLE_BYTES: u64 = 128 << 20;
const MAX_LIBRARIES: usize = 1024;
const MAX_REFERENCE_BYTES: u64 = 64 << 10;

/// Where HIP looks for the code of a binary that kpack has split.
#[derive(Deserialize)]
pub struct KpackReference {
    /// The binary's name in the archives.
    pub kernel_name: String,
    /// Relative to the binary, with `@GFXARCH@` for the target.
    pub kpack_search_paths: Vec<String>,
}

/// Knows 64-bit ELF, PE, x86-64 COFF and its big-object form. Windows' magics are so short that
/// data files start with them by chance, so the name must agree.
pub fn system_of(name: &str, start: &[u8]) -> Option<Os> {
    let magics: &[&[u8]] = match name.rsplit('.').next()?.to_ascii_lowercase().as_str() {
        "exe" | "dll" | "pyd" => &[b"MZ"],
        "obj" | "o" => &[b"\x64\x86", b"\0\0\xff\xff\x02\0\x64\x86"],
        _ => &[],
    };
    if start.starts_with(b"\x7fELF\x02") {
        Some(Os::Linux)
    } else {
        magics.iter().any(|magic| start.starts_with(magic)).then_some(Os::Windows)
    }
}

pub fn read(os: Os, file: &mut (impl BufRead + Seek), size: u64) -> Result<Contents, Damage> {
    let Sections { bundles, reference, libraries } = find_sections(file, size)?;
    if let Some(range) = reference {
        let length = at_most(range.end - range.start, MAX_REFERENCE_BYTES, "bytes of kpack paths")?;
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(range.start))?;
        read_up_to(file, &mut bytes, length)?;
        return Ok(Contents::Host(os, HostCode::Split(from_msgpack(&bytes)?), libraries));
    }
    let bundles = bundle::read_all(file, bundles.unwrap_or_default())?;
    Ok(Contents::Host(os, HostCode::Bundles(bundles), libraries))
}

#[derive(Default)]
struct Sections {
    bundles: Option<Range<u64>>,
    reference: Option<Range<u64>>,
    libraries: BTreeSet<String>,
}

fn find_sections(file: &mut (impl BufRead + Seek), size: u64) -> Result<Sections, Damage> {
    let cache = ReadCache::new(file);
    let tables = Metered { data: &cache, left: &Cell::new(MAX_TABLE_BYTES) };
    let mut found = Sections::default();
    if FileKind::parse(tables)? == FileKind::Pe32 {
        return Ok(found);
    }
    let object = object::File::parse(tables)?;
    for section in object.sections() {
        // A file of debug information keeps the sections' names without their contents.
        let Some((start, length @ 1..)) = section.file_range() else { continue };
        let range = Some(start..end_within(start, length, size)?);
        // A PE image cuts names to eight bytes.
        match section.name_bytes() {
            Ok(b".hip_fatbin" | b".hip_fat") => found.bundles = range,
            Ok(b".rocm_kpack_ref" | b".kpackrf") => found.reference = range,
            Ok(_) => {}
            // A section named after a C++ template can pass the reader's limit on names.
            Err(_) if object.kind() == ObjectKind::Relocatable => {}
            Err(error) => return Err(error.into()),
        }
    }
    found.libraries = libraries(&object, tables).unwrap_or_default();
    Ok(found)
}

/// The names of the libraries that are loaded with a file.
fn libraries<'a, R: ReadRef<'a>>(
    object: &object::File<'a, R>,
    data: R,
) -> Option<BTreeSet<String>> {
    let text = |name: &[u8]| printable(&String::from_utf8_lossy(name));
    match object {
        object::File::Elf64(elf) => {
            let table = elf.elf_section_table().dynamic_table(elf.endian(), data).ok()?;
            let needed = table.iter().filter(|entry| entry.tag == DT_NEEDED).take(MAX_LIBRARIES);
            needed.map(|entry| table.string(entry).ok().map(text)).collect()
        }
        object::File::Pe64(pe) => {
            let table = pe.import_table().ok()??;
            let needed = table.descriptors().ok()?.map_while(Result::ok).take(MAX_LIBRARIES);
            needed.map(|entry| table.name(entry.name.get(LittleEndian)).ok().map(text)).collect()
        }
        _ => None,
    }
}

/// Limits what a [`ReadCache`] loads, which a damaged header could make the whole file.
#[derive(Clone, Copy)]
struct Metered<'a, R> {
    data: R,
    left: &'a Cell<u64>,
}

impl<R> Metered<'_, R> {
    fn charge(&self, size: u64) -> Result<(), ()> {
        self.left.get().checked_sub(size).map(|left| self.left.set(left)).ok_or(())
    }
}

impl<'a, R: ReadRef<'a>> ReadRef<'a> for Metered<'a, R> {
    fn len(self) -> Result<u64, ()> {
        self.data.len()
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        self.charge(size)?;
        self.data.read_bytes_at(offset, size)
    }

    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        self.charge(1)?;
        let bytes = self.data.read_bytes_at_until(range, delimiter)?;
        self.charge(bytes.len() as u64).inspect_err(|()| self.left.set(0))?;
        Ok(bytes)
    }
}
