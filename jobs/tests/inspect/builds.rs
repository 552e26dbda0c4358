//! What a build offers each target, and which requirements it fails.

use gfxfarm_jobs::device::Os::{Linux, Windows};
use gfxfarm_jobs::inspect::Inventory;
use gfxfarm_jobs::job::{Job, JobSource};
use gfxfarm_jobs::suite::Requirement::{Ck, Code, Database};

use crate::Build;
use crate::files::*;

fn lacks_code(inventory: &Inventory, arch: &str) -> Option<String> {
    inventory.lacks(Code, arch, None, None)
}

#[test]
fn each_bundle_counts_as_the_best_code_that_hip_would_find_in_it() {
    let bundles = [bundle("gfx1101 gfx11-generic amdgcnspirv"), compressed(&bundle("gfx1101"))];
    let inventory = Build::new().with("lib/libconv.so", library(&bundles)).scan();
    let counts = |arch| {
        let code = inventory.support(arch, None, None).code;
        (code.native, code.generic, code.spirv, code.partial_in.len())
    };
    assert_eq!(inventory.targets(), ["amdgcnspirv", "gfx11-generic", "gfx1101"]);
    assert_eq!(counts("gfx1101"), (2, 0, 0, 0));
    assert_eq!(counts("gfx1151"), (0, 1, 0, 1));
    assert_eq!(counts("gfx1201"), (0, 0, 1, 1));
    assert_eq!(lacks_code(&inventory, "gfx1201"), None);
}

#[test]
fn one_library_without_code_is_named_though_another_has_it() {
    let inventory = Build::new()
        .with("dist-gfx110X/lib/libconv.so", library(&[bundle("gfx1100 gfx1201")]))
        .with("dist-gfx110X/lib/librocblas.so", library(&[bundle("gfx1100")]))
        .with("dist-gfx110X/lib/libtuned_gfx1100.so", library(&[bundle("gfx1100")]))
        .with("dist-gfx110X/lib/libhost.so", elf(".text", b"no device code"))
        .scan();
    assert_eq!(lacks_code(&inventory, "gfx1100"), None);
    assert_eq!(
        lacks_code(&inventory, "gfx1201").unwrap(),
        "there is no code for gfx1201 in dist-gfx110X/lib/librocblas.so"
    );
    assert_eq!(
        lacks_code(&inventory, "gfx1151").unwrap(),
        "the build has no GPU code for gfx1151 (only for gfx1100, gfx1201)"
    );
}

#[test]
fn an_empty_build_meets_no_requirement_and_a_missing_one_is_an_error() {
    let build = Build::new();
    for requirement in [Code, Ck, Database] {
        assert!(build.scan().lacks(requirement, "gfx1100", None, None).is_some());
    }
    let error = Inventory::scan(&build.path("absent")).unwrap_err();
    assert!(error.to_string().contains("absent"), "{error}");
}

#[test]
fn a_build_for_one_system_has_no_code_for_the_other() {
    let inventory = Build::new()
        .with("bin/conv.dll", dll(b".hip_fat", &bundle("gfx1151")))
        .with("bin/kernels/gemm_gfx1151.co", bundle("gfx1151"))
        .scan();
    assert_eq!(inventory.lacks(Code, "gfx1151", None, Some(Windows)), None);
    assert_eq!(
        inventory.lacks(Code, "gfx1151", None, Some(Linux)).unwrap(),
        "the build's GPU libraries and programs are not for linux"
    );
}

#[test]
fn code_for_gfx1250_only_is_listed_but_is_no_error() {
    let alone = Build::new().with("lib/libtiles.so", library(&[bundle("gfx1250")]));
    assert_eq!(alone.scan().inspect(&[]).gfx1250_only, []);

    let bundles = [bundle("gfx1201 gfx1250"), bundle("gfx1250")];
    let inventory = alone.with("lib/libconv.so", library(&bundles)).scan();
    let listed = inventory.inspect(&[]).gfx1250_only;
    let listed: Vec<_> = listed.iter().map(|o| (o.path.as_str(), o.bundles, o.of)).collect();
    assert_eq!(listed, [("lib/libconv.so", 1, 2), ("lib/libtiles.so", 1, 1)]);
    assert_eq!(lacks_code(&inventory, "gfx1201"), None);
    assert!(lacks_code(&inventory, "gfx1250-strict").is_some());
}

