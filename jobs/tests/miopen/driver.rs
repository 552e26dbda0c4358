//! The `conv` runner `miopen`, against the stand-in for MIOpenDriver.

use std::fs;

use gfxfarm_jobs::device::Os;
use gfxfarm_jobs::result::Outcome;
use gfxfarm_jobs::suite::{Kind, Requirement};

use crate::fixtures::{find_row, key};
use crate::support::{Bench, assert_contains, conv_suite, repository, write};

const THREE_DIRECTIONS: &str = "convfp16 -n 2 -c 8 -H 14 -W 9 -k 16 -y 3 -x 1 -p 1 -u 2 -g 4";

fn bench(cases: &str) -> Bench {
    let bench = Bench::with_miopen();
    bench.write("resnet.txt", cases);
    bench
}

fn suite(settings: &str) -> Box<dyn Kind> {
    conv_suite(&format!("{{runner: miopen, cases: resnet.txt, {settings}}}"))
}

fn requiring_ck() -> Bench {
    let mut bench = bench(THREE_DIRECTIONS);
    write(&bench.in_build("lib/libMIOpenCKGroupedConv_gfx1100.so"), "");
    bench.context.require = vec![Requirement::Ck];
    bench
}

#[test]
fn each_direction_passes_with_its_solver_and_time() {
    let bench = bench(THREE_DIRECTIONS);
    let names = bench.list(&*suite("")).unwrap().names;
    let solvers = ["ConvWinoFuryRxS<2-3>", "GemmBwdRest", "GemmWrwUniversal"];
    let rows: String = names.iter().zip(solvers).map(|(key, it)| find_row(key, it)).collect();
    bench.package(&rows, "");

    let attempts = bench.run(&*suite(""));
    assert_eq!(attempts.iter().map(|it| it.measured("solver")).collect::<Vec<_>>(), solvers);
    for attempt in attempts {
        attempt.assert_passed();
        assert_eq!([attempt.measured("kernel_ms"), attempt.measured("source")], ["1.25", "resnet"]);
    }
}

#[test]
fn every_command_reads_back_as_the_case_that_it_runs() {
    let examples = fs::read_to_string(repository("jobs/examples/convolutions.txt")).unwrap();
    let bench = bench(&format!(
        "{examples}convint8 -F 1\nconv -m trans -c 4 -k 6 -g 2 -u 3 -Y 2 -p 1 -I NHWC\n\
         conv -m trans --spatial_dim 3 --conv_stride_d 2 --trans_output_pad_d 1"
    ));
    let names = bench.list(&*suite("")).unwrap().names;
    let launches = bench.launches(&*suite("")).unwrap();
    let lines: Vec<_> = launches.iter().map(|it| it.commands[0].args.join(" ")).collect();
    bench.write("resnet.txt", lines.join("\n"));
    assert_eq!(bench.list(&*suite("")).unwrap().names, names);
}

#[test]
fn exit_zero_is_no_pass() {
    let mut bench = bench(THREE_DIRECTIONS);
    for (fault, reason) in [
        ("wrong", "Backward Convolution Data FAILED: 0.0213 > 1.5e-06"),
        ("unknown_flag", "without printing `Backward Convolution Data Verifies OK`"),
        ("other_direction", "without printing `Backward Convolution Data Verifies OK`"),
    ] {
        bench.set("STAND_IN_FAULT", fault);
        bench.run_one(&*suite("directions: [backward_data]")).assert_failed(reason);
    }
}

#[test]
fn a_pass_says_what_it_rests_on_and_the_drivers_word_alone_is_none() {
    let mut bench = bench(&key(1));
    assert_eq!(
        bench.run_one(&*suite("")).measured("verified_by"),
        "the driver's GPU reference, and 9 of 9 elements recomputed on the host"
    );
    for (fault, reason) in [
        ("idle", "agrees with the GPU reference, but fails the host's check: only zeros"),
        ("idle_winner", "ConvDirectNaiveConvFwd by itself: Forward Convolution FAILED"),
    ] {
        bench.set("STAND_IN_FAULT", fault);
        bench.run_one(&*suite("")).assert_failed(reason);
    }
}

#[test]
fn the_driver_takes_transposed_and_int8_convolutions_where_it_can_verify_them() {
    let listing = bench("conv -m trans\nconvint8\nconv -m trans -Y 1 -F 1").list(&*suite(""));
    let listing = listing.unwrap();
    let reasons: Vec<_> = listing.skipped.iter().map(|(_, why)| why).collect();
    assert_eq!((listing.names.len(), reasons.len()), (4, 3));
    assert_contains(reasons[0], "int8 convolutions only forward");
    assert_contains(reasons[2], "states an output size");
}

#[test]
fn requiring_spirv_passes_only_what_hip_says_that_it_loaded_so() {
    let mut bench = bench(&key(1));
    bench.context.require = vec![Requirement::Spirv];
    bench.run_one(&*suite("")).assert_failed("SPIR-V is required, but HIP's log has no");
    bench.set("STAND_IN_SPIRV", "1");
    bench.run_one(&*suite("")).assert_passed();
}

