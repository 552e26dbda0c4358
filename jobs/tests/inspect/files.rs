//! Writes the smallest files of each format, so that most tests need no compiler.

use serde_json::{Map, json};

/// Joins little-endian numbers and byte strings.
macro_rules! bytes {
    ($($part:expr),* $(,)?) => { [$(&Part::bytes(&$part)[..]),*].concat() };
}

trait Part {
    fn bytes(&self) -> Vec<u8>;
}

macro_rules! parts {
    ($($number:ty),*) => {$(
        impl Part for $number {
            fn bytes(&self) -> Vec<u8> {
                self.to_le_bytes().to_vec()
            }
        }
    )*};
}
parts!(u16, u32, u64);

impl Part for [u8] {
    fn bytes(&self) -> Vec<u8> {
        self.to_vec()
    }
}

fn size(bytes: &[u8]) -> u64 {
    bytes.len() as u64
}

/// A code object with a kernel `small`, and a kernel `large` that uses `lds` bytes.
pub fn code_object(flags: u32, lds: u64) -> Vec<u8> {
    let kernel = |name, lds| json!({".name": name, ".group_segment_fixed_size": lds});
    let metadata = json!({"amdhsa.kernels": [kernel("large", lds), kernel("small", 0)]});
    let metadata = rmp_serde::to_vec(&metadata).unwrap();
    let mut note = bytes![7u32, metadata.len() as u32, 32u32, b"AMDGPU\0\0"[..], metadata[..]];
    note.resize(note.len().next_multiple_of(4), 0);
    let ident = b"\x7fELF\x02\x01\x01\x40\x04\0\0\0\0\0\0\0";
    let header = bytes![ident[..], 3u16, 224u16, 1u32, 0u64, 64u64, 120 + size(&note), flags];
    let counts = bytes![64u16, 56u16, 1u16, 64u16, 1u16, 0u16];
    let segment = bytes![4u32, 4u32, 120u64, 0u64, 0u64, size(&note), size(&note), 4u64];
    [header, counts, segment, note, vec![0; 64]].concat()
}

/// The targets are separated by spaces. Each uses 1024 bytes of LDS.
pub fn bundle(targets: &str) -> Vec<u8> {
    let code = |target| match target {
        "amdgcnspirv" => bytes![0x0723_0203u32, 0u32],
        _ => code_object(0, 1024),
    };
    bundle_of(&targets.split(' ').map(|target| (target, code(target))).collect::<Vec<_>>())
}

pub fn bundle_of(entries: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let id = |target| format!("hipv4-amdgcn-amd-amdhsa--{target}").into_bytes();
    let start = 32 + entries.iter().map(|(target, _)| 24 + size(&id(target))).sum::<u64>();
    let mut table = bytes![b"__CLANG_OFFLOAD_BUNDLE__"[..], entries.len() as u64];
    let mut body = Vec::new();
    for (target, code) in entries {
        table.extend(bytes![start + size(&body), size(code), size(&id(target)), id(target)[..]]);
        body.extend(code);
    }
    [table, body].concat()
}

pub fn compressed(bundle: &[u8]) -> Vec<u8> {
    let payload = zstd::encode_all(bundle, 1).unwrap();
    bytes![b"CCOB"[..], 3u16, 1u16, 32 + size(&payload), size(bundle), 0u64, payload[..]]
}

/// What goes before and after the only section of an x86-64 shared library.
pub fn elf_around(section: &str, length: u64) -> [Vec<u8>; 2] {
    let names = format!("\0{section}\0").into_bytes();
    let ident = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0";
    let header = bytes![ident[..], 3u16, 62u16, 1u32, 0u64, 0u64, 64 + length + size(&names), 0u32];
    let counts = bytes![64u16, 0u16, 0u16, 64u16, 3u16, 2u16];
    let row = |name: u32, kind: u32, start: u64, length: u64| {
        bytes![name, kind, 0u64, 0u64, start, length, 0u64, 1u64, 0u64]
    };
    let rows = [vec![0; 64], row(1, 1, 64, length), row(0, 3, 64 + length, size(&names))];
    [[header, counts].concat(), [names, rows.concat()].concat()]
}

pub fn elf(section: &str, contents: &[u8]) -> Vec<u8> {
    elf_around(section, size(contents)).join(contents)
}

pub fn library(bundles: &[Vec<u8>]) -> Vec<u8> {
    elf(".hip_fatbin", &bundles.join(&[0; 9][..]))
}

pub fn dll(section: &[u8; 8], contents: &[u8]) -> Vec<u8> {
    let length = contents.len() as u32;
    let dos = bytes![b"MZ"[..], [0; 58][..], 64u32];
    let coff = bytes![b"PE\0\0"[..], 0x8664u16, 1u16, [0; 12][..], 112u16, 0x2022u16];
    let optional = bytes![0x20bu16, [0; 110][..]];
    let row = bytes![section[..], length, 4096u32, length, 240u32, [0; 16][..]];
    [dos, coff, optional, row, contents.to_vec()].concat()
}

/// What kpack leaves in a binary whose code it has moved to `../.kpack/GROUP_ARCH.kpack`.
pub fn reference(name: &str, group: &str) -> Vec<u8> {
    let path = format!("../.kpack/{group}_@GFXARCH@.kpack");
    rmp_serde::to_vec(&json!({"kpack_search_paths": [path], "kernel_name": name})).unwrap()
}

/// An archive with code for `target` under each key.
pub fn kpack(target: &str, keys: &[&str], compress: bool) -> Vec<u8> {
    let code = code_object(0, 2048);
    let (mut toc, mut blobs) = (Map::new(), Vec::new());
    let mut data = if compress { bytes![keys.len() as u32] } else { Vec::new() };
    for (ordinal, key) in keys.iter().enumerate() {
        let entry = json!({target: {"ordinal": ordinal, "original_size": code.len()}});
        toc.insert(key.to_string(), entry);
        if compress {
            let frame = zstd::encode_all(&code[..], 1).unwrap();
            data.extend(bytes![frame.len() as u32, frame[..]]);
        } else {
            blobs.push(json!({"offset": 64 + data.len(), "size": code.len()}));
            data.extend(&code);
        }
    }
    let index = if compress {
        json!({"compression_scheme": "zstd-per-kernel", "zstd_offset": 64, "toc": toc})
    } else {
        json!({"compression_scheme": "none", "blobs": blobs, "toc": toc})
    };
    let index = rmp_serde::to_vec(&index).unwrap();
    bytes![b"KPAK"[..], 1u32, 64 + size(&data), [0; 48][..], data[..], index[..]]
}
