//! `db merge`, and users' own databases.

use std::fs;

use gfxfarm_jobs::miopen::db::{self, NewRows, PruneOptions, Tuned};
use gfxfarm_jobs::target::Pool;
use tempfile::TempDir;

use crate::fixtures::*;
use crate::support::assert_contains;

const USER_FIND: &str = "gfx110060.HIP.3_5_0_.ufdb.txt";
const USER_PERF: &str = "gfx110060.HIP.3_5_0_.udb.txt";

fn tuned_on(pool: &str, database: &str, row: &str) -> Result<NewRows, String> {
    let mut rows = NewRows::measured_on((Pool::parse(pool).unwrap(), None));
    rows.add(&Tuned { database: database.into(), find_row: row.trim().into(), perf_row: None })?;
    Ok(rows)
}

#[test]
fn new_rows_replace_whole_find_rows_and_single_tunings_and_come_out_sorted() {
    let old = directory(&[
        (FIND, &find_rows(&[(3, "Tuned"), (2, "Tuned Other")])),
        (PERF, &perf_rows(&[(3, "Tuned"), (2, "Tuned Other")])),
    ]);
    let faster = find_rows(&[(2, "Other")]).replace("0.5", "0.125");
    let retuned = perf_rows(&[(2, "Other")]).replace("64", "16");
    let as_saved = format!("\u{feff}{faster}{}", find_rows(&[(1, "Gemm")])).replace('\n', "\r\n");
    let new = directory(&[(USER_FIND, &as_saved), (USER_PERF, &retuned)]);
    let out = TempDir::new().unwrap();
    let merge = || db::merge(NewRows::read(new.path()).unwrap(), Some(old.path()), out.path());

    let [merged] = &merge().unwrap()[..] else { panic!() };
    let [change] = &merged.replaced[..] else { panic!() };
    assert_eq!((merged.added, merged.left, change.speedup), (1, 1, Some(4.0)));
    assert_eq!(
        [&change.old_solver, &change.new_solver],
        [&Some("Tuned".into()), &Some("Other".into())]
    );
    let [find, perf] = [FIND, PERF].map(|name| fs::read_to_string(out.path().join(name)).unwrap());
    assert_eq!(find, find_rows(&[(1, "Gemm")]) + &faster + &find_rows(&[(3, "Tuned")]));
    let both = format!("{}=Tuned:Tile<64, 32>;Other:Tile<16, 32>\n", perf_key(2));
    assert_eq!(perf, both + &perf_rows(&[(3, "Tuned")]));
    assert_contains(merge().unwrap_err().to_string(), "never overwrites");
}

#[test]
fn pools_that_share_a_name_are_kept_apart_and_an_older_name_is_found() {
    let old = directory(&[("gfx1100_48.HIP.fdb.txt", &find_rows(&[(9, "Old")]))]);
    let (out, row) = (TempDir::new().unwrap(), |solver| find_rows(&[(1, solver)]));
    let pools = [("linux", "A"), ("windows", "B")].map(|(os, solver)| {
        tuned_on(&format!("gfx1100:96/{os} (24 GiB)"), "gfx110060", &row(solver)).unwrap()
    });
    db::merge(pools.into(), Some(old.path()), out.path()).unwrap();
    for (os, solver) in [("linux", "A"), ("windows", "B")] {
        let path = out.path().join(format!("gfx1100-96-{os}-24-GiB/{FIND}"));
        assert_eq!(fs::read_to_string(path).unwrap(), find_rows(&[(1, solver), (9, "Old")]));
    }
}

#[test]
fn an_agent_cannot_choose_the_file_or_slip_in_a_second_row() {
    let (pool, row) = ("gfx1100:96/linux (24 GiB)", find_rows(&[(1, "A")]));
    let two = find_rows(&[(1, "A"), (2, "B")]);
    for (database, row) in
        [("gfx1100/../x", &*row), ("gfx120140", &row), ("gfx110060", &two), ("gfx110060", "x")]
    {
        assert!(tuned_on(pool, database, row).is_err(), "{database} {row}");
    }
}

#[test]
fn a_users_files_are_checked_and_pruned_under_their_own_names_with_or_without_tunings() {
    let find = find_rows(&[(1, "Tuned"), (1, "Again")]);
    let perf = perf_rows(&[(1, "Tuned")]);
    for files in [&[(USER_FIND, &*find)][..], &[(USER_FIND, &find), (USER_PERF, &perf)]] {
        let (own, out) = (directory(files), TempDir::new().unwrap());
        let report = db::check(&own.path().join(USER_FIND)).unwrap();
        assert_eq!(
            spelt_out(&report.findings),
            [format!("duplicate_key {USER_FIND}:2 {} -", key(1))]
        );
        db::prune(own.path(), out.path(), &PruneOptions::default()).unwrap();
        assert_eq!(db::check(out.path()).unwrap().findings, []);
        assert!(files.iter().all(|(name, _)| out.path().join(name).is_file()));
    }
}
