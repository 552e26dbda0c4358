//! Which of a build's files a requirement judges, and which GPUs a build was made for.

use gfxfarm_jobs::inspect::Support;
use gfxfarm_jobs::job::{Job, JobSource};
use gfxfarm_jobs::suite::Requirement::{Code, Spirv};

use crate::Build;
use crate::files::*;

pub fn support(build: &Build, suite: &str) -> Support {
    let text = format!("name: j\nsuites: [{{name: s, {suite}}}]");
    let job = Job::parse(&JobSource { text, ..JobSource::default() }).unwrap();
    let inspection = build.scan().inspect_for(&job, build.dir(), &["gfx1100".parse().unwrap()]);
    inspection.unwrap().targets.remove(0)
}

fn two_programs() -> Build {
    Build::new()
        .with("bin/ours", library(&[bundle("gfx1100")]))
        .with("bin/theirs", library(&[bundle("gfx942")]))
}

#[test]
fn a_program_without_code_matters_only_to_a_suite_that_names_it() {
    let build = two_programs().with("lib/libunused.so.1", b"\0\0\0\0");
    let ours = support(&build, "kind: gtest, program: '${build}/bin/ours'");
    assert_eq!(ours.why_unmet(Code), None);
    assert_eq!(
        ours.notes,
        [
            "with no code for gfx1100, but not known to be used: bin/theirs",
            "damaged, but not known to be used: lib/libunused.so.1"
        ]
    );
    std::os::unix::fs::symlink("theirs", build.path("bin/alias")).unwrap();
    for suite in [
        "kind: gtest, program: '${build}/lib/../bin/theirs'",
        "kind: gtest, program: '${build}/bin/alias'",
        "kind: command, cases: {c: [theirs]}",
        "kind: command, cases: {c: [sh, -c, 'cd /; ${build}/bin/theirs -v']}",
        "kind: conv, runner: miopen, cases: c, driver: '${build}/bin/theirs'",
    ] {
        let theirs = support(&build, suite);
        assert_eq!(
            theirs.why_unmet(Code),
            Some("there is no code for gfx1100 in bin/theirs"),
            "{suite}"
        );
    }
}

#[test]
fn of_a_ctest_directory_only_the_entries_that_are_picked_count() {
    let tests = "add_test(a ../ours)\nadd_test(b ../theirs)\n\
        set_tests_properties(a PROPERTIES LABELS \"quick;full\")\n\
        set_tests_properties(b PROPERTIES LABELS full)";
    let build = two_programs().with("bin/tests/CTestTestfile.cmake", tests);
    let is_met = |category| {
        let suite = format!("kind: gtest, ctest: '${{build}}/bin/tests', category: {category}");
        support(&build, &suite).why_unmet(Code).is_none()
    };
    assert_eq!(["quick", "full"].map(is_met), [true, false]);
}

#[test]
fn miopens_and_rocblass_own_files_always_count() {
    let suite = "kind: gtest, program: '${build}/bin/ours'";
    for (path, contents, why) in [
        (
            "lib/libMIOpen.so.1",
            library(&[bundle("gfx942")]),
            "no code for gfx1100 in lib/libMIOpen",
        ),
        ("lib/librocblas.so.5", vec![0; 9], "lib/librocblas.so.5 is damaged"),
        ("lib/rocblas/4.4.1/library/Tensile_gfx942.dat", vec![1], "no kernel files for gfx1100"),
    ] {
        let support = support(&two_programs().with(path, contents), suite);
        assert!(support.why_unmet(Code).is_some_and(|it| it.contains(why)), "{support:?}");
    }
}

#[test]
fn spirv_must_be_in_a_bundle_that_the_suite_loads() {
    let build = two_programs()
        .with("bin/portable", library(&[bundle("gfx1100 amdgcnspirv")]))
        .with("lib/libpacked.so", elf(".rocm_kpack_ref", &reference("packed", "g")))
        .with(".kpack/g_amdgcnspirv.kpack", kpack("amdgcnspirv", &["packed"], false));
    let why = |program: &str| {
        let support = support(&build, &format!("kind: gtest, program: '${{build}}/{program}'"));
        support.why_unmet(Spirv).map(String::from)
    };
    assert_eq!(why("bin/portable"), None);
    assert!(why("bin/ours").unwrap().contains("have no SPIR-V"));
    assert!(why("lib/libpacked.so").unwrap().contains("outside kpack archives"));
}

#[test]
fn a_build_is_made_for_what_it_declares_or_else_for_what_its_libraries_have_code_for() {
    let made_for =
        |build: &Build| ["gfx1100", "gfx942", "gfx1036"].map(|it| build.scan().is_made_for(it));
    assert_eq!(made_for(&Build::new()), [true; 3]);
    assert_eq!(made_for(&two_programs()), [true, true, false]);
    let build = two_programs().with("lib/libMIOpen.so.1", library(&[bundle("gfx11-generic")]));
    assert_eq!(made_for(&build), [true, false, false]);
    let declared = r#"{"dist_amdgpu_targets": "gfx1036;gfx1100"}"#;
    assert_eq!(
        made_for(&build.with("share/therock/dist_info.json", declared)),
        [true, false, true]
    );
}
