//! The real MIOpenDriver and miopen_gtest, on a device that is right or is wrong in a chosen way.

use std::collections::BTreeMap;

use gfxfarm_jobs::report::{Status, Verdict};
use gfxfarm_jobs::result::Measurement;

use crate::harness::{Debian, Gpu, Results, assert_has, repository};

const CONV: &str = "kind: conv, runner: miopen, cases: cases.txt";
const SMALL: &str = "-n 2 -c 4 -k 6 -H 9 -W 7 -p 1 -q 1";
/// Leaves the naive solvers, which are the only ones that the device computes.
const NAIVE: &str = "MIOPEN_DEBUG_CONV_GEMM: 0";

fn with_driver(cases: &str) -> Debian {
    let debian = Debian::new();
    debian.add_to_build("MIOpenDriver");
    debian.lab.write("cases.txt", cases);
    debian
}

fn findings(results: &Results) -> Vec<String> {
    let findings = results.cases.iter().flat_map(|case| &case.findings);
    findings.map(|it| format!("{} {:?} {:?}", it.kind, it.key, it.solver)).collect()
}

#[test]
#[ignore = "needs Debian's ROCm from .ci/rocm, and bubblewrap"]
fn the_driver_passes_each_direction_type_and_layout_on_a_device_that_computes() {
    let debian = with_driver(&format!(
        "conv {SMALL}\n\
         convfp16 {SMALL} -g 2 -I NHWC -f NHWC -O NHWC\n\
         convbfp16 {SMALL} --spatial_dim 3 --in_d 5 --conv_stride_d 2 -l 2\n\
         conv {SMALL} -m trans -g 2 -u 2 -Y 1\n\
         convint8 {SMALL} -F 1"
    ));
    debian.job(CONV, NAIVE);
    let results = debian.run(&[Gpu::GFX1030], "").expect(Verdict::Passed);
    assert_eq!((results.counts.passed, results.counts.total), (13, 13));
    for case in &results.cases {
        let Measurement::Text(basis) = &case.measurements["verified_by"] else {
            panic!("{case:?}")
        };
        assert_has(basis, "elements recomputed on the host");
    }
}

#[test]
#[ignore = "needs Debian's ROCm from .ci/rocm, and bubblewrap"]
fn the_driver_passes_nothing_that_was_not_computed() {
    let debian = with_driver(&format!("conv {SMALL}"));
    for (env, why) in [
        (format!("{NAIVE}, DEVICE_FAULT: idle"), "the device wrote only zeros"),
        (format!("{NAIVE}, DEVICE_FAULT: skewed"), "agrees with the GPU reference, but fails"),
        (format!("{NAIVE}, DEVICE_FAULT: zeros"), " FAILED: "),
        // GEMM does nothing, and wins the search with the naive solver's result in its buffer.
        (String::new(), "Gemm"),
    ] {
        debian.job(CONV, &env);
        let results = debian.run(&[Gpu::GFX1030], "--state state").expect(Verdict::Failed);
        assert_eq!(
            (results.counts.failed, results.counts.total),
            (3, 3),
            "{env}\n{}",
            results.text
        );
        for case in results.cases.iter().filter(|case| !env.is_empty() || case.name.ends_with('F'))
        {
            assert_has(case.reason.as_ref().unwrap(), why);
        }
        if env.contains("skewed") {
            let repro =
                format!("gfxfarm repro {} {} --state state", results.run, results.cases[0].name);
            let repeated =
                debian.shell(&format!("{repro} >repro.sh && BUILD=$PWD/build sh repro.sh"));
            assert_has(repeated.expect(1).stderr, "but should be");
        }
    }
}

#[test]
#[ignore = "needs Debian's ROCm from .ci/rocm, and bubblewrap"]
fn the_cpu_tests_end_as_they_do_in_the_bare_program() {
    const FILTER: &str = "*CPU_*-*DBSync*";
    let debian = Debian::new();
    debian.add_to_build("miopen_gtest");
    let bare =
        format!("LD_PRELOAD=$PWD/device.so build/bin/miopen_gtest '--gtest_filter={FILTER}'");
    debian.shell(&format!("{bare} --gtest_output=json:bare.json >bare.txt 2>&1"));
    let bare: serde_json::Value = serde_json::from_str(&debian.lab.read("bare.json")).unwrap();
    let tests = bare["testsuites"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|it| it["testsuite"].as_array().unwrap());
    let expected = BTreeMap::from_iter(tests.map(|test| {
        let status = match test["result"].as_str() {
            _ if test["failures"].is_array() => Status::Failed,
            Some("COMPLETED") => Status::Passed,
            _ => Status::Skipped,
        };
        let [suite, name] = ["classname", "name"].map(|key| test[key].as_str().unwrap());
        (format!("{suite}.{name}"), status)
    }));

    debian.job(
        &format!("kind: gtest, program: '${{build}}/bin/miopen_gtest', filter: '{FILTER}'"),
        "",
    );
    let results = debian.run(&[Gpu::GFX1030], "");
    let differs =
        results.cases.iter().filter(|case| case.status.as_ref() != expected.get(&case.name));
    let differs = Vec::from_iter(differs.map(|case| (&case.name, case.status, &case.reason)));
    assert!(differs.is_empty(), "{differs:#?}");
    assert_eq!(results.cases.len(), expected.len());
    assert!(results.counts.passed > 1000, "{}", results.text);
    println!("{:?}", results.counts);
}

