//! Test directories that real CMake wrote, against what ctest makes of them.

use std::collections::BTreeMap;

use gfxfarm_jobs::report::Status::{Failed, NotRun, Passed, Skipped};
use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::wire::GateReport;

use crate::harness::{Lab, assert_has, junit_cases, outcomes, repository};

fn entries(lab: &Lab, script: &str) {
    lab.write("build/tests/CTestTestfile.cmake", script);
    lab.job_of("kind: ctest, dir: '${build}/tests'");
}

#[test]
#[ignore = "needs CMake, a C++ compiler, googletest and Catch2 3"]
fn every_entry_is_judged_as_ctest_judges_it() {
    let lab = Lab::new();
    lab.googletest("traps");
    lab.catch2(3);
    let project = repository("tests/programs/ctest");
    lab.shell(&format!("cmake -S '{project}' -B tests -DPROGRAMS=$PWD")).expect(0);
    lab.shell("TMPDIR=$PWD/tmp ctest --test-dir tests --output-junit $PWD/own.xml").expect(8);
    let own = junit_cases(&lab.read("own.xml")).into_iter();
    let mut expected = BTreeMap::from_iter(own.map(|(it, status)| (it["name"].clone(), status)));
    assert_eq!(expected.len(), 35);
    expected.retain(|name, _| !name.starts_with("opened_"));
    let cases = [
        // ctest calls it "Not Run", and has no word for that in JUnit.
        ("needs_bad_fixture", NotRun),
        ("Plain.Passes", Passed),
        ("Plain.Fails", Failed),
        ("Plain.Skips", Skipped),
        ("Plain.DISABLED_Old", Skipped),
        ("Plain.LeavesItsLineOpen", Passed),
        ("throws", Failed),
        ("should fail", Passed),
        ("prints markup", Passed),
    ];
    expected.extend(cases.map(|(name, status)| (name.to_owned(), status)));

    let (tests, tmp) = (lab.path("tests"), lab.path("tmp"));
    for suite in ["kind: ctest, dir", "kind: gtest, ctest"] {
        lab.job_of(&format!("{suite}: {tests:?}, env: {{TMPDIR: {tmp:?}}}"));
        let results = lab.run("--cpu-agents 2 --state state").expect(Verdict::Failed);
        results.assert_statuses(&expected);
        results.assert_reason("fail_matches", Failed, "FAIL_REGULAR_EXPRESSION matches `ERROR`");
        results.assert_reason("hangs", Failed, "timed out after 1s");
        results.assert_reason("needs_bad_fixture", NotRun, "set-up, bad_set_up, did not pass");
        lab.shell("rm -f tmp/fixture-*").expect(0);
        lab.shell(&format!("gfxfarm repro --state state {} needs_fixture | sh", results.run))
            .expect(0);
    }
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn a_second_entry_renames_nothing_and_a_wrapper_or_rocblass_script_is_opened() {
    let lab = Lab::new();
    lab.googletest("traps");
    let one = "add_test(first ../rocblas-test --gtest_filter=Typed/*)\n";
    entries(&lab, one);
    lab.shell("cp traps build/rocblas-test").expect(0);
    let night =
        |lab: &Lab| lab.run("--cpu-agents 1 --build build --state state").expect(Verdict::Passed);
    let before = night(&lab);
    lab.gfxfarm(&format!("gate {} --state state", before.run)).expect(0);

    lab.write(
        "build/rocblas_rtest.xml",
        r#"<testset><var name="BASE" value="rocblas-test --gtest_color=yes"/>
           <test sets="psdb,ctest_quick"><run name="one">A=1 {BASE} --gtest_filter=Typed/0.*:Plain.Pass*</run></test>
           <test sets="osdb"><run name="all">{BASE}</run></test></testset>"#,
    );
    lab.script("build/tests/wrapper", r#"exec ../rocblas-test --gtest_filter=Abort* "$@""#);
    let more =
        "add_test(second python3 ../rocblas_rtest.py -t ctest_quick)\nadd_test(third ./wrapper)";
    entries(&lab, &format!("{one}{more}"));
    lab.job_of("kind: gtest, ctest: '${build}/tests'");
    let after = night(&lab);
    let names = Vec::from_iter(after.cases.iter().map(|case| case.name.as_str()));
    let new = ["Plain.Passes", "Typed/0.Passes # second/one", "AbortDeathTest.Dies"];
    assert_eq!(names, [&["Typed/0.Passes", "Typed/1.Passes"][..], &new].concat());
    let gate = lab.gfxfarm(&format!("gate {} --state state --json -", after.run)).expect(0);
    assert_eq!(gate.json::<GateReport>().baseline.as_ref(), Some(&before.run));
}

#[test]
fn what_cannot_be_handled_is_not_run_and_says_what_to_do() {
    let lab = Lab::new();
    entries(
        &lab,
        r#"add_test(fine true)
           add_test(no_tool no-such-tool)
           add_test(not_moved /home/builder/test)
           add_test(no_set python3 rocblas_rtest.py -t quick)
           add_test(odd true)
           set_tests_properties(odd PROPERTIES ENVIRONMENT_MODIFICATION A=double:)
           add_test(circular true)
           set_tests_properties(circular PROPERTIES DEPENDS circular)"#,
    );
    let results = lab.run("--cpu-agents 1 --build build").expect(Verdict::Inconclusive);
    results.case("fine", Passed);
    for (name, advice) in [
        ("no_tool", "has no no-such-tool; install it"),
        ("not_moved", "bring it with the build"),
        ("no_set", "name its program in a `gtest` suite"),
        ("odd", "does not know the ENVIRONMENT_MODIFICATION `A=double:`"),
        ("circular", "form a cycle"),
    ] {
        results.assert_reason(name, NotRun, advice);
    }

    entries(&lab, "foreach(a b)\nendforeach()");
    let results = lab.run("--cpu-agents 1 --build build").expect(Verdict::Inconclusive);
    results.assert_reason("(suite)", NotRun, "CTestTestfile.cmake:1: this use of `foreach`");

    entries(&lab, "add_test(fine true)\nadd_test(gone ../gone)");
    let results = lab.run("--cpu-agents 1 --build build").expect(Verdict::Failed);
    assert_eq!(
        outcomes(results.case("gone", Failed))[0],
        "crashed",
        "a build must have its programs"
    );
}

#[test]
fn a_command_skips_by_its_own_code_alone() {
    let lab = Lab::new();
    let case = |code| format!("{{run: [sh, -c, 'echo no card; exit {code}'], skip_code: 77}}");
    lab.job_of(&format!(
        "kind: command, cases: {{a: {}, b: {}, c: [sh, -c, 'exit 77']}}",
        case(77),
        case(1)
    ));
    let results = lab.run("--cpu-agents 1");
    results.assert_reason("a", Skipped, "no card");
    assert_eq!(results.counts.failed, 2);
    lab.job_of("kind: command, cases: {a: {run: ['true'], skip_cod: 77}}");
    assert_has(lab.gfxfarm("check job.yaml").expect(2).stderr, "skip_cod");
}

#[test]
fn a_job_that_chooses_its_own_gpu_is_refused_by_check_and_warned_of_by_run() {
    let lab = Lab::new();
    lab.job_of(
        "kind: command, cases: {a: ['true']}, variants: {v: {env: {ROCR_VISIBLE_DEVICES: 1}}}",
    );
    let why = "job.yaml:3: env: ROCR_VISIBLE_DEVICES has no effect";
    assert_has(lab.gfxfarm("check job.yaml").expect(2).stderr, why);
    assert_has(&lab.run("--cpu-agents 1").expect(Verdict::Passed).text, why);
}

#[test]
#[ignore = "needs a C++ compiler, googletest and Catch2 3"]
fn an_entry_that_lists_nothing_can_fail_and_never_passes() {
    let lab = Lab::new();
    lab.googletest("traps");
    lab.catch2(3);
    entries(
        &lab,
        r#"add_test(no_tag ../catch [nothing])
           add_test(empty ../traps --gtest_filter=Nothing)
           add_test(silent sh -c "../traps $* >/dev/null" sh --gtest_filter=Nothing)
           add_test(wrapped sh -c "../traps --gtest_filter=Nothing --gtest_brief=1 --gtest_color=yes")
           add_test(forbidden ../traps --gtest_filter=Nothing)
           set_tests_properties(forbidden PROPERTIES FAIL_REGULAR_EXPRESSION "Running 0 tests")
           add_test(other sh -c "echo ERROR")
           set_tests_properties(other PROPERTIES FAIL_REGULAR_EXPRESSION ERROR ENVIRONMENT GTEST_FILTER=*)"#,
    );
    lab.shell("cp traps catch build").expect(0);
    let results = lab.run("--cpu-agents 1 --build build").expect(Verdict::Failed);
    for name in ["empty", "silent", "wrapped"] {
        results.assert_reason(name, Skipped, "selects no test");
    }
    assert_eq!((results.counts.failed, results.counts.passed), (3, 0));
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn an_entry_that_fails_to_list_once_keeps_its_cases() {
    let lab = Lab::new();
    lab.googletest("traps");
    let (traps, failed) = (lab.path("traps"), lab.path("failed"));
    lab.script("build/tests/shaky", &format!("mkdir {failed:?} && exit 1; exec {traps:?} \"$@\""));
    entries(&lab, "add_test(fine true)\nadd_test(shaky ./shaky --gtest_filter=Plain.Passes*)");
    lab.run("--cpu-agents 1 --build build").expect(Verdict::Passed).case("Plain.Passes", Passed);
}

#[test]
fn a_clean_up_on_one_device_takes_nothing_from_the_cases_on_another() {
    let lab = Lab::new();
    let case = |n| {
        format!(
            "add_test(t{n} sh -c \"sleep 0.{n}; cat data\")
             set_tests_properties(t{n} PROPERTIES FIXTURES_REQUIRED data)\n"
        )
    };
    let fixture = "add_test(make touch data)
                   set_tests_properties(make PROPERTIES FIXTURES_SETUP data)
                   add_test(remove rm data)
                   set_tests_properties(remove PROPERTIES FIXTURES_CLEANUP data)\n";
    entries(&lab, &(fixture.to_owned() + &String::from_iter((1..=6).map(case))));
    assert_eq!(lab.run("--cpu-agents 2 --build build").expect(Verdict::Passed).counts.passed, 8);
}
