//! What a real machine brings: its own ROCm, sound or not, and builds too large for its memory.

use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::wire::{Comparison, DeviceState};
use nix::sys::signal::Signal;

use crate::harness::{Farm, Gpu, Lab, Process, assert_has};

#[test]
fn rocm_path_names_a_folder_that_holds_hip_or_nothing() {
    let lab = Lab::new();
    for path in ["tests-only/bin/test", "whole/lib64/libamdhip64.so.7", "host/lib/libamdhip64.so"] {
        lab.write(path, "");
    }
    lab.job("", &[("show", "echo $${ROCM_PATH-unset} >$LAB/path")]);
    let path = |flags: &str| {
        lab.run(&format!("--cpu-agents 1 {flags}")).expect(Verdict::Passed);
        lab.read("path").trim().to_owned()
    };
    assert_eq!(path("--build tests-only --rocm tmp"), "unset");
    assert_eq!(path("--build tests-only --rocm host"), lab.path("host").to_str().unwrap());
    assert!(path("--build whole --rocm host").ends_with("/tree"));
}

#[test]
fn a_host_rocm_that_crashes_leaves_the_card_unproven_until_a_build_proves_it() {
    let lab = Lab::new();
    let is_well = format!("[ ! -e {:?} ]", lab.path("sick"));
    for (rocm, probe) in [("host", "kill -SEGV $$"), ("nightly", &is_well)] {
        lab.write(&format!("{rocm}/lib/libamdhip64.so"), "");
        lab.script(&format!("{rocm}/probe"), probe);
    }
    let flags =
        format!("{} --rocm host --probe '$ROCM_PATH/probe'", lab.hardware("a", &[Gpu::GFX1151]));
    let mut farm = Farm::start(&lab, "");
    farm.agent("a", &flags);
    assert_eq!(farm.states_of("a"), [DeviceState::Unproven]);
    assert_has(farm.devices()[0].reason.as_ref().unwrap(), "never passed with the host's runtime");

    lab.job("", &[("good", "true")]);
    farm.run("--build nightly").expect(Verdict::Passed);
    assert_has(farm.run("").expect(Verdict::Inconclusive).text, "the run brings no ROCm");
    assert_eq!(lab.starts("good"), 1);

    // Having passed once, it is sick when it fails.
    farm.stop_agent("a", Signal::SIGTERM);
    lab.write("sick", "");
    farm.agent("a", &flags);
    assert_eq!(farm.states_of("a"), [DeviceState::Quarantined]);
}

#[test]
fn a_build_is_unpacked_once_in_the_cache_directory_however_many_runs_use_it_at_once() {
    let lab = Lab::new();
    lab.write("build/file", "");
    lab.job("", &[("show", "stat -c '%n %i %z' ${build}/file >>$LAB/seen")]);
    let runs = [(); 3].map(|()| lab.spawn("run job.yaml --build build --cpu-agents 2"));
    runs.into_iter().for_each(|run| drop(run.wait().expect(0)));
    lab.run("--build build --cpu-agents 1").expect(Verdict::Passed);

    let seen = lab.read("seen");
    let first = seen.lines().next().unwrap();
    assert_eq!(seen.lines().collect::<Vec<_>>(), [first; 4]);
    assert!(first.starts_with(lab.path(".cache/gfxfarm/builds").to_str().unwrap()), "{first}");
    assert_eq!(lab.path(".cache/gfxfarm/tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn a_run_needs_no_home_and_a_named_cache_must_be_usable() {
    let lab = Lab::new();
    lab.write("build/file", "");
    lab.job("", &[("good", "true")]);
    let run = |name: &str, value: &str| {
        let mut command = lab.command("run job.yaml --build build --cpu-agents 1");
        command.env(name, value);
        Process::start(command).wait()
    };
    run("HOME", "build/file").expect(0);
    assert_has(run("GFXFARM_CACHE", "build/file").expect(4).stderr, "cannot write build/file");
    assert_has(run("GFXFARM_CACHE_SIZE", "10B").expect(4).stderr, "raise GFXFARM_CACHE_SIZE");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_build_that_will_not_fit_is_refused_before_it_is_unpacked() {
    let lab = Lab::new();
    lab.shell("mkdir small build && seq 4000000 >build/large && tar czf build.tgz -C build .")
        .expect(0);
    lab.job("", &[("good", "true")]);
    let small_disk =
        "bwrap --dev-bind / / --size 20000000 --tmpfs $PWD/small env GFXFARM_CACHE=small";
    let run =
        lab.shell(&format!("{small_disk} gfxfarm run job.yaml --build build.tgz --cpu-agents 1"));
    let said = run.expect(4).stderr;
    assert_has(&said, "build.tgz: it needs 3");
    assert_has(&said, "with GFXFARM_CACHE");
}

#[test]
fn a_models_speed_up_counts_each_layer_as_often_as_it_occurs() {
    let lab = Lab::new();
    let suite = r#"{name: net, kind: conv, runner: miopen, cases: "${build}/net.txt"}"#;
    lab.write("job.yaml", format!("name: model\nsuites: [{suite}]"));
    let layers = [1, 1, 1, 1, 1, 2, 1, 1, 1, 1, 1];
    lab.miopen_build("before", &layers, "ms=2");
    lab.miopen_build("after", &layers, "ms=$((n * n))");
    let [before, after] = ["before", "after"].map(|build| {
        lab.run(&format!("--build {build} --state state --cpu-agents 1"))
            .expect(Verdict::Passed)
            .run
            .clone()
    });
    let compared: Comparison =
        lab.gfxfarm(&format!("compare {before} {after} --state state --json -")).json();
    assert_eq!((compared.models[0].before_ms, compared.models[0].after_ms), (22.0, 14.0));
}
