//! `db check` and the `structure` check, on small databases.

use gfxfarm_jobs::miopen::db;
use gfxfarm_jobs::result::{Measurement, Outcome, Severity};
use gfxfarm_jobs::suite::{CaseEvent, Placement, dbsync};

use crate::fixtures::*;
use crate::support::{Bench, assert_contains, dbsync_suite, refused_key, repository, write};

fn findings(files: &[(&str, &str)]) -> Vec<String> {
    spelt_out(&db::check(directory(files).path()).unwrap().findings)
}

#[test]
fn the_example_databases_are_clean() {
    let report = db::check(&repository("jobs/examples/databases")).unwrap();
    let counts = report.databases.iter().map(|it| (&*it.name, it.find_rows, it.perf_rows));
    assert_eq!(counts.collect::<Vec<_>>(), [("gfx110060", 7, 4)]);
    assert_eq!(report.findings, []);
}

#[test]
fn each_defect_is_found_at_its_line_with_its_severity() {
    let misshapen = key(4).replace("4-9-7-2-", "4-9-8-2-");
    let find = find_rows(&[(1, "Tuned Gemm"), (2, "Gemm Tuned"), (1, "Tuned")])
        + "\nnonsense\n"
        + &find_row(&misshapen, "Gemm");
    let perf = perf_rows(&[(1, "Tuned"), (9, "Tuned"), (1, "Other")]) + "2x3=Tuned:1";
    let report = db::check(directory(&[(FIND, &find), (PERF, &perf)]).path()).unwrap();
    assert_eq!(
        spelt_out(&report.findings),
        [
            format!("duplicate_key {PERF}:3 {} -", perf_key(1)),
            format!("malformed_row {PERF}:4 2x3 -"),
            format!("missing_perf_record {FIND}:2 {} Tuned", key(2)),
            format!("duplicate_key {FIND}:3 {} -", key(1)),
            format!("malformed_row {FIND}:5 - -"),
            format!("inconsistent_shape {FIND}:6 {misshapen} -"),
            format!("orphan_perf_record {PERF}:2 {} -", perf_key(9)),
        ]
    );
    let severities: Vec<_> = report.findings.iter().map(|finding| finding.severity).collect();
    assert_eq!(severities, [&[Severity::Error; 5][..], &[Severity::Warning; 2]].concat());
    assert_eq!((report.counts["duplicate_key"], report.has_errors()), (2, true));
}

#[test]
fn a_missing_or_empty_half_is_one_finding() {
    let (find, perf) = (find_rows(&[(1, "Tuned")]), perf_rows(&[(1, "Tuned")]));
    assert_eq!(findings(&[(FIND, &find)]), [format!("unpaired_database {FIND}:- - -")]);
    assert_eq!(findings(&[(PERF, &perf)]), [format!("unpaired_database {PERF}:- - -")]);
    assert_eq!(findings(&[(FIND, ""), (PERF, &perf)]), [format!("empty_database {FIND}:- - -")]);
}

#[test]
fn a_malformed_row_says_what_is_wrong_with_it() {
    let (key, entry) = (key(1), "Gemm:0.5,0,algorithm");
    let many: Vec<_> = (0..513).map(|n| format!("{n}{entry}")).collect();
    for (row, cause) in [
        (format!("{key}="), "is not `solver:time,workspace,algorithm`"),
        (format!("{key}=Gemm:0.5,0"), "the entry `Gemm:0.5,0`"),
        (format!("{key}=Gemm:nan,0,algorithm"), "the entry `Gemm:nan"),
        (format!("{key}=Gemm:0.5,-1,algorithm"), "the entry `Gemm:0.5,-1"),
        (format!("{key}={entry};{entry}"), "names the solver Gemm twice"),
        (format!("{key}={}", many.join(";")), "limit of 512 entries"),
        (format!("{key}_{}={entry}", "x".repeat(200)), "limit of 200 bytes"),
        (format!("{key}-1={entry}"), "has `1` where its end should be"),
        (format!("0{key}={entry}"), "has `01` where a channel count should be"),
        (format!("{}={entry}", key.replace("FP32", "FP33")), "`FP33` where a data type"),
        (format!("{}={entry}", key.replacen('-', "\u{2013}", 1)), "not ASCII"),
    ] {
        let report = db::check(directory(&[(FIND, &row)]).path()).unwrap();
        assert_eq!(report.findings[0].kind, "malformed_row");
        assert_contains(report.findings[0].message.as_ref().unwrap(), cause);
    }
}

