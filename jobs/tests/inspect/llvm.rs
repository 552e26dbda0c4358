//! Fat binaries that clang builds, checked against what LLVM's own tools read in them.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use gfxfarm_jobs::device::Os;
use gfxfarm_jobs::inspect::Inventory;
use gfxfarm_jobs::suite::Requirement;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;

use crate::Build;
use crate::damage::{edited, edits, scan_frugally, seeded};
use crate::used::support;

const TARGETS: &str = "gfx90c:xnack-,gfx1101,gfx1151,gfx1201,gfx11-generic,gfx1250,amdgcnspirv";
const LINUX: &str = "--target=x86_64-unknown-linux-gnu -fPIC";
const WINDOWS: &str = "--target=x86_64-pc-windows-msvc";

struct Workshop(Build);

impl Workshop {
    fn new() -> Self {
        Workshop(Build::new().with("kernels.hip", include_str!("kernels.hip")))
    }

    fn run(&self, line: &str) -> String {
        let words: Vec<_> = line.split_whitespace().collect();
        let output = Command::new(words[0]).args(&words[1..]).current_dir(self.0.dir()).output();
        let output = output.unwrap_or_else(|error| panic!("{}: {error}", words[0]));
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn compile(&self, targets: &str, flags: &str, output: &str) {
        let hip = "clang-22 -x hip -O1 -nogpuinc -nogpulib -use-spirv-backend -c kernels.hip";
        self.run(&format!("{hip} --offload-arch={targets} {flags} -o {output}"));
    }

    /// Makes `1.o` with a plain bundle and `2.o` with a compressed one, and links them.
    fn link(&self, os: Os) -> &'static str {
        let (host, linker, output) = match os {
            Os::Linux => (LINUX, "ld.lld-22 -shared -o ", "libk.so"),
            Os::Windows => (WINDOWS, "lld-link-22 /dll /noentry /force:unresolved /out:", "k.dll"),
        };
        self.compile(TARGETS, &format!("{host} -DSCALE=1"), "1.o");
        self.compile(TARGETS, &format!("{host} -DSCALE=2 --offload-compress"), "2.o");
        self.run(&format!("{linker}{output} 1.o 2.o"));
        output
    }

    fn bytes(&self, file: &str) -> Vec<u8> {
        fs::read(self.0.path(file)).unwrap()
    }

    fn scan_alone(&self, file: &str) -> Inventory {
        let inventory = Build::new().with(file, self.bytes(file)).scan();
        assert_eq!(inventory.inspect(&[]).damaged, []);
        inventory
    }

    /// Each target in the objects' bundles, with its largest kernel according to llvm-readobj.
    fn read_with_llvm(&self, object: &str) -> Vec<(String, Option<(u64, String)>)> {
        let dump = self.run(&format!("llvm-readobj-22 --hex-dump=.hip_fatbin {object}"));
        // Not llvm-objcopy, which cannot take a section out of COFF.
        let rows = dump.lines().filter_map(|row| row.strip_prefix("0x")?.get(9..44));
        let section = hex::decode(rows.collect::<String>().replace(' ', "")).unwrap();
        fs::write(self.0.path("bundle"), section).unwrap();

        let bundler = "clang-offload-bundler-22 --type=o --input=bundle";
        let ids = self.run(&format!("{bundler} --list"));
        let entries = ids.lines().filter(|id| !id.starts_with("host-")).map(|id| {
            let target = id.split_once("--").unwrap().1;
            self.run(&format!("{bundler} --unbundle --targets={id} --output=code"));
            (target.to_owned(), (target != "amdgcnspirv").then(|| self.largest_kernel("code")))
        });
        entries.collect()
    }

    fn largest_kernel(&self, code_object: &str) -> (u64, String) {
        let notes = self.run(&format!("llvm-readobj-22 --notes {code_object}"));
        let values = |key| notes.lines().filter_map(move |line| line.strip_prefix(key));
        let sizes = values("    .group_segment_fixed_size:").map(|n| n.trim().parse().unwrap());
        sizes.zip(values("    .name:").map(|name| name.trim().to_owned())).max().unwrap()
    }

    fn assert_agreement(&self, file: &str, objects: &[&str]) {
        let inventory = self.scan_alone(file);
        let theirs: Vec<_> = objects.iter().flat_map(|o| self.read_with_llvm(o)).collect();
        let listed: BTreeSet<_> = theirs.iter().map(|(target, _)| target.clone()).collect();
        assert_eq!(listed, TARGETS.split(',').map(str::to_owned).collect());
        assert_eq!(BTreeSet::from_iter(inventory.targets()), listed, "{file}");

        let bundles = objects.len() as u64;
        for (arch, loads, counts) in [
            ("gfx90c", "gfx90c:xnack-", [bundles, 0, 0]),
            ("gfx90c:xnack+", "amdgcnspirv", [0, 0, bundles]),
            ("gfx1100", "gfx11-generic", [0, bundles, 0]),
            ("gfx1101", "gfx1101", [bundles, 0, 0]),
            ("gfx1151", "gfx1151", [bundles, 0, 0]),
            ("gfx1200", "amdgcnspirv", [0, 0, bundles]),
            ("gfx1201", "gfx1201", [bundles, 0, 0]),
            ("gfx1250", "gfx1250", [bundles, 0, 0]),
        ] {
            let support = inventory.support(arch, None, None);
            let code = support.code;
            assert_eq!([code.native, code.generic, code.spirv], counts, "{arch} in {file}");
            let kernels = theirs.iter().filter(|(target, _)| target == loads);
            let largest = kernels.filter_map(|(_, kernel)| kernel.clone()).max();
            assert_eq!(support.lds.map(|lds| (lds.bytes, lds.kernel)), largest, "{arch} in {file}");
        }
    }
}

