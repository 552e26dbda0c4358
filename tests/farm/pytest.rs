//! Real pytest, against its own report.

use std::collections::BTreeMap;

use gfxfarm_jobs::report::{Status, Verdict};

use crate::harness::{Lab, assert_has, junit_cases, repository};

fn lab_with_tests() -> Lab {
    let lab = Lab::new();
    let source = std::fs::read(repository("tests/programs/python/test_awkward.py")).unwrap();
    lab.write("build/tests/test_awkward.py", source);
    lab.write("build/tests/test_broken.py", "import no_such_module");
    lab.write("build/tests/test_absent.py", "import pytest\npytest.importorskip('no_such_module')");
    lab.write("build/pytest.ini", "[pytest]\naddopts = -x -n 2\njunit_family = xunit1");
    lab
}

#[test]
#[ignore = "needs pytest and pytest-xdist"]
fn every_case_agrees_with_pytests_own_report() {
    let lab = lab_with_tests();
    let flags =
        "-n 0 --maxfail=0 --continue-on-collection-errors -k 'not wild' -p no:cacheprovider";
    lab.shell(&format!("cd build && python3 -Bm pytest {flags} --junitxml ../own.xml")).expect(1);
    let own = junit_cases(&lab.read("own.xml")).into_iter().map(|(it, status)| {
        let class = it["classname"].split('.').nth(2).map(|class| format!("::{class}"));
        let test = (!it["classname"].is_empty()).then(|| format!("::{}", it["name"]));
        (it["file"].clone() + &class.unwrap_or_default() + &test.unwrap_or_default(), status)
    });
    let mut expected = BTreeMap::from_iter(own);
    assert_eq!(expected.len(), 20, "{expected:#?}");
    let name = |test: &str| format!("tests/test_awkward.py::{test}");
    expected.extend(
        ["crash", "exit", "hang"].map(|it| (name(&format!("test_wild_{it}")), Status::Failed)),
    );

    lab.job_of("kind: pytest, paths: ['${build}/tests']");
    let results = lab.run("--cpu-agents 2 --build build --state state").expect(Verdict::Failed);
    results.assert_statuses(&expected);
    results.assert_reason(&name("test_fails"), Status::Failed, "assert (2 + 2) == 5");
    results.assert_reason(
        &name("test_may_fail[False]"),
        Status::Skipped,
        "expected failure: a known bug",
    );
    results.assert_reason(
        &name("TestFixtures::test_tear_down"),
        Status::Failed,
        "teardown: RuntimeError: a leak",
    );
    results.assert_reason(
        "tests/test_broken.py",
        Status::Failed,
        "No module named 'no_such_module'",
    );
    assert_eq!(results.case(&name("test_comes_after"), Status::Passed).attempts.len(), 1);

    let repro = format!(
        "gfxfarm repro --state state {} {} | BUILD=$PWD/build sh",
        results.run,
        name("test_fails")
    );
    assert_has(lab.shell(&repro).expect(1).stdout, "1 failed");
    assert_eq!(lab.shell("find build -name '*cache*'").stdout, "");
}

#[test]
#[ignore = "needs Python"]
fn a_machine_without_python_or_pytest_says_so_and_does_not_fail_the_build() {
    let lab = lab_with_tests();
    lab.shell("python3 -m venv --without-pip bare").expect(0);
    let bare = lab.path("bare/bin/python").display().to_string();
    for (python, advice) in
        [(&*bare, "has no pytest 7 or later"), ("python0", "has no python0; install it")]
    {
        lab.job_of(&format!("kind: pytest, python: {python}, paths: [build/tests]"));
        let results = lab.run("--cpu-agents 1").expect(Verdict::Inconclusive);
        results.assert_reason("(suite)", Status::NotRun, advice);
    }
}

#[test]
#[ignore = "needs pytest"]
fn namesakes_keep_their_own_results_and_no_name_holds_an_agents_path() {
    let lab = Lab::new();
    lab.write("build/a/pytest.ini", "");
    for (package, result) in [("a", "True"), ("b", "False")] {
        let test = format!(
            "import pytest\n@pytest.mark.parametrize('n', range(12))\ndef test(n): assert {result}\n\
             @pytest.mark.parametrize('path', [0], ids=[__file__])\ndef test_path(path): pass"
        );
        lab.write(&format!("build/{package}/test_m.py"), test);
        lab.write(&format!("build/{package}/__init__.py"), "");
    }
    lab.job_of("kind: pytest, paths: ['${build}/a', '${build}/b']");
    let results = lab.run("--cpu-agents 1 --build build").expect(Verdict::Failed);
    for n in 0..12 {
        assert_eq!(
            results.case(&format!("a/test_m.py::test[{n}]"), Status::Passed).attempts.len(),
            1
        );
        results.case(&format!("b/test_m.py::test[{n}]"), Status::Failed);
    }
    results.case("a/test_m.py::test_path[BUILD/a/test_m.py]", Status::Passed);
}