#[test]
fn a_split_library_has_the_code_of_the_archives_that_it_points_to() {
    let (keys, reference) = (["stage/conv#0", "stage/conv#1"], reference("stage/conv", "conv"));
    for (path, binary) in [
        ("lib/libMIOpen.so", elf(".rocm_kpack_ref", &reference)),
        ("bin/MIOpen.dll", dll(b".kpackrf", &reference)),
    ] {
        let inventory = Build::new()
            .with(path, binary)
            .with(".kpack/conv_gfx1100.kpack", kpack("gfx1100", &keys, true))
            .with(".kpack/conv_gfx11-generic.kpack", kpack("gfx11-generic", &keys, false))
            .with(".kpack/conv_gfx1200.kpack", kpack("gfx1200", &["stage/other#0"], true))
            .with("misplaced/conv_gfx1201.kpack", kpack("gfx1201", &keys, true))
            .scan();
        let support = inventory.support("gfx1100", None, None);
        assert_eq!((support.code.native, support.lds.unwrap().bytes), (2, 2048));
        assert_eq!(inventory.support("gfx1151", None, None).code.generic, 2);
        assert_eq!(lacks_code(&inventory, "gfx1151"), None);
        assert!(lacks_code(&inventory, "gfx1200").unwrap().contains(path));
        assert!(lacks_code(&inventory, "gfx1201").is_some());
    }
}

#[test]
fn a_split_library_without_its_archives_is_not_taken_for_a_host_library() {
    let inventory = Build::new()
        .with("lib/libMIOpen.so", elf(".rocm_kpack_ref", &reference("stage/conv", "conv")))
        .with("lib/librand.so", library(&[bundle("gfx1100")]))
        .scan();
    assert!(lacks_code(&inventory, "gfx1100").unwrap().contains("lib/libMIOpen.so"));
}

#[test]
fn rocblas_needs_its_kernel_files_too() {
    const GFX90C_XNACK_OFF: u32 = 0x232;
    let inventory = Build::new()
        .with("lib/librocblas.so", library(&[bundle("gfx90c gfx1100 gfx1101")]))
        .with("lib/rocblas/library/Kernels-gfx90c-xnack-.hsaco", code_object(GFX90C_XNACK_OFF, 0))
        .with("lib/rocblas/library/gfx1100/Gemm.co", compressed(&bundle("gfx1100")))
        .with("lib/rocblas/library/TensileLibrary_lazy_gfx1100.dat", "logic")
        .scan();
    let files = |arch| inventory.support(arch, None, None).rocblas_files.unwrap();
    assert_eq!(["gfx1100", "gfx90c", "gfx90c:xnack+"].map(files), [2, 1, 0]);
    assert!(inventory.targets().contains(&"gfx90c:xnack-".to_owned()));
    assert_eq!(lacks_code(&inventory, "gfx1100"), None);
    assert!(lacks_code(&inventory, "gfx1101").unwrap().contains("rocblas/library"));
}

#[test]
fn a_ck_plugin_must_be_there_be_whole_and_have_its_code() {
    let plugin = |arch| format!("lib/libMIOpenCKGroupedConv_{arch}.so");
    let inventory = Build::new()
        .with(&plugin("gfx1100"), library(&[bundle("gfx1100")]))
        .with(&plugin("gfx1101"), library(&[bundle("gfx1100")]))
        .with(&plugin("gfx1102"), &library(&[bundle("gfx1102")])[..100])
        .with("bin/MIOpenCKGroupedConv_gfx1151.dll", dll(b".hip_fat", &bundle("gfx1151")))
        .scan();
    let lacks = |arch, os| inventory.lacks(Ck, arch, None, Some(os));
    assert_eq!([lacks("gfx1100", Linux), lacks("gfx1151", Windows)], [None, None]);
    assert!(lacks("gfx1101", Linux).unwrap().contains("has no code for gfx1101"));
    assert!(lacks("gfx1102", Linux).unwrap().contains("is damaged"));
    assert!(lacks("gfx1100", Windows).unwrap().contains("MIOpenCKGroupedConv_gfx1100.dll"));
    assert_eq!(lacks_code(&inventory, "gfx1100"), None, "gfx1102's damage is not its concern");
}

