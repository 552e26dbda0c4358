//! How the build under test reaches an agent, and what happens to one that is no good.

use gfxfarm_jobs::archive;
use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::report::{Status, Verdict};
use gfxfarm_jobs::wire::DeviceState;

use crate::harness::{Farm, Gpu, Lab, assert_has, cutting_proxy, serve_file};

const USE_TOOL: [(&str, &str); 1] = [("tool", "${build}/bin/tool")];

/// Packs a directory of the lab as `NAME.tar.zst`.
fn pack(lab: &Lab, name: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    archive::pack(&[(lab.path(name), "".into())], &mut bytes).unwrap();
    lab.write(&format!("{name}.tar.zst"), &bytes);
    bytes
}

#[test]
fn a_directory_and_archives_are_flattened_into_one_tree() {
    let lab = Lab::new();
    lab.script("tests/bin/tool", "cd $(dirname $0)/.. && cat lib/library share/data");
    lab.write("lib/lib/library", "library");
    lab.write("data/share/data", "data");
    pack(&lab, "lib");
    pack(&lab, "data");
    lab.job("", &USE_TOOL);
    let flags = "--cpu-agents 1 --build tests --build lib.tar.zst --build data.tar.zst";
    lab.run(flags).expect(Verdict::Passed);
}

#[test]
fn a_url_is_pinned_by_its_digest_and_a_wrong_one_is_refused() {
    let lab = Lab::new();
    lab.script("build/bin/tool", "true");
    let bytes = pack(&lab, "build");
    let (digest, other) = (Digest::of(&bytes), Digest::of(b"other"));
    let server = serve_file("/nightly.tar.zst", bytes);
    lab.job("", &USE_TOOL);
    let run = |build: String| lab.gfxfarm(&format!("run job.yaml --cpu-agents 1 --json - {build}"));

    let results =
        run(format!("--build {server}/nightly.tar.zst#sha256={}", digest.hex())).results();
    assert_eq!(results.expect(Verdict::Passed).targets[0].build, Some(digest));
    let wrong = run(format!("--build {server}/nightly.tar.zst#sha256={}", other.hex())).expect(2);
    assert_has(wrong.stderr, &format!("its digest is {digest}"));
    let missing = run(format!("--build {server}/absent.tar?signature=hush")).expect(2).stderr;
    assert!(missing.contains("404") && !missing.contains("hush"), "{missing}");
    assert_eq!(lab.starts("tool"), 1);
}

#[test]
fn each_target_can_have_a_build_of_its_own() {
    let lab = Lab::new();
    lab.script("common/bin/tool", "[ $GFXFARM_DEVICE = 0000:03:00.0 ]");
    lab.script("strix/bin/tool", "[ $GFXFARM_DEVICE = 0000:04:00.0 ]");
    lab.job("targets: [gfx1100, {arch: gfx1151, build: strix}]", &USE_TOOL);
    let host = lab.host("local", &[Gpu::GFX1100, Gpu::GFX1151]);
    let results = lab.run(&format!("--build common {host}")).expect(Verdict::Passed);
    assert_ne!(results.target("gfx1100").build, results.target("gfx1151").build);
}

#[test]
fn a_corrupt_build_is_reported_as_that_and_not_as_failed_tests_or_a_sick_device() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.gpu_agents(Gpu::GFX1100, &["a"]);
    lab.script("build/bin/tool", "true");
    let bytes = pack(&lab, "build");
    lab.write("cut.tar.zst", &bytes[..bytes.len() / 2]);
    lab.job("", &USE_TOOL);

    let results = farm.run("--build cut.tar.zst").expect(Verdict::Inconclusive);
    assert_has(results.with_status(Status::NotRun)[0].reason.as_ref().unwrap(), "archive");
    farm.await_state("a", DeviceState::Idle);
    farm.run("--build build.tar.zst").expect(Verdict::Passed);
}

#[test]
fn a_build_that_lacks_what_a_suite_requires_fails_before_anything_runs() {
    let lab = Lab::new();
    lab.script("build/bin/tool", "true");
    pack(&lab, "build");
    let suite = lab.suite("ck", "require: ck", &USE_TOOL);
    lab.write("job.yaml", format!("name: test\nsuites:\n{suite}"));
    let flags = format!("--build build.tar.zst {}", lab.host("local", &[Gpu::GFX1151]));
    assert_has(&lab.run(&flags).expect(Verdict::Failed).text, "CK");
    assert_eq!(lab.starts("tool"), 0);
}

#[test]
fn a_download_that_is_cut_twice_resumes_and_serves_both_devices_and_the_next_run() {
    const SIZE: u64 = 12 << 20;
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    let proxy = cutting_proxy(&farm.url, 2, SIZE / 3);
    farm.agent_via(&proxy.url, "a", &lab.host("a", &[Gpu::GFX1100, Gpu::GFX1151]));
    lab.script("build/bin/tool", "true");
    lab.shell(&format!("head -c {SIZE} /dev/urandom >build/ballast")).expect(0);
    lab.job("", &USE_TOOL);

    for _ in 0..2 {
        assert_eq!(farm.run("--build build").expect(Verdict::Passed).counts.passed, 2);
        assert_eq!(proxy.cuts(), 2);
        assert!((SIZE..SIZE + SIZE / 4).contains(&proxy.bytes()), "{} bytes", proxy.bytes());
    }
}

#[test]
fn a_host_with_no_rocm_proves_itself_with_a_build_and_a_broken_one_does_not_quarantine_it() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    // Exit 69 says that there is no runtime, as the built-in probe does.
    let probe = "--probe 'command -v hip-probe || exit 69; hip-probe'";
    farm.agent("bare", &format!("{} {probe}", lab.hardware("bare", &[Gpu::GFX1151])));
    assert_eq!(farm.states_of("bare"), [DeviceState::Unproven]);
    lab.job("timeouts: {queue: 2s}", &[("good", "true")]);

    lab.script("broken/bin/hip-probe", "kill -SEGV $$");
    farm.run("--build broken").expect(Verdict::Inconclusive);
    farm.await_state("bare", DeviceState::Unproven);

    lab.script("sound/bin/hip-probe", "true");
    farm.run("--build sound").expect(Verdict::Passed);
    farm.await_state("bare", DeviceState::Idle);
}
