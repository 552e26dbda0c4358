//! A month of the same passing 600,000-case run: what each night adds, and whether any gets slower.

use crate::harness::{Farm, Lab};
use crate::{Figures, megabytes, timed};

const NIGHTS: usize = 30;

pub fn measure(figures: &mut Figures) {
    let lab = Lab::new();
    lab.googletest("many");
    lab.write(
        "job.yaml",
        "name: nightly\nsuites: [{name: s, kind: gtest, program: ./many, env: {CASES: 600000}}]",
    );
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a", "b"]);
    let listed = lab.shell("CASES=600000 ./many --gtest_list_tests | head -2").stdout;
    let case = String::from_iter(listed.lines().filter_map(|line| line.split_whitespace().next()));
    let mut nights = Vec::new();
    for _ in 0..NIGHTS {
        let (run_seconds, run) = timed(|| farm.gfxfarm("submit job.yaml --wait").expect(0).stdout);
        let gate_seconds = timed(|| farm.gfxfarm(&format!("gate {run}")).expect(0)).0;
        let size = lab.shell("du -sb --exclude='*-wal' controller | cut -f1").stdout;
        nights.push([run_seconds, gate_seconds, megabytes(size.trim().parse().unwrap())]);
    }
    let median = |nights: &[[f64; 3]], column: usize| {
        let mut figures = Vec::from_iter(nights.iter().map(|night| night[column]));
        figures.sort_by(f64::total_cmp);
        figures[figures.len() / 2]
    };
    let (early, late) = (&nights[1..6], &nights[NIGHTS - 5..]);
    let growth = (nights[NIGHTS - 1][2] - nights[0][2]) / (NIGHTS - 1) as f64;
    figures.at_most("stored for each repeated run", growth, "MB", 10.0);
    for (column, what) in ["a run", "scoring and gating it"].into_iter().enumerate() {
        figures.show(&format!("{what}, in the last five nights"), median(late, column), "s");
        figures.at_most(
            "  over the five after the first",
            median(late, column) / median(early, column),
            "times",
            1.2,
        );
    }
    let seconds = timed(|| farm.gfxfarm(&format!("history '{case}'")).expect(0)).0;
    figures.at_most("one case's history over 30 runs", seconds, "s", 0.3);
}
