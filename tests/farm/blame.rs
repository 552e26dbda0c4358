//! What is retried, where, and what the results then add up to.

use gfxfarm_jobs::report::{Status, Verdict};

use crate::harness::{Gpu, HANG, Lab, assert_has, numbered, outcomes, places};

const FIRST_ATTEMPT: &str = "[ $GFXFARM_ATTEMPT = 1 ]";

#[test]
fn a_case_that_fails_on_two_hosts_is_failed_and_nothing_else_runs_twice() {
    let lab = Lab::new();
    lab.job("", &[("before", "true"), ("bad", "echo 2 is not 3; exit 1"), ("after", "true")]);
    let results = lab.run("--cpu-agents 3").expect(Verdict::Failed);

    let bad = results.case("bad", Status::Failed);
    assert_eq!(outcomes(bad), ["failed", "failed"]);
    assert_ne!(places(bad)[0], places(bad)[1]);
    assert_has(&results.text, "2 is not 3");
    assert_eq!(["before", "bad", "after"].map(|case| lab.starts(case)), [1, 2, 1]);
}

#[test]
fn with_one_host_a_case_uses_up_its_attempts_and_the_report_says_that_only_one_saw_it() {
    let lab = Lab::new();
    lab.job("retry: {attempts: 4}", &[("bad", "exit 1")]);
    let results = lab.run("--cpu-agents 1").expect(Verdict::Failed);
    assert_eq!(lab.starts("bad"), 4);
    assert_has(results.case("bad", Status::Failed).reason.as_ref().unwrap(), "one host");
}

#[test]
fn a_crash_that_passes_on_retry_is_flaky_and_never_plain_passed() {
    let lab = Lab::new();
    lab.job("", &[("shaky", &format!("! {FIRST_ATTEMPT} || kill -SEGV $$"))]);
    let results = lab.run("--cpu-agents 2").expect(Verdict::Passed);
    assert_eq!(outcomes(results.case("shaky", Status::Flaky)), ["crashed", "passed", "passed"]);
    assert_eq!(results.counts.passed, 0);
}

#[test]
fn one_pass_does_not_clear_a_wrong_result() {
    let lab = Lab::new();
    let wrong_at = |starts| format!("case $(grep -c $CASE $LAB/ledger) in {starts}) exit 1; esac");
    lab.job("retry: {confirm: 4}", &[("once", &wrong_at("1")), ("twice", &wrong_at("1|4"))]);
    let results = lab.run("--cpu-agents 1").expect(Verdict::Failed);

    assert_eq!(results.case("once", Status::Flaky).attempts.len(), 1 + 1 + 4);
    let twice = outcomes(results.case("twice", Status::Failed));
    assert_eq!(twice, ["failed", "passed", "passed", "failed"]);
}

#[test]
fn too_many_flaky_cases_make_the_run_inconclusive() {
    let lab = Lab::new();
    lab.job("retry: {max_flaky: 1}", &numbered(2, &format!("! {FIRST_ATTEMPT} || kill -SEGV $$")));
    let results = lab.run("--cpu-agents 2").expect(Verdict::Inconclusive);
    assert_eq!(results.counts.flaky, 2);
}

#[test]
fn a_pass_on_another_target_clears_nothing_and_an_optional_target_fails_nothing() {
    let lab = Lab::new();
    let host = lab.host("local", &[Gpu::GFX1100, Gpu::GFX1151]);
    let cases = [("picky", "[ $GFXFARM_DEVICE = 0000:03:00.0 ]")];

    lab.job("", &cases);
    let results = lab.run(&host).expect(Verdict::Failed);
    assert_eq!(results.target("gfx1100").counts.passed, 1);
    assert_eq!(results.target("gfx1151").counts.failed, 1);

    lab.job("targets: [gfx1100, {arch: gfx1151, required: false}]", &cases);
    let results = lab.run(&host).expect(Verdict::Passed);
    assert_eq!(results.target("gfx1151").verdict, Some(Verdict::Failed));
}

#[test]
fn a_job_that_names_a_gpu_never_falls_back_to_the_cpu() {
    let lab = Lab::new();
    lab.job("targets: [gfx1250]", &[("good", "true")]);
    let results = lab.run(&lab.host("local", &[])).expect(Verdict::Inconclusive);
    assert_eq!((results.counts.passed, lab.starts("good")), (0, 0));
    assert_has(&results.text, "gfx1250");
}

#[test]
fn a_suite_whose_need_failed_is_not_run() {
    let lab = Lab::new();
    let sanity = lab.suite("sanity", "", &[("broken", "exit 1")]);
    let main = lab.suite("main", "needs: [sanity]", &[("costly", "true")]);
    lab.write("job.yaml", format!("name: test\nsuites:\n{sanity}{main}"));
    let results = lab.run("--cpu-agents 1").expect(Verdict::Failed);

    assert_eq!(lab.starts("costly"), 0);
    assert_has(results.with_status(Status::NotRun)[0].reason.as_ref().unwrap(), "sanity");
}

#[test]
fn a_program_that_exits_0_having_listed_nothing_proves_nothing() {
    let lab = Lab::new();
    lab.write("job.yaml", "name: test\nsuites: [{name: empty, kind: gtest, program: 'true'}]");
    let results = lab.run("--cpu-agents 1").expect(Verdict::Inconclusive);
    assert_has(&results.text, "neither a pass nor a failure");
}

#[test]
fn a_listed_case_that_the_program_never_runs_is_not_run() {
    let lab = Lab::new();
    lab.script(
        "forgetful",
        r#"case "$*" in *list_tests*) printf 'S.\n  Forgotten\n'; exit; esac
           echo '[==========] 0 tests from 0 test suites ran. (0 ms total)'"#,
    );
    lab.write("job.yaml", "name: test\nsuites: [{name: s, kind: gtest, program: ./forgetful}]");
    lab.run("--cpu-agents 1").expect(Verdict::Inconclusive).case("S.Forgotten", Status::NotRun);
}

#[test]
fn a_listing_that_crashes_is_charged_to_the_suite() {
    let lab = Lab::new();
    lab.script("broken", "echo cannot load libMIOpen.so >&2; kill -SEGV $$");
    lab.write("job.yaml", "name: test\nsuites: [{name: s, kind: gtest, program: ./broken}]");
    let results = lab.run("--cpu-agents 2").expect(Verdict::Failed);
    results.case("(suite)", Status::Failed);
    assert_has(&results.text, "cannot load libMIOpen.so");
}

#[test]
fn a_suite_in_which_everything_fails_stops_early() {
    let lab = Lab::new();
    lab.job("", &numbered(400, "exit 1"));
    let results = lab.run("--cpu-agents 2").expect(Verdict::Failed);
    assert!(results.counts.failed >= 20 && results.counts.not_run >= 200, "{}", results.counts);
    assert!(results.text.lines().count() < 160, "{}", results.text);
}

#[test]
fn what_remains_at_the_runs_deadline_is_not_run() {
    let lab = Lab::new();
    lab.job("timeouts: {run: 2s}", &[("slow", HANG)]);
    let results = lab.run("--cpu-agents 1").expect(Verdict::Inconclusive);
    assert_eq!(results.counts.not_run, 1);
}