#[test]
fn a_variant_cannot_turn_verification_off_or_change_the_convolution() {
    let mut bench = bench(&key(1));
    bench.context.args = vec!["-V".into(), "0".into()];
    bench.run_one(&*suite("")).assert_failed("without printing");
    bench.context.args = vec!["--batchsize".into(), "1".into()];
    assert_contains(bench.launches(&*suite("")).err().unwrap(), "`--batchsize` in a variant");
}

#[test]
fn a_run_error_is_explained_and_a_crash_is_left_to_the_supervisor() {
    let mut bench = bench(&key(1));
    bench.set("STAND_IN_FAULT", "run_error");
    bench.run_one(&*suite("")).assert_failed("RunForwardGPU() FAILED, rc = 0x3; MIOpen Error: ");
    bench.set("STAND_IN_FAULT", "crash");
    assert_eq!(bench.run_one(&*suite("")).outcome, Outcome::Crashed);
}

#[test]
fn a_failed_allocation_is_excused_only_for_tensors_larger_than_the_device() {
    let mut bench = bench(&key(1));
    bench.set("STAND_IN_FAULT", "allocation");
    bench.run_one(&*suite("")).assert_failed("AllocateBuffersAndCopy() FAILED");
    let huge = bench.run_one(&*suite("batch: '100000000'"));
    assert_eq!((huge.outcome, huge.details.too_big), (Outcome::Skipped, true));
}

#[test]
fn a_build_without_its_ck_plugin_fails_only_where_ck_is_required() {
    let mut bench = bench(&key(1));
    bench.run_one(&*suite("")).assert_passed();
    bench.context.require = vec![Requirement::Ck];
    bench.run_one(&*suite("")).assert_failed("library not found for device gfx1100");
}

#[test]
fn requiring_ck_runs_its_solver_for_each_direction() {
    let attempts = requiring_ck().run(&*suite(""));
    assert_eq!(
        attempts.iter().map(|it| it.measured("solver")).collect::<Vec<_>>(),
        ["Fwd", "Bwd", "Wrw"].map(|it| format!("ConvHipImplicitGemmGroup{it}Xdlops"))
    );
}

#[test]
fn requiring_ck_fails_if_its_solver_cannot_run_or_another_stands_in() {
    let mut bench = requiring_ck();
    for (fault, reason) in [
        ("ck_inapplicable", "GroupFwdXdlops is required: RunForwardGPU() FAILED"),
        ("no_ck_solvers", "GroupFwdXdlops is required, but ConvDirectNaiveConvFwd ran"),
    ] {
        bench.set("STAND_IN_FAULT", fault);
        bench.run_one(&*suite("directions: [forward]")).assert_failed(reason);
    }
}

#[test]
fn a_warm_case_runs_twice_on_caches_that_no_other_case_has_filled() {
    let bench = bench(THREE_DIRECTIONS);
    for launch in bench.launches(&*suite("warm: 'true'")).unwrap() {
        let [first, second, _, _] = &launch.commands[..] else { panic!("{:?}", launch.commands) };
        assert_eq!(first, second);
        let cache = first.env["MIOPEN_CUSTOM_CACHE_DIR"].clone().unwrap();
        assert_eq!(fs::read_dir(&cache).unwrap().count(), 0);
        let measurements = bench.follow(launch).details.measurements;
        assert_eq!(fs::read_dir(&cache).unwrap().count(), 1);
        let names: Vec<_> = measurements.keys().collect();
        assert_eq!(
            names,
            ["first_run_ms", "kernel_ms", "solver", "source", "verified_by", "warm_run_ms"]
        );
    }
}

#[test]
fn what_one_shard_tunes_reaches_the_next_only_if_the_suite_says_where_to_keep_it() {
    let solver_after_a_search = |bench: &mut Bench| {
        bench.set("MIOPEN_FIND_MODE", "1");
        bench.context.args = vec!["-s".into(), "1".into()];
        bench.run_one(&*suite("")).assert_passed();
        bench.context.args.clear();
        bench.run_one(&*suite("")).measured("solver")
    };
    let mut bench = bench(&key(1));
    assert_eq!(solver_after_a_search(&mut bench), "ConvDirectNaiveConvFwd");
    bench.set("MIOPEN_USER_DB_PATH", "tuned");
    assert_eq!(solver_after_a_search(&mut bench), "ConvSearched");
    assert!(bench.context.work.join("tuned").is_dir());
}

#[test]
fn a_windows_build_is_told_where_its_databases_are() {
    let mut bench = bench(&key(1));
    bench.context.os = Os::Windows;
    assert_contains(bench.list(&*suite("")).unwrap_err(), "the build has no bin/MIOpenDriver.exe");
    write(&bench.in_build("bin/MIOpenDriver.exe"), "");
    write(&bench.in_build("bin/gfx110060.db.txt"), "");
    let command = bench.launches(&*suite("")).unwrap().remove(0).commands.remove(0);
    assert_eq!(command.env["MIOPEN_SYSTEM_DB_PATH"].as_deref(), bench.in_build("bin").to_str());
}

#[test]
fn a_run_with_no_build_must_name_its_driver() {
    let mut bench = bench(&key(1));
    let driver = bench.in_build("bin/MIOpenDriver");
    bench.context.build = None;
    assert_contains(
        bench.list(&*suite("")).unwrap_err(),
        "no build, and the suite has no `driver`",
    );
    bench.run_one(&*suite(&format!("driver: '{}'", driver.display()))).assert_passed();
}