#[test]
#[ignore = "needs clang-22, lld-22, llvm-22 and clang-tools-22"]
fn objects_and_libraries_of_both_systems_read_as_llvm_reads_them() {
    for os in [Os::Linux, Os::Windows] {
        let shop = Workshop::new();
        let library = shop.link(os);
        shop.assert_agreement("1.o", &["1.o"]);
        shop.assert_agreement("2.o", &["2.o"]);
        shop.assert_agreement(library, &["1.o", "2.o"]);
    }
}

#[test]
#[ignore = "needs clang-22, lld-22 and llvm-22"]
fn a_bare_code_object_is_known_by_its_header() {
    let shop = Workshop::new();
    let others = "gfx90a:xnack+,gfx942:sramecc+:xnack-,gfx950,gfx1030,gfx1153,gfx12-generic";
    let targets = TARGETS.split(',').chain(others.split(','));
    for target in targets.filter(|target| *target != "amdgcnspirv") {
        shop.compile(target, "-DSCALE=1 --offload-device-only --no-gpu-bundle-output", "k.hsaco");
        let inventory = shop.scan_alone("k.hsaco");
        assert_eq!(inventory.targets(), [target]);
        let lds = inventory.support(target, None, None).lds.unwrap();
        assert_eq!((lds.bytes, lds.kernel), shop.largest_kernel("k.hsaco"));
    }
}

#[test]
#[ignore = "needs clang-22 and lld-22"]
fn the_lds_limits_are_the_compilers() {
    let shop = Workshop::new();
    let source = include_str!("kernels.hip").replace("FLOATS * Scale", "Scale");
    fs::write(shop.0.path("sized.hip"), source).unwrap();
    for target in ["gfx90c", "gfx950", "gfx1151", "gfx1201", "gfx1250"] {
        shop.compile(target, "-DSCALE=1 --offload-device-only", "k.hipfb");
        let lds = shop.scan_alone("k.hipfb").support(target, None, None).lds.unwrap();
        let compiles = |bytes: u64| {
            let flags = "-x hip -O1 -nogpuinc -nogpulib --offload-device-only -c sized.hip";
            let sized = [format!("--offload-arch={target}"), format!("-DSCALE={}", bytes / 4)];
            let mut clang = Command::new("clang-22");
            clang.args(flags.split(' ')).args(sized).current_dir(shop.0.dir());
            clang.output().unwrap().status.success()
        };
        let limit = lds.limit.unwrap();
        assert_eq!([compiles(limit), compiles(limit + 4)], [true, false], "{target}");
    }
}

#[test]
#[ignore = "needs clang-22 and lld-22"]
fn real_libraries_survive_being_cut_and_corrupted() {
    for os in [Os::Linux, Os::Windows] {
        let shop = Workshop::new();
        let name = shop.link(os);
        let (whole, intact) = (shop.bytes(name), shop.scan_alone(name));
        let strategy = (proptest::arbitrary::any::<Index>(), edits());
        let outcome = TestRunner::new(seeded()).run(&strategy, |(at, edits)| {
            scan_frugally(&Build::new().with(name, edited(&whole, &edits)));
            let cut = Build::new().with(name, &whole[..at.index(whole.len())]);
            // A DLL ends in padding, whose loss changes nothing.
            assert!(scan_frugally(&cut) == [name] || os == Os::Windows && cut.scan() == intact);
            Ok(())
        });
        outcome.unwrap();
    }
}

#[test]
#[ignore = "needs clang-22 and lld-22"]
fn a_library_without_code_counts_against_the_programs_that_load_it_on_either_system() {
    let shop = Workshop::new();
    let (elf, pe) =
        ("ld.lld-22 -shared --no-as-needed", "lld-link-22 /dll /noentry /force:unresolved");
    for (host, objects) in [(LINUX, "o"), (WINDOWS, "obj")] {
        shop.compile("gfx942", &format!("{host} -DSCALE=1"), &format!("other.{objects}"));
        shop.compile("gfx1100", &format!("{host} -DSCALE=2"), &format!("own.{objects}"));
    }
    shop.run(&format!("{elf} -soname libdeep.so.1 -o libdeep.so.1.0 other.o"));
    shop.run(&format!("{elf} -o libnear.so own.o libdeep.so.1.0"));
    shop.run(&format!("{elf} -o loads own.o libnear.so"));
    shop.run(&format!("{elf} -o alone own.o"));
    shop.run(&format!(
        "{pe} /export:hipLaunchKernel=other.hipLaunchKernel /out:Deep.dll other.obj"
    ));
    shop.run(&format!("{pe} /out:importer.exe own.obj Deep.lib"));

    let files =
        ["lib/libdeep.so.1.0", "lib/libnear.so", "bin/loads", "bin/alone", "bin/importer.exe"];
    let build =
        files.iter().fold(Build::new(), |build, path| build.with(path, shop.bytes(&path[4..])));
    let build = build.with("bin/deep.dll", shop.bytes("Deep.dll"));
    std::os::unix::fs::symlink("libdeep.so.1.0", build.path("lib/libdeep.so.1")).unwrap();
    let why = |program: &str| {
        let support = support(&build, &format!("kind: command, cases: {{c: [{program}]}}"));
        support.why_unmet(Requirement::Code).map(String::from)
    };
    assert_eq!(why("alone"), None);
    assert_eq!(why("loads").unwrap(), "there is no code for gfx1100 in lib/libdeep.so.1.0");
    assert_eq!(why("importer").unwrap(), "there is no code for gfx1100 in bin/deep.dll");
}