#[test]
fn backward_grouped_and_3d_rows_lead_to_their_perf_rows() {
    let find = find_row("8-4-3-3x2-6-8-9-2-1x0-2x3-1x1-0-NHWC-NHWC-NHWC-FP16-W_g2", "Tuned")
        + &find_row("2-5-6-7-1x3x2-4-5-6-3-8-0x1x0-1x1x2-3x1x1-0-NCDHW-BF16-F", "Tuned");
    let perf = perf_row("2x8x4x3x1x3x2x1x6x2x1x0x0x2x3x0x1x1x0x0x2xNHWCxFP16xW", "Tuned")
        + &perf_row("3x2x6x7x5x3x2x1x4x8x1x0x0x1x2x1x1x1x3x0x1xNCDHWxBF16xF", "Tuned");
    assert_eq!(findings(&[(FIND, &find), (PERF, &perf)]), [""; 0]);
}

#[test]
fn every_form_of_a_pair_gives_the_same_findings() {
    let legacy =
        |n| format!("{}=miopenConvolutionFwdAlgoDirect:Tuned,0.5,0,algo,<unused>\n", key(n));
    let current = find_rows(&[(1, "Tuned"), (2, "Tuned")]);
    let notepad = format!("\u{feff}{}\r\n# the end\r\n", current.replace('\n', " \r\n"));
    for find in [legacy(1) + &legacy(2), current, notepad] {
        for (suffix, perf) in
            [("", ".db.txt"), (".bz2", ".db.txt.bz2"), ("", ".db"), ("", ".db.bz2")]
        {
            let find_name = format!("{FIND}{suffix}");
            let pair = directory(&[(&find_name, &find)]);
            let perf_path = pair.path().join(format!("gfx110060{perf}"));
            if perf.contains(".txt") {
                write(&perf_path, perf_rows(&[(1, "Tuned")]));
            } else {
                write_sqlite(&perf_path);
            }
            let expected = format!("missing_perf_record {find_name}:2 {} Tuned", key(2));
            let mut findings = db::check(&perf_path).unwrap().findings;
            findings.retain(|finding| finding.kind != "legacy_format");
            assert_eq!(spelt_out(&findings), [expected]);
        }
    }
}

#[test]
fn a_file_that_cannot_be_read_is_an_error_and_not_a_finding() {
    let row = find_rows(&[(1, "Tuned")]);
    for (name, content, cause) in [
        ("notes.txt", row.clone(), "holds no MIOpen database"),
        ("gfx110060.db", row.clone(), "gfx110060.db: is not an SQLite perf database"),
        (FIND, format!("{row}1\0-\0"), "fdb.txt:2: this is not plain text"),
        (FIND, row + &"7".repeat((1 << 20) + 1), "fdb.txt:2: the line is longer than the limit"),
        (FIND, "\n".repeat(4_000_001), "limit of 4,000,000 lines"),
    ] {
        assert_contains(db::check(directory(&[(name, &content)]).path()).unwrap_err(), cause);
    }
}

#[test]
fn a_database_in_a_form_that_is_not_read_is_not_passed_over() {
    let row = find_rows(&[(1, "Tuned")]);
    let check_beside = |name: &str| db::check(directory(&[(FIND, &row), (name, &row)]).path());
    for name in ["gfx120020.HIP.fdb.txt.gz", "gfx120020.HIP.fdb.txt.bz2.dvc"] {
        assert_contains(check_beside(name).unwrap_err(), &format!("{name}: is neither plain"));
    }
    for name in [&format!("{FIND}.gz"), "gfx120020.HIP.fdb.txt.orig", "gfx90a.kdb.bz2.dvc"] {
        assert_eq!(check_beside(name).unwrap().databases.len(), 1);
    }
}

