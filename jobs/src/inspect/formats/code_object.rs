//! AMDGPU code objects. The linker puts their metadata first, so only that much is read.

use std::fmt;
use std::io::Read;

use object::LittleEndian as LE;
use object::elf::{EM_AMDGPU, FileHeader64, PT_NOTE, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{Code, Damage, Kernel, at_most, end_within, from_msgpack, read_up_to};
use crate::inspect::printable;
use crate::inspect::target_id::TargetId;

type Header = FileHeader64<LE>;

const MAX_METADATA_BYTES: u64 = 64 << 20;
const OS_ABI_HSA: u8 = 64;
const METADATA_NOTE: u32 = 32;
/// Code object version 4, the first to tell a feature that is off from one that may be either.
const ABI_WITH_FEATURES: u8 = 2;

/// The low byte of `e_flags`.
#[rustfmt::skip]
const PROCESSORS: &[(u8, &str)] = &[
    (0x28, "801"), (0x29, "802"), (0x2a, "803"), (0x3c, "805"), (0x2b, "810"),
    (0x2c, "900"), (0x2d, "902"), (0x2e, "904"), (0x2f, "906"), (0x30, "908"), (0x31, "909"),
    (0x3f, "90a"), (0x32, "90c"), (0x4c, "942"), (0x4f, "950"),
    (0x33, "1010"), (0x34, "1011"), (0x35, "1012"), (0x42, "1013"),
    (0x36, "1030"), (0x37, "1031"), (0x38, "1032"), (0x39, "1033"), (0x3e, "1034"),
    (0x3d, "1035"), (0x45, "1036"),
    (0x41, "1100"), (0x46, "1101"), (0x47, "1102"), (0x44, "1103"),
    (0x43, "1150"), (0x4a, "1151"), (0x55, "1152"), (0x58, "1153"), (0x5d, "1170"), (0x5e, "1171"),
    (0x48, "1200"), (0x4e, "1201"), (0x49, "1250"), (0xeb, "1250-strict"), (0x5a, "1251"),
    (0x51, "9-generic"), (0x5f, "9-4-generic"), (0x52, "10-1-generic"), (0x53, "10-3-generic"),
    (0x54, "11-generic"), (0x62, "11-7-generic"), (0x59, "12-generic"), (0x5b, "12-5-generic"),
];

pub fn is_one(start: &[u8]) -> bool {
    start.starts_with(b"\x7fELF")
        && start.get(7) == Some(&OS_ABI_HSA)
        && start.get(18..20) == Some(&EM_AMDGPU.0.to_le_bytes())
}

/// Reads one that is a file of its own, so that only its header says what it is for.
pub fn read_bare(reader: &mut impl Read, size: u64) -> Result<Code, Damage> {
    let (header, largest) = read(reader, size)?;
    let flags = header.e_flags(LE).0;
    let (_, number) = PROCESSORS
        .iter()
        .find(|(machine, _)| *machine == flags as u8)
        .ok_or(Damage::Unknown { what: "processor", value: flags & 0xff })?;
    let feature = |shift: u32| {
        let state = flags >> shift & 3;
        (header.e_ident.abi_version >= ABI_WITH_FEATURES && state >= 2).then_some(state == 3)
    };
    let processor = format!("gfx{number}");
    Ok(Code { target: TargetId { processor, xnack: feature(8), sramecc: feature(10) }, largest })
}

pub fn largest_kernel(reader: &mut impl Read, size: u64) -> Result<Option<Kernel>, Damage> {
    read(reader, size).map(|(_, largest)| largest)
}

fn read(reader: &mut impl Read, size: u64) -> Result<(Header, Option<Kernel>), Damage> {
    let mut front = Vec::new();
    let mut read_through = |front: &mut Vec<u8>, (start, length)| {
        let end = end_within(start, length, size)?;
        read_up_to(reader, front, at_most(end, MAX_METADATA_BYTES, "bytes of kernel metadata")?)
    };
    read_through(&mut front, (0, size_of::<Header>() as u64))?;
    if !is_one(&front) {
        return Err(Damage::Invalid("a GPU's entry holds no GPU code"));
    }
    let header = *Header::parse(&front[..])?;
    // The section table comes last, so it is the first thing that a cut loses.
    let sections_size = u64::from(header.e_shnum(LE)) * u64::from(header.e_shentsize(LE));
    end_within(header.e_shoff(LE), sections_size, size)?;
    let segments_size = u64::from(header.e_phnum(LE)) * size_of::<ProgramHeader64<LE>>() as u64;
    read_through(&mut front, (header.e_phoff(LE), segments_size))?;

    let segments = header.program_headers(LE, &front[..])?;
    let segments: Vec<_> = segments.iter().filter(|s| s.p_type(LE) == PT_NOTE).copied().collect();
    let mut largest = None;
    for segment in segments {
        read_through(&mut front, segment.file_range(LE))?;
        // Objects that were assembled apart and then linked, as Tensile's are, have a note each.
        for note in segment.notes(LE, &front[..])?.into_iter().flatten() {
            let note = note?;
            if note.name() == b"AMDGPU" && note.n_type(LE).0 == METADATA_NOTE {
                let found = from_msgpack::<Metadata>(note.desc())?.largest;
                let found = found.map(|k| Kernel { name: printable(k.name), lds_bytes: k.lds });
                largest = largest.into_iter().chain(found).max_by_key(|kernel| kernel.lds_bytes);
            }
        }
    }
    Ok((header, largest))
}

#[derive(Deserialize)]
struct Metadata<'a> {
    #[serde(rename = "amdhsa.kernels", default, borrow, deserialize_with = "keep_largest")]
    largest: Option<KernelMetadata<'a>>,
}

#[derive(Deserialize)]
struct KernelMetadata<'a> {
    #[serde(rename = ".name")]
    name: &'a str,
    #[serde(rename = ".group_segment_fixed_size")]
    lds: u64,
}

fn keep_largest<'de, D: Deserializer<'de>>(
    kernels: D,
) -> Result<Option<KernelMetadata<'de>>, D::Error> {
    struct Largest;
    impl<'de> Visitor<'de> for Largest {
        type Value = Option<KernelMetadata<'de>>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list of kernels")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut kernels: A) -> Result<Self::Value, A::Error> {
            let mut largest: Self::Value = None;
            while let Some(kernel) = kernels.next_element()? {
                largest = largest.into_iter().chain([kernel]).max_by_key(|kernel| kernel.lds);
            }
            Ok(largest)
        }
    }
    kernels.deserialize_seq(Largest)
}
