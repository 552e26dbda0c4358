//! `db prune`, by the structure check and by a run's findings.

use std::fs;

use gfxfarm_jobs::miopen::db::{self, PruneOptions, PrunedDatabase};
use gfxfarm_jobs::result::{Finding, Severity};
use tempfile::TempDir;

use crate::fixtures::*;
use crate::support::assert_contains;

/// Prunes one pair, by `findings` if there are any, and gives the two new texts and the summary.
fn prune(
    [find, perf]: [&str; 2],
    findings: &[Finding],
    keep: &[&str],
) -> ([String; 2], PrunedDatabase) {
    let (source, out) = (directory(&[(FIND, find), (PERF, perf)]), TempDir::new().unwrap());
    let options = PruneOptions { keep: keep.iter().map(|it| it.to_string()).collect() };
    let summary = match findings {
        [] => db::prune(source.path(), out.path(), &options),
        _ => db::prune_findings(source.path(), out.path(), findings, &options),
    };
    let texts = |it: &TempDir| [FIND, PERF].map(|name| fs::read_to_string(it.path().join(name)));
    assert_eq!(texts(&source).map(Result::unwrap), [find, perf]);
    let summary = summary.unwrap().databases.remove(0);
    (texts(&out).map(Result::unwrap), summary)
}

fn finding(kind: &str, key: Option<String>, solver: &str) -> Finding {
    Finding {
        kind: kind.into(),
        severity: Severity::Error,
        file: format!("{FIND}.bz2"),
        line: None,
        key,
        solver: Some(solver.into()),
        message: None,
    }
}

#[test]
fn pruning_removes_what_the_check_finds_and_nothing_else() {
    let find = find_rows(&[(1, "Tuned Gemm"), (2, "Gemm Tuned"), (3, "Tuned"), (1, "Again")])
        + &find_row(&key(4).replace("3x3", "5x5"), "Gemm")
        + "nonsense\n";
    let perf = perf_rows(&[(1, "Tuned"), (9, "Tuned")]);
    let (texts, summary) = prune([&find, &perf], &[], &[]);
    assert_eq!(texts, [find_rows(&[(1, "Tuned Gemm"), (2, "Gemm")]), perf_rows(&[(1, "Tuned")])]);
    let removed = [summary.removed_find_rows, summary.removed_perf_rows, summary.removed_entries];
    assert_eq!(removed, [4, 1, 2]);
}

#[test]
fn a_keep_pattern_spares_by_kind_key_or_solver() {
    let find = find_rows(&[(1, "Tuned"), (2, "Tuned")]);
    let perf = perf_rows(&[(1, "Tuned"), (9, "Tuned")]);
    for keep in [["missing_*", "orphan_*"], ["2-9-*", "2x9x*"], ["Tun?d", "orphan_*"]] {
        let (texts, summary) = prune([&find, &perf], &[], &keep);
        assert_eq!((texts, summary.kept_findings), ([find.clone(), perf.clone()], 2));
    }
}

#[test]
fn pruning_never_works_in_place_or_over_a_file() {
    let (find, perf) = (find_rows(&[(1, "Tuned")]), perf_rows(&[(1, "Tuned")]));
    let (source, out) = (directory(&[(FIND, &find), (PERF, &perf)]), directory(&[(PERF, "mine")]));
    let refusal = |out| db::prune(source.path(), out, &PruneOptions::default()).unwrap_err();
    let same = source.path().join(".");
    assert_contains(refusal(&same), "holds the originals");
    assert_contains(refusal(out.path()), "already exists");
    assert_eq!(fs::read_dir(out.path()).unwrap().count(), 1);
}

#[test]
fn nothing_is_written_if_a_later_database_cannot_be_read() {
    let (find, perf) = (find_rows(&[(1, "Tuned")]), perf_rows(&[(1, "Tuned")]));
    let broken = [("gfx942130.HIP.fdb.txt", "\0"), ("gfx942130.db.txt", &perf)];
    let source = directory(&[(FIND, &find), (PERF, &perf), broken[0], broken[1]]);
    let out = TempDir::new().unwrap();
    assert!(db::prune(source.path(), out.path(), &PruneOptions::default()).is_err());
    assert_eq!(fs::read_dir(out.path()).unwrap().count(), 0);
}

#[test]
fn a_runs_findings_remove_exactly_their_pairs() {
    let find = find_rows(&[(1, "A B"), (2, "A B"), (3, "A"), (4, "B")]) + "nonsense\n";
    let perf = perf_rows(&[(1, "A B"), (2, "A"), (3, "A"), (9, "A")]);
    let findings = [
        finding("inapplicable_solver", Some(key(1)), "A"),
        finding("invalid_perf_config", Some(key(3)), "A"),
        finding("wrong_workspace", Some(key(2)), "B"),
        finding("wrong_workspace", Some(key(2)), "B"),
        Finding { file: "gfx115128.HIP.fdb.txt".into(), ..finding("any", Some(key(4)), "B") },
    ];
    let ([find, perf], summary) = prune([&find, &perf], &findings, &["wrong_workspace"]);
    assert_eq!(find, find_rows(&[(1, "B"), (2, "A B"), (4, "B")]) + "nonsense\n");
    assert_eq!(perf, perf_rows(&[(1, "B"), (2, "A"), (9, "A")]));
    assert_eq!((summary.removed_entries, summary.kept_findings), (2, 1));
}

#[test]
fn tuning_stays_while_another_row_shares_it() {
    let twin = find_row(&key(1).replace("NCHW", "NCHW-NCHW-NHWC"), "A");
    let (find, perf) = (find_rows(&[(1, "A")]) + &twin, perf_rows(&[(1, "A")]));
    let findings = [finding("inapplicable_solver", Some(key(1)), "A")];
    assert_eq!(prune([&find, &perf], &findings, &[]).0, [twin, perf]);
}

#[test]
fn an_unknown_solver_goes_everywhere_and_an_untunable_one_loses_its_tuning() {
    let find = find_rows(&[(1, "A Gone Fixed"), (2, "Gone")]);
    let perf = perf_rows(&[(1, "Fixed Gone A"), (2, "Gone")]);
    let findings =
        [finding("unknown_solver", None, "Gone"), finding("untunable_solver", None, "Fixed")];
    let expected = [find_rows(&[(1, "A Fixed")]), perf_rows(&[(1, "A")])];
    assert_eq!(prune([&find, &perf], &findings, &[]).0, expected);
}

#[test]
fn a_run_about_other_databases_is_refused() {
    let (source, out) = (directory(&[("gfx115128.db.txt", "")]), TempDir::new().unwrap());
    let findings = [finding("inapplicable_solver", Some(key(1)), "A")];
    let result = db::prune_findings(source.path(), out.path(), &findings, &PruneOptions::default());
    assert_contains(result.unwrap_err(), "no finding of the run names a solver in these files");
}
