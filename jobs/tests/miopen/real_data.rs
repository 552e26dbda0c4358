//! MIOpen's own databases and command lists, against counts that were made independently.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use gfxfarm_jobs::miopen::db::{self, CheckReport, PruneOptions};
use gfxfarm_jobs::suite::Listing;
use gfxfarm_jobs::suite::conv::request::problem_named;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Bench, conv_suite, repository};

fn data(path: &str) -> PathBuf {
    repository("../shared/data/miopen").join(path)
}

fn truth() -> Value {
    serde_json::from_slice(&fs::read(data("ground_truth.json")).unwrap()).unwrap()
}

fn listing(path: &Path) -> Listing {
    let suite = conv_suite(&format!("{{runner: builtin, cases: '{}'}}", path.display()));
    Bench::new().list(&*suite).unwrap()
}

fn assert_matches_truth(report: &CheckReport, name: &str, counts: &[(&str, u64)]) {
    let truth = &truth()[name];
    let [database] = &report.databases[..] else { panic!("{:?}", report.databases) };
    assert_eq!(database.name, name);
    assert_eq!(database.find_rows, truth["find"]["rows"]);
    assert_eq!(database.perf_rows, truth["perf"]["text_rows"].as_u64().unwrap_or(0));
    let counts = counts.iter().map(|(kind, count)| (kind.to_string(), *count)).collect();
    assert_eq!(report.counts, counts);
}

/// Checks a pair with its SQLite perf database, and again with the text one.
fn check_both_forms(name: &str) -> [CheckReport; 2] {
    let find = format!("{name}.HIP.fdb.txt.bz2");
    let perf = format!("{name}.db.txt.bz2");
    let text = TempDir::new().unwrap();
    fs::copy(data("db").join(&find), text.path().join(&find)).unwrap();
    fs::copy(data("derived").join(&perf), text.path().join(&perf)).unwrap();
    [db::check(&data("db").join(find)).unwrap(), db::check(text.path()).unwrap()]
}

#[test]
#[ignore = "needs ../shared"]
fn gfx942_is_clean() {
    for report in check_both_forms("gfx942130") {
        assert_matches_truth(&report, "gfx942130", &[]);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn gfx1030_is_out_of_step_with_its_perf_database() {
    let counts = [
        ("missing_perf_record", 112_085),
        ("orphan_perf_record", 255),
        ("inconsistent_shape", 233),
        ("legacy_format", 1),
    ];
    for report in check_both_forms("gfx1030_36") {
        assert_matches_truth(&report, "gfx1030_36", &counts);
        let mut by_solver = BTreeMap::<_, u64>::new();
        for solver in report.findings.into_iter().filter_map(|finding| finding.solver) {
            *by_solver.entry(solver).or_default() += 1;
        }
        let expected = &truth()["gfx1030_36"]["find"]["tunable_without_perf_by_solver"];
        assert_eq!(&serde_json::json!(by_solver), expected);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn gfx90a_has_no_perf_database() {
    let report = db::check(&data("db/gfx90a68.HIP.fdb.txt.bz2")).unwrap();
    let counts = [("unpaired_database", 1), ("inconsistent_shape", 364)];
    assert_matches_truth(&report, "gfx90a68", &counts);
}

#[test]
#[ignore = "needs ../shared"]
fn pruned_databases_check_clean() {
    let out = TempDir::new().unwrap();
    let summary = db::prune(&data("db"), out.path(), &PruneOptions::default()).unwrap();
    assert_eq!(summary.left_out[0].0, "gfx90a68");
    let untouched = &summary.databases[1];
    assert_eq!((untouched.find_rows, untouched.perf_rows), (9600, 9393));
    let report = db::check(out.path()).unwrap();
    // Pruning removes entries, and rewrites none.
    assert_eq!((report.databases.len(), report.counts), (2, [("legacy_format".into(), 1)].into()));
}

#[test]
#[ignore = "needs ../shared"]
fn every_database_row_becomes_a_case_named_by_its_key() {
    for (name, truth) in truth().as_object().unwrap() {
        let Some(rows) = truth["find"]["rows"].as_u64() else { continue };
        let path = data(&format!("db/{name}.HIP.fdb.txt.bz2"));
        let listing = listing(&path);
        let int8 = truth["find"]["dtypes"]["INT8"].as_u64().unwrap_or(0);
        let mismatched = truth["find"]["output_size_mismatch"].as_u64().unwrap();
        assert_eq!(listing.skipped.len() as u64, int8 + mismatched, "{name}");
        assert_eq!(listing.names.len() as u64, rows - int8 - mismatched, "{name}");

        let unpacked = bzip2::read::BzDecoder::new(fs::File::open(path).unwrap());
        let text = std::io::read_to_string(unpacked).unwrap();
        let mut keys = text.lines().map(|row| row.split_once('=').unwrap().0);
        assert!(listing.names.iter().all(|case| keys.any(|key| key == case)), "{name}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn every_driver_command_becomes_the_convolution_that_it_spells_out() {
    let directory = TempDir::new().unwrap();
    let one_line = directory.path().join("line.txt");
    let (bench, mut lines) = (Bench::new(), 0);
    let suite = conv_suite(&format!("{{runner: builtin, cases: '{}'}}", one_line.display()));
    for file in fs::read_dir(data("driver_commands")).unwrap() {
        for line in fs::read_to_string(file.unwrap().path()).unwrap().lines() {
            lines += 1;
            fs::write(&one_line, line).unwrap();
            let listing = bench.list(&*suite).unwrap();
            let problem = problem_named(&listing.names[0]).unwrap();
            for (flag, value) in [
                ("batchsize", problem.batch),
                ("in_channels", problem.in_channels),
                ("out_channels", problem.out_channels),
                ("group_count", problem.groups),
                ("in_h", problem.height.input),
                ("fil_w", problem.width.filter),
                ("pad_h", problem.height.pad),
                ("conv_stride_w", problem.width.stride),
            ] {
                assert!(line.contains(&format!("--{flag} {value} ")), "{flag} in {line}");
            }
        }
    }
    assert_eq!(lines, 4422);
    assert!(listing(&data("therock_miopendriver_conv.json")).skipped.is_empty());
}
