//! A real googletest program that is dear to start.

use gfxfarm_jobs::report::{Status, Verdict};

use crate::harness::{Lab, Results, assert_has};

fn lab_with(program: &str, env: &str) -> Lab {
    let lab = Lab::new();
    lab.googletest("many");
    lab.shell("mkdir build && cp many build").expect(0);
    let env = format!(
        "CASES: 200, STARTS: {:?}, LEDGER: {:?}, {env}",
        lab.path("starts"),
        lab.path("ledger")
    );
    let suite = format!("{{name: s, kind: gtest, program: '{program}', env: {{{env}}}}}");
    lab.write("job.yaml", format!("name: test\nsuites: [{suite}]"));
    lab
}

/// With the number of starts, and how many of those only listed.
fn run(lab: &Lab) -> (Results, [usize; 2]) {
    lab.write("starts", "");
    let results = lab.run("--build build --state state --cpu-agents 1");
    let starts = lab.read("starts");
    (results, [starts.lines().count(), starts.matches("list_tests").count()])
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn failures_are_retried_together_and_a_pass_is_confirmed_within_one_process() {
    let lab = lab_with("${build}/many", "BROKEN: ',10,20,30,', WRONG: ',41,52,', FICKLE: ',63,'");
    let (results, starts) = run(&lab);
    assert_eq!((results.counts.failed, results.counts.flaky, starts), (4, 2, [5, 1]));
    assert_has(
        results.case("Suite0.Case41", Status::Flaky).reason.as_ref().unwrap(),
        "passed 11 times",
    );
    assert_eq!(lab.starts("41"), 12);
    assert_has(
        results.case("Suite0.Case63", Status::Failed).reason.as_ref().unwrap(),
        "wrong in 2",
    );
    assert_eq!(run(&lab).1, [4, 0]);
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn a_listing_is_used_again_only_for_the_same_job_and_a_program_of_the_same_build() {
    let lab = lab_with("${build}/many", "");
    assert_eq!([run(&lab).1, run(&lab).1], [[2, 1], [1, 0]]);
    lab.write("build/version", "2");
    assert_eq!(run(&lab).1, [2, 1]);
    lab.write("job.yaml", lab.read("job.yaml").replace("200", "201"));
    assert_eq!(run(&lab).0.expect(Verdict::Passed).counts.passed, 201);
    lab.write("job.yaml", lab.read("job.yaml").replace("${build}", lab.root().to_str().unwrap()));
    assert_eq!([run(&lab).1, run(&lab).1], [[2, 1], [2, 1]]);
}