#[cfg(unix)]
#[test]
fn links_count_only_if_they_stay_in_the_build() {
    let outside = Build::new().with("plugin.so", library(&[bundle("gfx1101")]));
    let build = Build::new().with("real.so.1", library(&[bundle("gfx1100")]));
    for (arch, real) in
        [("gfx1100", build.path("real.so.1")), ("gfx1101", outside.path("plugin.so"))]
    {
        let link = build.path(&format!("libMIOpenCKGroupedConv_{arch}.so"));
        std::os::unix::fs::symlink(real, link).unwrap();
    }
    let inventory = build.scan();
    assert_eq!(inventory.support("gfx1100", None, None).code.native, 1);
    assert_eq!(inventory.lacks(Ck, "gfx1100", None, None), None);
    assert!(inventory.lacks(Ck, "gfx1101", None, None).is_some());
}

#[test]
fn a_database_needs_both_halves_for_the_cards_compute_units() {
    let inventory = Build::new()
        .with("share/miopen/db/gfx120140.HIP.fdb.txt", "row")
        .with("share/miopen/db/gfx120140.db.txt", "row")
        .with("share/miopen/db/gfx115128.HIP.fdb.txt", "row")
        .with("share/miopen/db/gfx115128.db.txt", "")
        .with("share/miopen/db/gfx110060.HIP.fdb.txt.bz2", "row")
        .with("share/miopen/db/gfx110060.db.txt", "row")
        .scan();
    let lacks = |arch, units| inventory.lacks(Database, arch, units, None);
    assert_eq!([lacks("gfx1201", Some(64)), lacks("gfx1201", None)], [None, None]);
    assert_eq!(
        lacks("gfx1201", Some(56)).unwrap(),
        "the build has no MIOpen database pair for gfx1201 with 56 CUs (it has gfx120140)"
    );
    assert!(lacks("gfx1151", Some(40)).unwrap().contains("gfx115128.db.txt is missing or empty"));
    assert!(lacks("gfx1100", None).unwrap().contains("gfx110060.HIP.fdb.txt"));
}

#[test]
fn an_inspection_shows_each_member_of_a_family_and_the_jobs_programs() {
    let entries = [("gfx1201", code_object(0, 40_000)), ("gfx1250", code_object(0, 98_304))];
    let build = Build::new()
        .with("bin/conv_test", library(&[bundle("gfx1201"), bundle_of(&entries)]))
        .with("lib/libMIOpenCKGroupedConv_gfx1201.so", library(&[bundle("gfx1201")]))
        .with("share/miopen/db/gfx120140.HIP.fdb.txt", "row")
        .with("share/miopen/db/gfx120140.db.txt", "row");
    let text = r#"
name: nightly
targets: [gfx1201]
suites:
  - name: smoke
    kind: command
    cases: {conv: ["${build}/bin/conv_test"], info: ["${build}/bin/rocminfo"], host: [/bin/true]}
"#;
    let (file, set) = ("job.yaml".into(), Default::default());
    let job = Job::parse(&JobSource { file, text: text.into(), set, files: None, depth: 0 });
    let mut inspection = build.scan().inspect(&["gfx120X/linux".parse().unwrap()]);
    inspection.check_job(&job.unwrap(), build.dir()).unwrap();
    assert_eq!(
        inspection.to_string(),
        "\
Built for gfx1201, gfx1250

gfx1200/linux
  code      MISSING: the build has no GPU code for gfx1200 (only for gfx1201, gfx1250)
  ck        MISSING: the build has no CK plugin for gfx1200 (libMIOpenCKGroupedConv_gfx1200.so)
  database  MISSING: the build has no MIOpen database pair for gfx1200
  rocblas   no kernel files for any target

gfx1201/linux
  code      native in 3 bundles
  ck        lib/libMIOpenCKGroupedConv_gfx1201.so
  database  gfx120140
  rocblas   no kernel files for any target
  lds       40000 of 65536 bytes, by large in bin/conv_test
  job       bin/conv_test (suite smoke)
  job       MISSING: bin/rocminfo (suite smoke)
"
    );
}
