//! Cut and corrupted files are named, and cause no panic and no large allocation.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use gfxfarm_jobs::suite::Requirement;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::Build;
use crate::files::*;

/// The samples are a few kilobytes, and the buffers that read them under 200.
const MAX_ALLOCATION_BYTES: usize = 1 << 20;

thread_local!(static LARGEST: Cell<usize> = const { Cell::new(0) });

struct Watching;

#[global_allocator]
static ALLOCATOR: Watching = Watching;

#[allow(unsafe_code, reason = "an allocator is the only way to see allocations")]
// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Watching {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(layout.size()));
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The names of the damaged files.
pub fn scan_frugally(build: &Build) -> Vec<String> {
    LARGEST.set(0);
    let damaged = build.damaged();
    assert!(LARGEST.get() <= MAX_ALLOCATION_BYTES, "{} bytes were allocated", LARGEST.get());
    damaged
}

/// Overwrites up to eight bytes at each place, favouring values that make bad sizes.
pub fn edits() -> impl Strategy<Value = Vec<(Index, Vec<u8>)>> {
    let sizes = select(vec![0, 1, 1 << 23, 1 << 31, u32::MAX.into(), 1 << 40, 1 << 63, u64::MAX]);
    let bytes = prop_oneof![
        sizes.prop_map(|size: u64| size.to_le_bytes().to_vec()),
        // MessagePack's longest string, array and map.
        select(vec![0xdb, 0xdd, 0xdf]).prop_map(|marker| vec![marker, 0x7f, 0xff, 0xff, 0xff]),
        prop::collection::vec(any::<u8>(), 1..4),
    ];
    prop::collection::vec((any::<Index>(), bytes), 1..4)
}

pub fn edited(file: &[u8], edits: &[(Index, Vec<u8>)]) -> Vec<u8> {
    let mut file = file.to_vec();
    for (at, bytes) in edits {
        let start = at.index(file.len());
        file[start..].iter_mut().zip(bytes).for_each(|(old, new)| *old = *new);
    }
    file
}

pub fn seeded() -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases: 2000, rng_seed, failure_persistence: None, ..Default::default() }
}

fn samples() -> Vec<(&'static str, Vec<u8>)> {
    let plain = bundle("gfx1100 amdgcnspirv gfx90c:xnack-");
    vec![
        ("libconv.so", library(&[plain.clone(), compressed(&plain)])),
        ("libsplit.so.1", elf(".rocm_kpack_ref", &reference("conv", "conv"))),
        ("conv.dll", dll(b".hip_fat", &plain)),
        ("compressed.hipfb", compressed(&plain)),
        ("plain.hipfb", plain),
        ("kernel.hsaco", code_object(0x41, 64)),
        ("plain.kpack", kpack("gfx1100", &["conv#0", "conv#1"], false)),
        ("compressed.kpack", kpack("gfx1100", &["conv#0", "conv#1"], true)),
    ]
}

#[test]
fn a_file_cut_at_any_byte_is_named() {
    for (name, whole) in samples() {
        let mut build = Build::new().with(name, &whole);
        assert_eq!(scan_frugally(&build), [""; 0]);
        for length in 0..whole.len() {
            build = build.with(name, &whole[..length]);
            assert_eq!(scan_frugally(&build), [name], "cut to {length} bytes");
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn corruption_causes_no_panic_or_large_allocation((name, file) in select(samples()), edits in edits()) {
        scan_frugally(&Build::new().with(name, edited(&file, &edits)));
    }

    #[test]
    fn nor_does_corruption_from_before_compression(edits in edits()) {
        let bundle = edited(&bundle("gfx1100 gfx1201"), &edits);
        scan_frugally(&Build::new().with("k.hipfb", compressed(&bundle)));
    }

    #[test]
    fn a_cut_bundle_in_a_whole_library_is_named(at: Index, compress: bool) {
        let whole = bundle("gfx1100 gfx1201");
        let whole = if compress { compressed(&whole) } else { whole };
        let cut = whole[..1 + at.index(whole.len() - 1)].to_vec();
        let build = Build::new().with("libconv.so", library(&[whole, cut]));
        prop_assert_eq!(scan_frugally(&build), ["libconv.so"]);
    }
}

#[test]
fn damage_fails_the_requirement_for_code_and_hides_no_other_file() {
    for (contents, cause) in [
        (library(&[vec![0; 4096]]), "its device code is all zeros"),
        (library(&[bundle("gXx1100")]), "a bundle's entry for HIP names no target"),
        (library(&[bundle_of(&[("amdgcnspirv", vec![1; 64])])]), "a GPU's entry holds no GPU code"),
        (vec![0; 4096], "it does not start as such a file does"),
    ] {
        let build = Build::new().with("librocblas.so", contents);
        let inventory = build.with("libb.so", library(&[bundle("gfx1100")])).scan();
        assert_eq!(inventory.targets(), ["gfx1100"]);
        let why = inventory.lacks(Requirement::Code, "gfx1100", None, None);
        assert_eq!(why.unwrap(), format!("librocblas.so is damaged: {cause}"));
    }
}

#[test]
fn files_that_only_look_like_binaries_are_not_damaged() {
    let build = Build::new()
        .with("lib/libc++.so", "INPUT(libc++.so.1 -lc++abi)\n")
        .with("lib/libm.so", "/* © GNU ld script */\n")
        .with("lib/._libconv.so.1", b"\0\x05\x16\x07")
        .with("lib/python/speedups_osx.so", b"\xca\xfe\xba\xbe\0\0\0\x02")
        .with("lib32/libz.so.1", b"\x7fELF\x01\x01\x01\0")
        .with("share/countries.csv", "MZ,Mozambique\n")
        .with("share/weights.bin", b"\x64\x86\x01\x02")
        .with("share/empty", "");
    assert_eq!(build.damaged(), [""; 0]);
}
