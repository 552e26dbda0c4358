//! Real googletest programs, and ctest files made by real CMake.

use std::process::Command;
use std::sync::LazyLock;

use gfxfarm_jobs::device::Os;
use gfxfarm_jobs::suite::Listing;

use crate::support::{Suite, compile, fixture};

static AWKWARD: LazyLock<String> = LazyLock::new(|| compile("awkward", "PLAIN"));
static EMPTY: LazyLock<String> = LazyLock::new(|| compile("empty", "PLAIN"));

fn assert_story(story: &[String], starts: &[&str]) {
    let agrees = story.iter().zip(starts).all(|(line, start)| match start.strip_suffix('…') {
        Some(start) => line.starts_with(start),
        None => line == start,
    });
    assert!(agrees && story.len() == starts.len(), "{story:#?}");
}

/// A stride, its tail, a sorted range with holes and no head, and scattered cases.
fn assert_selections_are_exact(suite: &Suite, listing: &Listing) {
    let count = listing.names.len() as u32;
    let mut sorted: Vec<u32> = (0..count).collect();
    sorted.sort_by_key(|&case| &listing.names[case as usize]);
    let mut range = sorted[sorted.len() / 7..sorted.len() * 6 / 7].to_vec();
    range.retain(|case| case % 1009 != 0 && *case > count / 5);
    range.sort_unstable();
    let scattered = (0..count).filter(|case| case % 13 % 4 == 0).collect();
    let tail = (count / 3..count).step_by(2).collect();
    for cases in [(3..count).step_by(4).collect(), tail, range, scattered] {
        let story = suite.run(listing, cases.iter().copied());
        let mut ran: Vec<_> = story.iter().map(|line| line.split(' ').next().unwrap()).collect();
        let mut asked: Vec<_> = cases.iter().map(|&case| &listing.names[case as usize]).collect();
        ran.sort_unstable();
        asked.sort_unstable();
        assert!(ran == asked, "{} ran of {}", ran.len(), asked.len());
    }
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn every_awkward_test_comes_out_right_together_and_alone_whatever_the_environment_says() {
    let env = "{GTEST_FILTER: x, GTEST_TOTAL_SHARDS: 9, GTEST_SHARD_INDEX: 1, GTEST_BRIEF: 1, \
               GTEST_REPEAT: 2, GTEST_FAIL_FAST: 1, GTEST_ALSO_RUN_DISABLED_TESTS: 1}";
    let suite = Suite::new(&format!("program: {}, env: {env}", *AWKWARD));
    let listing = suite.list();
    assert_eq!(listing.skipped, [("Plain.DISABLED_Old".into(), "disabled in the program".into())]);
    let expected = [
        "AbortDeathTest.Dies passed",
        "Plain.Passes passed",
        "Plain.Fails failed: awkward.cpp:11: Expected equality of these values: 2 + 2 Which is: 4 5",
        "Plain.Throws failed: unknown file: C++ exception with description \"no luck\"…",
        "Plain.Skips skipped: needs two GPUs",
        "Plain.PrintsMarkers passed",
        "Plain.Exits",
        "Plain.Aborts",
        "Plain.Last passed",
        "Twin.Name passed",
        "Twin.Name # 2 failed…",
        "BadSetUp.LooksSkipped failed: SetUpTestSuite failed…",
        "CrashingSetUp.NeverStarts",
        "Fixture.Passes passed",
        "Typed/unsigned int.Passes passed",
        "Typed/ck::half-t *.Passes passed",
        "Smoke/Ratio.IsSmall/0 passed",
        "Smoke/Ratio.IsSmall/1 failed…",
    ];
    let all = 0..listing.names.len() as u32;
    assert_story(&suite.run(&listing, all.clone()), &expected);
    assert_story(&Vec::from_iter(all.flat_map(|case| suite.run(&listing, [case]))), &expected);
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn trouble_around_the_tests_fails_the_suite() {
    let passed = "Fixture.Passes passed";
    for (trouble, expected) in [
        ("tear-down", [passed, "(suite) tear-down failed…"]),
        ("exit", [passed, "(suite) the program was killed by SIGABRT after its last test"]),
        ("filter", ["(suite) the program ran Plain.Passes, which it was not asked for…", passed]),
    ] {
        let mut suite = Suite::new(&format!("program: {}, filter: Fixture.*", *AWKWARD));
        let listing = suite.list();
        suite.context.env.insert("TROUBLE".into(), trouble.into());
        assert_story(&suite.run(&listing, [0]), &expected);
        suite.context.env.insert("TROUBLE".into(), "set-up".into());
        assert!(suite.run(&listing, [0])[0].starts_with("(suite) set-up failed"));
    }
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn large_selections_run_exactly_their_cases() {
    for filter in ["", "-*7", "*1:*2:*3*"] {
        let suite =
            Suite::new(&format!("program: {}, filter: '{filter}', env: {{CASES: 30000}}", *EMPTY));
        assert_selections_are_exact(&suite, &suite.list());
    }
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn a_rocblas_stand_in_is_heard_and_runs_exactly_its_cases() {
    let program = compile("empty", "ROCBLAS");
    let mut suite =
        Suite::new(&format!("program: {program}, flavor: rocblas, env: {{CASES: 5000}}"));
    let listing = suite.list();
    assert_eq!(listing.names.len(), 5000 + 4500);
    let story = suite.run(&listing, [5000]);
    assert!(story[0].contains("skipped as too big"), "{story:?}");
    for os in [Os::Linux, Os::Windows] {
        suite.context.os = os;
        assert_selections_are_exact(&suite, &listing);
    }
}

#[test]
#[ignore = "needs CMake, a C++ compiler and googletest"]
fn entries_that_cmake_wrote_are_picked_by_category_and_architecture() {
    let build = tempfile::tempdir().unwrap();
    let mut cmake = Command::new("cmake");
    cmake.arg(format!("-DPROGRAM={}", *EMPTY)).arg(fixture("project")).current_dir(&build);
    assert!(cmake.output().unwrap().status.success());
    for (category, arch, cases) in [
        ("quick", "gfx942", &["0", "1"][..]),
        ("quick", "gfx1100", &["1"]),
        ("quick", "gfx1151", &["0"]),
        ("full", "gfx942", &["0", "1", "2", "0 # extra", "1 # extra"]),
    ] {
        let mut suite =
            Suite::new(&format!("ctest: {}, category: {category}", build.path().display()));
        suite.context.device.arch = arch.into();
        let (listing, count) = (suite.list(), cases.len() as u32);
        let note = &suite.launches(&listing, [0])[0].commands[0].env["NOTE"];
        assert_eq!(note.as_deref(), Some("a \"b\" $c"));
        let passed =
            Vec::from_iter(cases.iter().map(|case| format!("Many/Empty.Case/{case} passed")));
        assert_eq!(listing.names.len(), cases.len());
        assert_eq!(suite.run(&listing, 0..count), passed);
        assert_eq!(suite.run(&listing, [count - 1]), passed[cases.len() - 1..]);
    }
}