#[test]
#[ignore = "needs Debian's ROCm from .ci/rocm, bubblewrap, and MIOpen's databases in ../shared"]
fn what_static_fdb_sync_finds_is_pruned_and_then_found_no_more() {
    let debian = Debian::new();
    debian.add_to_build("miopen_gtest");
    let data = repository("../shared/data/miopen");
    let script = format!(
        "mkdir new && bzcat '{data}/db/gfx942130.HIP.fdb.txt.bz2' | head -n 20 >new/gfx942130.HIP.fdb.txt \
         && bzcat '{data}/derived/gfx942130.db.txt.bz2' >new/gfx942130.db.txt"
    );
    debian.lab.shell(&script).expect(0);
    let check = |path: &str| {
        let device = "DEVICE_ARCH: 'gfx942:sramecc+:xnack-', DEVICE_WGPS: 304";
        debian.job(&format!("kind: dbsync, checks: [library], path: {path}"), device);
        debian.run(&[Gpu::GFX942], "--state state")
    };
    let before = check("new").expect(Verdict::Failed);
    assert!(findings(&before).len() > 20, "{}", before.text);
    debian
        .shell(&format!("gfxfarm db prune new --out pruned --from {} --state state", before.run))
        .expect(0);
    assert!(debian.lab.read("pruned/gfx942130.HIP.fdb.txt").lines().count() > 10);
    assert_eq!(findings(&check("pruned").expect(Verdict::Passed)), [""; 0]);
}

#[test]
#[ignore = "needs Debian's ROCm from .ci/rocm, and bubblewrap"]
fn legacy_rows_crash_static_fdb_sync_as_db_check_warns() {
    let debian = Debian::new();
    debian.add_to_build("miopen_gtest");
    let direct = "miopenConvolutionFwdAlgoDirect";
    let row = format!(
        "4-9-7-3x3-6-9-7-2-1x1-1x1-1x1-0-NCHW-FP32-F={direct}:ConvDirectNaiveConvFwd,0.5,0,{direct},<unused>"
    );
    debian.lab.write("old/gfx1030_36.HIP.fdb.txt", row);
    debian.lab.write(
        "old/gfx1030_36.db.txt",
        "2x4x9x7x1x3x3x1x6x2x1x1x0x1x1x0x1x1x0x0x1xNCHWxFP32xF=ConvBinWinogradRxSf2x3:3",
    );
    assert_has(debian.shell("gfxfarm db check old").expect(0).stdout, "legacy_format");
    debian.job("kind: dbsync, checks: [library], path: old", "");
    assert_has(
        &debian.run(&[Gpu::GFX1030], "").expect(Verdict::Failed).text,
        "with rows unchecked",
    );
}

#[test]
#[ignore = "needs Debian's ROCm from .ci/rocm, and bubblewrap"]
fn require_code_judges_the_program_that_runs_and_a_gpu_of_another_build_is_left_out() {
    let debian = Debian::new();
    debian.hip_program("gfx1030", "build/bin/for-the-card");
    debian.hip_program("gfx942", "build/bin/for-another");
    let run = |program: &str, gpus: &[Gpu]| {
        debian.job(
            &format!("kind: command, require: code, cases: {{c: ['${{build}}/bin/{program}']}}"),
            "",
        );
        debian.run(gpus, "")
    };
    let accepted = run("for-the-card", &[Gpu::GFX1030]).expect(Verdict::Passed);
    assert_has(accepted.reasons.join("\n"), "not known to be used: bin/for-another");
    let refused = run("for-another", &[Gpu::GFX1030]).expect(Verdict::Failed);
    assert_has(&refused.text, "there is no code for gfx1030 in bin/for-another");

    let desktop = run("for-the-card", &[Gpu::GFX1030, Gpu::GFX1036]).expect(Verdict::Passed);
    assert_eq!(desktop.targets.len(), 1);
    assert_has(&desktop.text, "gfx1036 is left out, since the build was not made for it");
    run("for-the-card", &[Gpu::GFX1036]).expect(Verdict::Failed);
}

#[test]
#[ignore = "needs Debian's ROCm from .ci/rocm, and bubblewrap"]
fn the_probe_finds_a_distributions_rocm_and_inspect_its_rocblas() {
    let debian = Debian::new();
    let hardware = debian.lab.hardware("local", &[Gpu::GFX1030]);
    let doctor = debian.shell(&format!("gfxfarm doctor {hardware}")).stdout;
    assert_has(&doctor, "HIP in /usr");
    assert_has(&doctor, "hipErrorNoDevice");

    let copy = "cd /usr/lib/x86_64-linux-gnu && cp --parents rocblas/*/library/*lazy_gfx1030.dat $HOME/build/lib";
    debian.shell(&format!("mkdir -p build/lib && ({copy})")).expect(0);
    assert_has(debian.shell("gfxfarm inspect build --target gfx1030").stdout, "1 kernel file");
}
