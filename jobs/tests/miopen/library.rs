//! The `dbsync` check `library`, against the stand-in for StaticFDBSync.

use std::fs;
use std::path::Path;

use gfxfarm_jobs::miopen::db::{self, PruneOptions};
use gfxfarm_jobs::result::Outcome;
use gfxfarm_jobs::suite::{Kind, Listing, Requirement};

use crate::fixtures::{FIND, PERF, find_rows, key, perf_rows, spelt_out, write_sqlite};
use crate::support::{Bench, assert_contains, dbsync_suite, write};

fn bench(rows: &[(u32, &str)]) -> Bench {
    let bench = Bench::with_miopen();
    bench.package(&find_rows(rows), &perf_rows(&[(1, "Tuned")]));
    bench
}

fn suite(settings: &str) -> Box<dyn Kind> {
    dbsync_suite(&format!("{{checks: [library], {settings}}}"))
}

/// The text of one file in each slice's directory.
fn staged(bench: &Bench, suite: &dyn Kind, file: &str) -> Vec<String> {
    let launches = bench.launches(suite).unwrap();
    let directories = launches.iter().flat_map(|it| &it.commands[0].env["MIOPEN_SYSTEM_DB_PATH"]);
    directories.map(|it| fs::read_to_string(Path::new(it).join(file)).unwrap()).collect()
}

#[test]
fn slices_hold_each_row_that_miopen_would_use_once_beside_the_whole_perf_database() {
    let rows = [(1, "Tuned"), (2, "Gemm"), (1, "Shadowed"), (3, "Gemm")];
    let (bench, suite) = (bench(&rows), suite("slice_rows: '2'"));
    let names = bench.list(&*suite).unwrap().names;
    assert_eq!(names, ["library/gfx110060/1-2", "library/gfx110060/3-3"]);
    assert_eq!(staged(&bench, &*suite, FIND), [find_rows(&rows[..2]), find_rows(&rows[3..])]);
    assert_eq!(staged(&bench, &*suite, PERF), vec![perf_rows(&[(1, "Tuned")]); 2]);
    bench.run(&*suite).iter().for_each(|attempt| attempt.assert_passed());
}

#[test]
fn each_failure_becomes_a_finding_with_line_key_and_solver() {
    let bench = bench(&[
        (1, "Tuned"),
        (2, "Gemm ConvInapplicable<2-3> ConvUntuned"),
        (3, "ConvMistuned ConvUnbuildable ConvGreedy ConvFixed"),
        (4, "ConvFixed"),
    ]);
    let attempt = bench.run_one(&*suite(""));
    attempt.assert_failed("1 inapplicable_solver, ");
    assert_eq!(
        spelt_out(&attempt.details.findings),
        [
            format!("inapplicable_solver {FIND}:2 {} ConvInapplicable<2-3>", key(2)),
            format!("missing_perf_record {FIND}:2 {} ConvUntuned", key(2)),
            format!("invalid_perf_config {FIND}:3 {} ConvMistuned", key(3)),
            format!("invalid_solution {FIND}:3 {} ConvUnbuildable", key(3)),
            format!("wrong_workspace {FIND}:3 {} ConvGreedy", key(3)),
            format!("untunable_solver {FIND}:- - ConvFixed"),
        ]
    );
}

#[test]
fn a_crash_keeps_the_finding_that_explains_it_and_costs_only_its_slice() {
    let attempts = bench(&[(1, "ConvRemoved"), (2, "Gemm")]).run(&*suite("slice_rows: '1'"));
    attempts[0].assert_failed("1 unknown_solver; then the test was killed by SIGSEGV");
    assert_eq!(attempts[1].outcome, Outcome::Passed);
}

#[test]
fn exit_zero_without_proof_is_a_failure() {
    let mut bench = bench(&[(1, "Tuned")]);
    write(&bench.in_build("share/miopen/db/gfx1100.kdb"), "");
    for (fault, reason) in [
        ("no_parameter", "skipped each of its parameters"),
        ("no_test", "without running StaticFDBSync"),
        ("own_database", "in place of the staged slice"),
        ("early_exit", "did not report checking it"),
    ] {
        bench.set("STAND_IN_FAULT", fault);
        bench.run_one(&*suite("")).assert_failed(reason);
    }
}

#[test]
fn variables_that_would_hide_failures_do_not_reach_the_test() {
    let mut bench = bench(&[(1, "ConvInapplicable")]);
    bench.set("MIOPEN_DBSYNC_CLEAN", "1");
    bench.set("GTEST_SHARD_INDEX", "1");
    bench.run_one(&*suite("")).assert_failed("1 inapplicable_solver");
}

