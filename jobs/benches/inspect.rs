//! The time and memory that inspecting one large library takes. Run with `cargo bench`.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/inspect/files.rs"]
mod files;

use std::fs::{self, File};
use std::io::{self, Write};
use std::time::Instant;

use bytesize::ByteSize;
use gfxfarm_jobs::inspect::Inventory;

const TARGETS: [&str; 4] = ["gfx1100", "gfx1151", "gfx1201", "gfx1250"];
const CODE_OBJECT_BYTES: usize = 256 << 10;

fn main() -> io::Result<()> {
    let mut code = files::code_object(0, 1024);
    // Sixteen values at random compress about 2:1.
    let random = std::iter::successors(Some(1u32), |n| Some(n.wrapping_mul(69069).wrapping_add(1)));
    code.extend(random.map(|n| (n >> 28) as u8).take(CODE_OBJECT_BYTES));
    let entries = TARGETS.iter().zip(0..).map(|(target, salt): (_, u8)| {
        let mut code = code.clone();
        code[1024..].iter_mut().for_each(|byte| *byte ^= salt << 4);
        (*target, code)
    });
    let plain = files::bundle_of(&entries.collect::<Vec<_>>());
    for (form, bundle) in [("plain", &plain), ("compressed", &files::compressed(&plain))] {
        for size in [ByteSize::mib(256), ByteSize::gib(4)] {
            measure(form, bundle, size)?;
        }
    }
    Ok(())
}

fn measure(form: &str, bundle: &[u8], size: ByteSize) -> io::Result<()> {
    let build = tempfile::tempdir()?;
    let bundles = size.as_u64() / bundle.len() as u64;
    let [before, after] = files::elf_around(".hip_fatbin", bundles * bundle.len() as u64);
    let mut library = File::create(build.path().join("liblarge.so"))?;
    library.write_all(&before)?;
    (0..bundles).try_for_each(|_| library.write_all(bundle))?;
    library.write_all(&after)?;

    let start = Instant::now();
    let inventory = Inventory::scan(build.path()).map_err(io::Error::other)?;
    let seconds = start.elapsed().as_secs_f64();
    assert_eq!(inventory.support("gfx1201", None, None).code.native, bundles);
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or("unknown");
    println!("{size}, {form}: {seconds:.2} s, peak memory so far {}", peak.trim());
    Ok(())
}