#[test]
fn a_truncated_download_is_not_taken_for_a_shorter_database() {
    let name = format!("{FIND}.bz2");
    let pair = directory(&[(&name, &find_rows(&[(1, "Tuned")]))]);
    let whole = std::fs::read(pair.path().join(&name)).unwrap();
    for length in [0, 3, whole.len() / 2, whole.len() - 4] {
        std::fs::write(pair.path().join(&name), &whole[..length]).unwrap();
        assert_contains(db::check(pair.path()).unwrap_err(), &format!("{name}: "));
    }
}

#[test]
fn the_structure_check_has_a_case_for_each_pair_and_shows_rare_findings_among_a_flood() {
    let bench = Bench::new();
    let untuned: Vec<_> = (1..=300).map(|n| (n, "Tuned")).collect();
    bench.write(&format!("db/{FIND}"), find_rows(&untuned) + "nonsense");
    bench.write(&format!("db/{PERF}"), perf_rows(&[(1, "Tuned")]));
    bench.write("db/gfx115128.HIP.fdb.txt", find_rows(&[(1, "Tuned")]));
    bench.write("db/gfx115128.db.txt", perf_rows(&[(1, "Tuned"), (2, "Tuned")]));
    let suite = dbsync_suite("{path: db}");
    let listing = bench.list(&*suite).unwrap();
    assert_eq!(listing.names, ["structure/gfx110060", "structure/gfx115128"]);

    let mut launch = suite.launches(&bench.context, &listing, &[0, 1]).unwrap().remove(0);
    let (mut output, mut events) = (Vec::new(), Vec::new());
    dbsync::child_main(&launch.commands[0].args[2..], &mut output).unwrap();
    String::from_utf8(output).unwrap().lines().for_each(|it| launch.reader.line(it, &mut events));
    let [
        CaseEvent::Began(0),
        CaseEvent::Ended { outcome: Outcome::Failed, details: flooded, .. },
        CaseEvent::Began(1),
        CaseEvent::Ended { outcome: Outcome::Passed, details: warned, .. },
    ] = &events[..]
    else {
        panic!("{events:?}")
    };
    assert_eq!(flooded.measurements["missing_perf_record"], Measurement::Number(299.0));
    assert_eq!((flooded.findings.len(), &*flooded.findings[1].kind), (250, "malformed_row"));
    assert_eq!(warned.reason.as_deref(), Some("1 orphan_perf_record"));
}

#[test]
fn only_the_structure_check_runs_without_a_gpu() {
    let parts = |yaml| serde_yaml::from_str::<dbsync::Settings>(yaml).unwrap().into_parts();
    let all = parts("checks: [lookup, structure, library, lookup]").unwrap();
    assert_eq!(
        all.iter().map(|part| (part.name, part.placement)).collect::<Vec<_>>(),
        [
            ("structure", Placement::Once),
            ("library", Placement::EachPool),
            ("lookup", Placement::EachPool)
        ]
    );
}

#[test]
fn a_setting_for_a_check_that_will_not_run_is_refused() {
    for (yaml, key) in [
        ("checks: []", "checks"),
        ("sample: '5'", "sample"),
        ("{checks: [lookup], slice_rows: '5'}", "slice_rows"),
        ("{checks: [lookup], threshold_percent: '5'}", "threshold_percent"),
    ] {
        let settings: dbsync::Settings = serde_yaml::from_str(yaml).unwrap();
        assert_eq!(refused_key(settings.into_parts()), key);
    }
}

#[test]
fn legacy_rows_are_read_but_draw_one_warning() {
    let legacy = |n| {
        format!(
            "{}=miopenConvolutionFwdAlgoGEMM:Gemm,0.5,0,miopenConvolutionFwdAlgoGEMM,<unused>\n",
            key(n)
        )
    };
    let find = find_rows(&[(1, "Tuned")]) + &legacy(2) + &legacy(3);
    let report =
        db::check(directory(&[(FIND, &find), (PERF, &perf_rows(&[(1, "Tuned")]))]).path()).unwrap();
    assert_eq!(spelt_out(&report.findings), [format!("legacy_format {FIND}:2 - -")]);
    assert!(
        !report.has_errors() && report.findings[0].message.as_ref().unwrap().starts_with("2 rows")
    );
}
