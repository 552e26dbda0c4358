//! What the `conv` runner `builtin` asks of the kernels.

use gfxfarm_jobs::suite::conv::request::{Drill, Request};
use gfxfarm_jobs::suite::{Kind, Listing};

use crate::fixtures::key;
use crate::support::{Bench, assert_contains, conv_suite};

fn suite(settings: &str) -> (Bench, Box<dyn Kind>) {
    let bench = Bench::new();
    bench.write("cases.txt", [key(1), key(2), key(3)].join("\n"));
    (bench, conv_suite(&format!("{{runner: builtin, cases: cases.txt, {settings}}}")))
}

fn request(bench: &Bench, suite: &dyn Kind, cases: &[u32]) -> Request {
    let launches = suite.launches(&bench.context, &bench.list(suite).unwrap(), cases).unwrap();
    let file = launches[0].commands[0].args.last().unwrap();
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

#[test]
fn one_request_holds_exactly_the_shards_cases() {
    let (bench, suite) = suite("");
    let cases = request(&bench, &*suite, &[0, 2]).cases;
    let cases: Vec<_> = cases.iter().map(|it| (it.index, it.problem.in_channels)).collect();
    assert_eq!((cases, suite.is_drill()), (vec![(0, 1), (2, 3)], false));
}

#[test]
fn a_drill_strikes_only_its_cases_on_its_attempts() {
    let (mut bench, suite) = suite(
        "drill: [{fault: stall, case: '1-*'}, {fault: crash, case: '2-*', attempts: ['1', '2']}]",
    );
    assert!(suite.is_drill());
    let (stall, crash) = (Some(Drill::Stall), Some(Drill::Crash));
    for (attempt, drills) in [(1, [stall, crash, None]), (2, [None, crash, None]), (3, [None; 3])] {
        bench.context.attempt = attempt;
        let cases = request(&bench, &*suite, &[0, 1, 2]).cases;
        assert_eq!(cases.iter().map(|case| case.drill).collect::<Vec<_>>(), drills);
    }
}

#[test]
fn a_drill_that_matches_no_case_is_refused_at_submission() {
    let (bench, suite) = suite("drill: [{fault: wrong_element, case: '*-W'}]");
    assert_contains(suite.check(&bench.context.work).unwrap_err(), "no case matches the drill");
}

#[test]
fn a_name_from_another_machine_must_be_a_convolution() {
    let (bench, suite) = suite("");
    let listing = Listing::from(vec!["--help".to_owned()]);
    let refusal = suite.launches(&bench.context, &listing, &[0]).err().unwrap();
    assert_contains(refusal, "`--help` is not a convolution that can run");
}
