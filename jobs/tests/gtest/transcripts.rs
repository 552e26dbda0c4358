//! Output that a program might print, and the events that it must become.

use gfxfarm_jobs::suite::{CaseEvent, Exit};

use crate::support::{Suite, follow, listing_of, tell};

const PASS: &str = "[ RUN      ] S.a\n[       OK ] S.a (0 ms)\n";
const SUITE: &str = "[----------] 2 tests from S\n";
const SUMMARY: &str = "[==========] 2 tests from 1 test suite ran. (0 ms total)\n";

fn events(output: &str, exit: Exit) -> Vec<CaseEvent> {
    let launches = &mut Suite::new("program: t").launches(&listing_of(["S.a", "S.ab"]), 0..2);
    follow(&mut launches[0], output, exit)
}

fn story(output: &[&str], code: u32) -> Vec<String> {
    tell(&listing_of(["S.a", "S.ab"]), events(&output.concat(), Exit::Code(code)))
}

#[test]
fn a_failure_has_its_first_message_and_the_summary_adds_nothing() {
    let test = "[ RUN      ] S.ab\nnoise\n/src/conv.cpp:12: Failure\nExpected: x\n  Actual: y\n\n\
                noise\n/src/conv.cpp:13: Failure\nlater\n\
                [  FAILED  ] S.ab, where GetParam() = (1 ms) (1500 ms)\n";
    let output = [PASS, test, SUMMARY, "[  FAILED  ] S.ab, where GetParam() = 1\n"];
    assert_eq!(
        story(&output, 1),
        ["S.a passed", "S.ab failed: conv.cpp:12: Expected: x Actual: y"]
    );
    let ended = events(&output.concat(), Exit::Code(1)).pop().unwrap();
    assert!(matches!(ended, CaseEvent::Ended { seconds: Some(1.5), .. }));
}

#[test]
fn windows_messages_are_read_and_a_caught_exception_is_a_crash() {
    let output = "[ RUN      ] S.a\r\nk.hip:3: error: noise\r\nC:\\s\\a.cpp(7): error: Value of: ok\r\n\
                  [  FAILED  ] S.a (0 ms)\r\n[ RUN      ] S.ab\r\n\
                  unknown file: error: SEH exception with code 0xc0000005\r\n[  FAILED  ] S.ab (0 ms)\r\n";
    let crashed = "S.ab crashed: unknown file: SEH exception with code 0xc0000005";
    assert_eq!(story(&[output, SUMMARY], 1), ["S.a failed: a.cpp(7): Value of: ok", crashed]);
}

#[test]
fn markers_count_in_mid_line_and_in_colour_but_only_the_tests_own() {
    let output = "50%[ RUN      ] S.a\n[ RUN      ] S.ab\n[  FAILED  ] S.ab (0 ms)\n\
                  [==========] 1 test from 1 test suite ran.\n[é][       OK ] S.a (0 ms)\n\
                  \x1b[0;32m[ RUN      ] \x1b[mS.ab\n\x1b[0;32m[       OK ] \x1b[mS.ab (0 ms)\n";
    assert_eq!(story(&[output, SUMMARY], 0), ["S.a passed", "S.ab passed"]);
}

#[test]
fn a_skip_is_a_failure_only_when_a_failed_set_up_forced_it() {
    let skip =
        |why| format!("[ RUN      ] S.a\nt.cpp:1: Skipped\n{why}\n[  SKIPPED ] S.a (0 ms)\n");
    let failure = "t.cpp:9: Failure\nno handle\n";
    assert_eq!(story(&[SUITE, &skip("no fp8"), SUMMARY], 0), ["S.a skipped: no fp8"]);
    assert_eq!(
        story(&[SUITE, failure, &skip(""), SUMMARY], 1),
        ["S.a failed: SetUpTestSuite failed: t.cpp:9: no handle"]
    );
    assert_eq!(
        story(&[failure, SUITE, &skip(""), SUMMARY], 1),
        [
            "(suite) set-up failed: t.cpp:9: no handle",
            "S.a failed: set-up failed: t.cpp:9: no handle"
        ]
    );
    // Older versions run the tests regardless.
    assert_eq!(
        story(&[SUITE, failure, PASS, SUMMARY], 1),
        ["S.a passed", "(suite) SetUpTestSuite failed: t.cpp:9: no handle"]
    );
}

#[test]
fn an_end_that_no_case_explains_fails_the_suite() {
    let failed = "[ RUN      ] S.a\n[  FAILED  ] S.a (0 ms)\n";
    for (output, code, why) in [
        (&[][..], 0, "exited with code 0 before its first test"),
        (&[PASS], 0, "outside any test, before its summary"),
        (&[PASS, SUMMARY], 1, "exited with code 1 after its last test"),
        (&[failed, SUMMARY], 23, "exited with code 23 after its last test"),
        (&[PASS, SUMMARY, "[  FAILED  ] 0 tests, listed below:"], 0, "a failure outside its tests"),
        (&[PASS, "t.cpp:2: Failure\nleak\n", SUMMARY], 0, "tear-down failed: t.cpp:2: leak"),
        (&[PASS, PASS, SUMMARY], 0, "ran S.a, which it was not asked for"),
    ] {
        let last = story(output, code).pop().unwrap();
        assert!(last.starts_with("(suite)") && last.contains(why), "{last}");
    }
}

#[test]
fn a_case_in_flight_or_never_begun_gets_no_result() {
    assert_eq!(story(&[PASS, "[ RUN      ] S.ab\n"], 0), ["S.a passed", "S.ab"]);
    assert_eq!(story(&[PASS, SUMMARY], 0), ["S.a passed"]);
}

#[test]
fn a_flood_of_messages_makes_a_short_reason() {
    let flood = "é".repeat(100) + "\n";
    let output = ["[ RUN      ] S.a\nt.cpp:1: Failure\n", &flood.repeat(999), "[  FAILED  ] S.a\n"];
    assert!((400..420).contains(&story(&output, 1)[0].len()));
}
