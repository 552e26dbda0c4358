//! What a build costs an agent in traffic and disk, and its owner's limits on both.

use std::os::unix::fs::MetadataExt;

use gfxfarm_jobs::report::{Status, Verdict};

use crate::harness::{Farm, Gpu, Lab, assert_has, cutting_proxy, eventually};

const MB: u64 = 1_000_000;

/// Writes the build `one`, and a job that checks its build's files against their list.
fn first_build(lab: &Lab) {
    lab.shell("mkdir one && cd one && head -c 12000000 /dev/urandom >large && head -c 2000000 /dev/urandom >same \
               && ln -s same link && sha256sum large same link >sums").expect(0);
    lab.job(
        "targets: [cpu]",
        &[(
            "whole",
            "cd ${build} && sha256sum -c sums && [ -L link ] && ln -sf $PWD/same $LAB/same",
        )],
    );
}

fn second_build(lab: &Lab) {
    lab.shell("cp -a one two && cd two && { head -c 5000000 ../one/large; echo inserted; tail -c +5000001 ../one/large; } >large \
               && sha256sum large same link >sums").expect(0);
}

#[test]
fn a_second_build_costs_only_what_changed_and_a_test_cannot_spoil_the_files_that_they_share() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    let proxy = cutting_proxy(&farm.url, 0, 0);
    farm.agent_via(&proxy.url, "a", "--cpu");
    first_build(&lab);
    second_build(&lab);
    let inode = || lab.path("same").metadata().unwrap().ino();
    farm.run("--build one").expect(Verdict::Passed);
    let (before, shared) = (proxy.bytes(), inode());
    farm.run("--build two").expect(Verdict::Passed);
    assert!(
        before > 14 * MB && proxy.bytes() - before < 2 * MB,
        "{before}, then {}",
        proxy.bytes()
    );
    assert_eq!(inode(), shared);

    let check = lab.read("job.yaml");
    lab.job(
        "targets: [cpu]",
        &[("spoils", "chmod u+w ${build}/same; echo spoilt | dd of=${build}/same conv=notrunc")],
    );
    farm.run("--build two");
    lab.write("job.yaml", check);
    for build in ["one", "two"] {
        farm.run(&format!("--build {build}")).expect(Verdict::Passed);
    }
}

#[test]
fn a_build_that_is_over_a_limit_is_not_fetched_and_the_owner_and_the_operator_are_told_why() {
    for flag in ["--max-disk", "--max-download"] {
        let lab = Lab::new();
        let mut farm = Farm::start(&lab, "");
        let proxy = cutting_proxy(&farm.url, 0, 0);
        farm.agent_via(&proxy.url, "a", &format!("--cpu {flag} 10MB"));
        first_build(&lab);
        let run = farm.submit("--build one");
        eventually("the owner is told", || {
            lab.gfxfarm("agent status --state a").stdout.contains(flag)
        });
        eventually("the operator is told", || {
            let shown = |command: &str| farm.gfxfarm(&format!("{command} {run}")).stdout;
            (shown("status") + &shown("report")).contains(flag)
        });
        assert!(proxy.bytes() < MB, "{}", proxy.bytes());
    }
}

#[test]
fn the_months_downloads_are_remembered_across_a_restart() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    let flags = "--cpu --max-download 20MB";
    farm.agent("a", flags);
    first_build(&lab);
    second_build(&lab);
    farm.run("--build one").expect(Verdict::Passed);
    farm.stop_agent("a", nix::sys::signal::Signal::SIGTERM);
    farm.agent("a", flags);
    farm.run("--build two").expect(Verdict::Passed);
    lab.shell("rm -r one").expect(0);
    first_build(&lab);
    farm.submit("--build one");
    eventually("it is over the limit", || {
        lab.gfxfarm("agent status --state a").stdout.contains("--max-download are left")
    });
    assert_has(lab.gfxfarm("agent status --state a").stdout, "downloaded this month");
}

#[test]
fn a_run_sees_nothing_of_what_an_earlier_one_did_to_the_build_on_a_farm_or_with_none() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.gpu_agents(Gpu::GFX1100, &["a"]);
    lab.script("build/tool", "true");
    lab.shell("cd build && ln -s tool link && ln -s tool other && mkdir empty").expect(0);
    let intact = "./tool && ./link && ./other && [ \"$(ls | xargs)\" = 'empty link other tool' ] && [ -z \"$(ls empty)\" ]";
    for deed in [
        "touch stale empty/stale; mkdir new",
        "rm link; ln -sf /bin/false other",
        "chmod a-x tool",
        "rmdir empty",
    ] {
        lab.job("", &[("spoils", &format!("cd ${{build}} && {intact} && {{ {deed}; }}"))]);
        for _ in 0..2 {
            assert_eq!(farm.run("--build build").counts.passed, 1, "{deed}");
            assert_eq!(lab.run("--build build --cpu-agents 1").counts.passed, 1, "{deed}");
        }
    }
}

#[test]
fn a_file_with_several_names_takes_its_room_once() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.agent("a", "--cpu --cache-size 8MB");
    lab.shell("head -c 3000000 /dev/urandom >one && ln one two && ln one three && tar cf build.tar one two three").expect(0);
    lab.job("", &[("linked", "cd ${build} && [ one -ef two ] && [ one -ef three ]")]);
    farm.run("--build build.tar").expect(Verdict::Passed);
}

#[test]
fn files_that_are_only_equal_stay_apart_in_every_build() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a"]);
    let wrong =
        "cp -a ${build}/d . && chmod -R u+w d && echo 13 >d/actual && cmp d/actual d/expected";
    lab.job("", &[("wrong", wrong)]);
    for (build, make) in [("one", "cp"), ("two", "cp"), ("linked", "ln"), ("three", "cp")] {
        lab.write(&format!("{build}/d/expected"), "42\n");
        lab.shell(&format!(
            "cd {build} && touch {build} && {make} d/expected d/actual && tar cf ../{build}.tar *"
        ))
        .expect(0);
        let passed = farm.run(&format!("--build {build}.tar")).counts.passed;
        assert_eq!(passed, u64::from(make == "ln"), "{build}");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_confined_case_is_excused_only_if_a_refused_write_is_what_ends_it() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.agent("confined", "--cpu --confine");
    lab.write("build/file", "");
    let cases = "writes: [touch, '${build}/new'], wrong: [sh, -c, 'touch ${build}/new; echo error 0.31; false']";
    lab.job_of(&format!("kind: command, cases: {{{cases}}}"));
    let results = farm.run("--build build").expect(Verdict::Failed);
    results.assert_reason("writes", Status::NotRun, "read-only place");
    results.assert_reason("wrong", Status::Failed, "error 0.31");
}
