//! The `dbsync` check `lookup`, against the stand-in for MIOpenDriver.

use gfxfarm_jobs::suite::Kind;

use crate::fixtures::{FIND, PERF, find_rows, key, perf_rows, spelt_out};
use crate::support::{Bench, dbsync_suite, write};

fn bench(rows: &[(u32, &str)]) -> Bench {
    let bench = Bench::with_miopen();
    bench.package(&find_rows(rows), &perf_rows(&[(1, "Tuned")]));
    bench
}

fn suite(settings: &str) -> Box<dyn Kind> {
    dbsync_suite(&format!("{{checks: [lookup], {settings}}}"))
}

#[test]
fn a_sample_of_keys_is_answered_by_the_builds_own_database() {
    let mut bench = bench(&[(1, "Tuned Gemm"), (2, "Tuned"), (3, "Tuned")]);
    bench.set("MIOPEN_SYSTEM_DB_PATH", "inherited");
    bench.set("MIOPEN_LOG_LEVEL", "1");
    let attempts = bench.run(&*suite("sample: '2'"));
    assert_eq!(attempts.len(), 2);
    for attempt in attempts {
        attempt.assert_passed();
        assert_eq!([attempt.measured("solver"), attempt.measured("kernel_ms")], ["Tuned", "1.25"]);
        assert!(attempt.measured("verified_by").ends_with("recomputed on the host"));
    }
    let names = bench.list(&*suite("include: ['2-*']")).unwrap().names;
    assert_eq!(names, [format!("lookup/gfx110060/{}", key(2))]);
}

#[test]
fn a_build_that_looks_in_the_working_directory_fails_though_its_numbers_verify() {
    let mut bench = bench(&[(1, "Tuned")]);
    bench.write(FIND, find_rows(&[(1, "Tuned")]));
    bench.set("STAND_IN_FAULT", "relative_database");
    bench.run_one(&*suite("")).assert_failed("MIOpen found no database");
}

#[test]
fn an_answer_from_another_file_is_no_proof() {
    let mut bench = bench(&[(1, "Tuned")]);
    write(&bench.in_build("share/miopen/db/gfx1100_48.HIP.fdb.txt"), find_rows(&[(1, "Tuned")]));
    bench.set("STAND_IN_DATABASE", "gfx1100_48");
    bench.run_one(&*suite("")).assert_failed("gfx1100_48.HIP.fdb.txt\" in place of");
}

#[test]
fn a_row_that_miopen_reads_differently_or_cannot_use_fails() {
    let marked = bench(&[]);
    marked.package(&format!("\u{feff}{}", find_rows(&[(1, "Tuned")])), "");
    marked.run_one(&*suite("")).assert_failed("MIOpen did not find the key in");

    let attempt = bench(&[(1, "ConvRemoved")]).run_one(&*suite(""));
    attempt.assert_failed("has the key, yet MIOpen used its TunaNet Fallback");
}

#[test]
fn an_answer_must_verify_and_its_tuning_must_load() {
    let mut bench = bench(&[(1, "Tuned")]);
    bench.set("STAND_IN_FAULT", "wrong");
    bench.run_one(&*suite("")).assert_failed("Forward Convolution FAILED");
    bench.set("STAND_IN_FAULT", "idle");
    bench.run_one(&*suite("")).assert_failed("fails the host's check");
    bench.set("STAND_IN_FAULT", "stale_tuning");
    let attempt = bench.run_one(&*suite(""));
    attempt.assert_failed("MIOpen rejected the tuning for Tuned");
    let expected = format!("invalid_perf_config {FIND}:- {} Tuned", key(1));
    assert_eq!(spelt_out(&attempt.details.findings), [expected]);
}

#[test]
fn a_candidate_answers_in_place_of_the_builds_database() {
    let bench = bench(&[(1, "Old")]);
    bench.write(&format!("new/{FIND}.bz2"), find_rows(&[(1, "New")]));
    bench.write(&format!("new/{PERF}.bz2"), perf_rows(&[(1, "New")]));
    assert_eq!(bench.run_one(&*suite("path: new")).measured("solver"), "New");
    assert_eq!(bench.run_one(&*suite("")).measured("solver"), "Old");
}

#[test]
fn a_different_winner_matters_only_beyond_the_threshold() {
    let mut bench = bench(&[(1, "Tuned")]);
    for harmless in ["Other 1.2", "Other 9", "Tuned 0.1"] {
        bench.set("STAND_IN_SEARCH", harmless);
        bench.run_one(&*suite("exhaustive: 'true'")).assert_passed();
    }
    bench.set("STAND_IN_SEARCH", "Other 1");
    bench.run_one(&*suite("exhaustive: 'true', threshold_percent: '30'")).assert_passed();
    let slow = bench.run_one(&*suite("exhaustive: 'true'"));
    slow.assert_failed("chooses Tuned (1.25 ms), but a search finds Other (1 ms)");
    assert_eq!([slow.measured("solver"), slow.measured("search_solver")], ["Tuned", "Other"]);
    assert_eq!(slow.details.findings[0].kind, "slow_winner");
}