#[test]
fn a_build_that_wants_the_other_name_fails_in_the_tests_own_words() {
    let mut bench = bench(&[(1, "Tuned")]);
    bench.set("STAND_IN_DATABASE", "gfx1100_48");
    bench.run_one(&*suite("")).assert_failed("StaticFDBSync failed: Db file does not exist");
}

#[test]
fn each_pool_gets_the_database_for_its_compute_units() {
    let mut bench = bench(&[(1, "Tuned")]);
    for name in ["gfx1100_48", "gfx1100_35", "gfx115128", "gfx120020"] {
        let path = |suffix| bench.in_build(&format!("share/miopen/db/{name}{suffix}"));
        write(&path(".HIP.fdb.txt"), find_rows(&[(1, "Tuned")]));
        write(&path(".db.txt"), "");
    }
    for (arch, compute_units, name) in [
        ("gfx1100", 96, "gfx110060"),
        ("gfx1100", 70, "gfx1100_35"),
        ("gfx1151", 40, "gfx115128"),
        ("gfx1200", 32, "gfx120020"),
    ] {
        (bench.context.device.arch, bench.context.device.compute_units) =
            (arch.into(), compute_units);
        assert_eq!(bench.list(&*suite("")).unwrap().names, [format!("library/{name}/1-1")]);
    }
}

#[test]
fn a_cut_down_card_is_skipped_with_the_reason_unless_a_database_is_required() {
    let mut bench = bench(&[(1, "Tuned")]);
    bench.context.device.compute_units = 84;
    let reason = "there is no database for gfx1100 with 84 CUs";
    let skipped = vec![("library".to_owned(), reason.to_owned())];
    assert_eq!(bench.list(&*suite("")).unwrap(), Listing { skipped, ..Listing::default() });
    bench.context.require = vec![Requirement::Database];
    assert_eq!(bench.list(&*suite("")).unwrap_err(), reason);
}

#[test]
fn an_empty_database_or_half_a_pair_cannot_be_listed() {
    let bench = bench(&[]);
    assert_contains(bench.list(&*suite("")).unwrap_err(), "has no rows");
    fs::remove_file(bench.in_build("share/miopen/db").join(PERF)).unwrap();
    assert_contains(bench.list(&*suite("")).unwrap_err(), "has no gfx110060.db.txt");
}

#[test]
fn a_compressed_candidate_is_staged_as_text_beside_the_builds_models() {
    let (bench, suite) = (bench(&[(1, "ConvInapplicable")]), suite("path: new"));
    write(&bench.in_build("share/miopen/db/gfx1100.tn.model"), "weights");
    bench.write(&format!("new/{FIND}.bz2"), find_rows(&[(1, "Tuned")]));
    write_sqlite(&bench.context.work.join("new/gfx110060.db.bz2"));
    assert_eq!(staged(&bench, &*suite, PERF), [perf_rows(&[(1, "Tuned")])]);
    assert_eq!(staged(&bench, &*suite, "gfx1100.tn.model"), ["weights"]);
    bench.run_one(&*suite).assert_passed();
}

#[test]
fn a_listing_that_does_not_fit_the_database_is_refused() {
    let bench = bench(&[(1, "Tuned"), (2, "Gemm")]);
    for name in ["gfx110060/1-3", "gfx110060/0-1", "gfx110060/2-1", "gfx110060/..", "gfx942/1-2"] {
        let listing = Listing::from(vec![format!("library/{name}")]);
        let refusal = suite("").launches(&bench.context, &listing, &[0]).err().unwrap();
        assert_contains(refusal, "has no case");
    }
}

#[test]
fn a_candidate_passes_once_its_findings_are_pruned() {
    let bench = bench(&[]);
    bench.write(
        &format!("new/{FIND}.bz2"),
        find_rows(&[(1, "Tuned ConvMistuned"), (2, "ConvGreedy")]),
    );
    bench.write(&format!("new/{PERF}"), perf_rows(&[(1, "Tuned ConvMistuned")]));
    let findings = bench.run_one(&*suite("path: new")).details.findings;
    let [new, pruned] = ["new", "pruned"].map(|name| bench.context.work.join(name));
    db::prune_findings(&new, &pruned, &findings, &PruneOptions::default()).unwrap();
    bench.run_one(&*suite("path: pruned")).assert_passed();
    assert!(db::check(&pruned).unwrap().findings.is_empty());
}

#[test]
fn a_missing_kernel_counts_only_against_a_kernel_database_of_the_builds_own() {
    let bench = bench(&[(1, "ConvPrecompiled")]);
    bench.run_one(&*suite("")).assert_passed();
    write(&bench.in_build("share/miopen/db/gfx1100.kdb"), "");
    bench.run_one(&*suite("")).assert_failed("KDB entry not found");
}
